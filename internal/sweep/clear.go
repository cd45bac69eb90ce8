package sweep

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"reaper/internal/inventory"
	"reaper/internal/policy"
)

// save needs no second look: it loses nothing, and the agent is waiting to start.
func (w *allocWork) save(ctx context.Context) {
	w.carryOut(ctx, w.planned, policy.StageSave, policy.StageSave)
}

// clear does all that one allocation needs, in the order of policy.Stage, but for its directory.
func (w *allocWork) clear(ctx context.Context) {
	if ctx.Err() != nil {
		return
	}
	fresh := w.decide(ctx, time.Time{})
	// Prestart plans a repair on the client's word alone, even for tasks that the servers' word then stops.
	stops := slices.ContainsFunc(fresh.Items, policy.Item.Stops)
	if repairs := w.pendingAt(fresh.Allocation, policy.StageRepair, policy.StageRepair); len(repairs) > 0 && !stops {
		w.repair(ctx, fresh.Allocation, repairs)
		w.removeStuck(ctx)
		return
	}
	if !w.deregister(ctx, fresh.Allocation) {
		return
	}
	if stops {
		var stopped bool
		if fresh.Allocation, stopped = w.stopTasks(ctx, fresh.Allocation); !stopped {
			return
		}
		if time.Now().After(fresh.expiry) {
			fresh = w.decide(ctx, w.stoppedAt)
		}
	}
	if !w.takeApart(ctx, fresh.Allocation) || len(w.pendingAt(fresh.Allocation, policy.StageHelpers, policy.StageDirectory-1)) == 0 {
		return
	}
	// That the tasks have left nothing behind which needs these is seen, not assumed.
	if fresh.taken.Before(w.stoppedAt) || time.Now().After(fresh.expiry) {
		fresh = w.decide(ctx, w.stoppedAt)
		if !w.takeApart(ctx, fresh.Allocation) {
			return
		}
	}
	w.carryOut(ctx, fresh.Allocation, policy.StageHelpers, policy.StageDirectory-1)
}

// deregister comes before any stop, so that nobody is sent to a dead port. It reports whether the rest may go on.
func (w *allocWork) deregister(ctx context.Context, a policy.Allocation) bool {
	for _, it := range w.pendingAt(a, policy.StageRegistrations, policy.StageRegistrations) {
		if r, _ := it.Subject.(policy.Registration); !w.do(ctx, a, it) && r.MustGoFirst {
			return false
		}
	}
	return true
}

// removeStuck follows a repair, whether or not that worked. An allocation that is still wanted has
// no container to go but a stuck one.
func (w *allocWork) removeStuck(ctx context.Context) {
	if len(w.pending(w.planned, policy.KindContainer)) == 0 {
		return
	}
	if a := w.replanner.decide(ctx, w.planned.ID, time.Time{}).Allocation; policy.WantedHere(a.Witnesses, w.agent.NodeID) {
		w.removeContainers(ctx, a, w.pending(a, policy.KindContainer))
	}
}

// takeApart removes what is left once no task runs: empty cgroups, networks, rules and containers.
func (w *allocWork) takeApart(ctx context.Context, a policy.Allocation) bool {
	startedAgain := func(it policy.Item) bool {
		// Podman goes on calling a container "stopping" if its monitor was killed.
		stalled := w.stopped[it.Key] && containerOf(it).State == inventory.StateStopping
		return it.Stops() && !stalled
	}
	if slices.ContainsFunc(w.pending(a), startedAgain) {
		w.postponed = true
		return false
	}
	return w.carryOut(ctx, a, policy.StageNetwork, policy.StageContainers-1) &&
		w.removeContainers(ctx, a, w.pendingAt(a, policy.StageContainers, policy.StageContainers)) &&
		w.carryOut(ctx, a, policy.StageContainers+1, policy.StageHelpers-1)
}

// carryOut acts on the pending items of the stages from first to last, one after another, until one fails.
func (w *allocWork) carryOut(ctx context.Context, a policy.Allocation, first, last policy.Stage) bool {
	for _, it := range w.pendingAt(a, first, last) {
		if !w.do(ctx, a, it) {
			return false
		}
	}
	return true
}

// change is the item's own action.
func (w *allocWork) change(ctx context.Context, a policy.Allocation, it policy.Item) error {
	switch subject := it.Subject.(type) {
	case policy.Container:
		return w.Changers.Engines[subject.Socket].Remove(ctx, subject.Container, w.RemoveVolumes)
	case policy.Process:
		task := a.Note.Tasks[subject.Name]
		return w.Changers.Processes(w.agent).StopTask(ctx, a.ID, subject.ProcessTask, task.KillSignal, w.stopTimeout(task))
	case policy.Network:
		return w.Changers.Networks.Release(ctx, subject.Network, func() error {
			stillNeeded := func(other policy.Item) bool {
				return other.Kind == policy.KindNetwork && other.Key != it.Key && !w.done[other.Key]
			}
			if slices.ContainsFunc(a.Items, stillNeeded) {
				return nil
			}
			return w.removeNamespace(a, it)
		})
	case policy.FirewallRules:
		return w.Changers.Networks.ReleaseRules(ctx, a.ID, subject.RuleSet)
	case policy.Address:
		return w.Changers.Networks.ReleaseUnleased(ctx, subject.Network, subject.Address)
	case policy.Namespace:
		outcome := fmt.Errorf("it has gone, or a process has entered it: %w", inventory.ErrGone)
		err := w.Changers.Networks.RemoveNamespace(a.ID, func(_ string, remove func() error) error { outcome = remove(); return outcome })
		return cmp.Or(err, outcome)
	case policy.Helper:
		return w.Changers.Processes(w.agent).StopHelper(ctx, subject.Helper)
	case policy.Secrets:
		return w.Changers.Directories.RemoveSecrets(ctx, subject.Directory, subject.Paths)
	case policy.Directory:
		freed, err := w.Changers.Directories.RemoveDirectory(ctx, subject.Path)
		w.freed = freed
		return err
	case policy.Registration:
		return w.Changers.Registry.Deregister(ctx, subject.Registration)
	case policy.Disk:
		return w.Changers.Directories.SaveDirectory(subject.Path, subject.SavedPath())
	case policy.Repair:
		return w.Changers.Networks.Repair(ctx, subject.Mend)
	}
	return fmt.Errorf("an item of kind %s has no subject", it.Kind)
}

// removeContainers removes containers that run no task. One that fails does not keep the others.
func (w *allocWork) removeContainers(ctx context.Context, a policy.Allocation, containers []policy.Item) bool {
	succeeded := true
	for _, it := range removalOrder(containers) {
		if c := containerOf(it); c.IsPause() && c.State.Running() && ctx.Err() == nil {
			stop := w.stop(ctx, a, it)
			if it = stop.Item; !w.append(stop) {
				succeeded = false
				continue
			}
		}
		succeeded = w.do(ctx, a, it) && succeeded
	}
	return succeeded
}

// removalOrder puts the pause container first and CSI plugins last, except that no container
// goes before one that depends on it. Docker alone lets the pause container go before its tasks.
func removalOrder(left []policy.Item) []policy.Item {
	rank := func(it policy.Item) int {
		switch c := containerOf(it); {
		case c.IsPause():
			return 0
		case c.IsCSIPlugin():
			return 2
		}
		return 1
	}
	slices.SortStableFunc(left, func(a, b policy.Item) int { return rank(a) - rank(b) })
	var order []policy.Item
	for len(left) > 0 {
		next := max(0, slices.IndexFunc(left, func(it policy.Item) bool {
			c := containerOf(it)
			needed := slices.ContainsFunc(left, func(other policy.Item) bool { return containerOf(other).Needs(c.Container) })
			return !needed || c.IsPause() && c.Engine == inventory.Docker
		}))
		order = append(order, left[next])
		left = slices.Delete(left, next, next+1)
	}
	return order
}

// removeNamespace is a part of the item's action, with an audit entry of its own.
func (w *allocWork) removeNamespace(a policy.Allocation, it policy.Item) error {
	return w.Changers.Networks.RemoveNamespace(a.ID, func(path string, remove func() error) error {
		return w.attempt(Step{Action: policy.Remove, Allocation: a, Item: it, Namespace: path}, func(*Step) error { return remove() }).Err
	})
}
