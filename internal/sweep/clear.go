package sweep

import (
	"context"
	"fmt"
	"slices"
	"time"

	"reaper/internal/inventory"
	"reaper/internal/policy"
)

// clear does all that one allocation needs, but for its directory.
//
// The order lets a later pass finish one that was killed at any step. The network goes while its
// namespace still exists. The task containers go after it, because they are the proof that the
// pause container and the network are this agent's. Helpers and secrets go once nothing can need them.
func (j *job) clear(ctx context.Context) {
	if ctx.Err() != nil {
		return
	}
	fresh := j.decide(ctx, time.Time{})
	if repairs := j.pending(fresh.Allocation, policy.KindRepair); len(repairs) > 0 {
		j.repair(ctx, fresh.Allocation, repairs)
		j.removeStuck(ctx)
		return
	}
	if slices.ContainsFunc(fresh.Items, policy.Item.Stops) {
		var stopped bool
		if fresh.Allocation, stopped = j.stopTasks(ctx, fresh.Allocation); !stopped {
			return
		}
		if time.Now().After(fresh.expiry) {
			fresh = j.decide(ctx, j.stoppedAt)
		}
	}
	if !j.takeApart(ctx, fresh.Allocation) || len(j.pending(fresh.Allocation, policy.KindHelper, policy.KindSecrets)) == 0 {
		return
	}
	// That the tasks have left nothing behind which needs these is seen, not assumed.
	if fresh.taken.Before(j.stoppedAt) || time.Now().After(fresh.expiry) {
		fresh = j.decide(ctx, j.stoppedAt)
		if !j.takeApart(ctx, fresh.Allocation) {
			return
		}
	}
	if j.carryOut(ctx, fresh.Allocation, policy.KindHelper) {
		j.carryOut(ctx, fresh.Allocation, policy.KindSecrets)
	}
}

// removeStuck follows a repair, whether or not that worked. An allocation that is still wanted has
// no container to go but a stuck one.
func (j *job) removeStuck(ctx context.Context) {
	if len(j.pending(j.planned, policy.KindContainer)) == 0 {
		return
	}
	if a := j.replanner.decide(ctx, j.planned.ID, time.Time{}).Allocation; policy.WantedHere(a.Witnesses, j.agent.NodeID) {
		j.removeContainers(ctx, a, j.pending(a, policy.KindContainer))
	}
}

// takeApart removes what is left once no task runs: empty cgroups, networks, rules and containers.
func (j *job) takeApart(ctx context.Context, a policy.Allocation) bool {
	startedAgain := func(it policy.Item) bool {
		// Podman goes on calling a container "stopping" if its monitor was killed.
		stalled := j.stopped[it.Key] && containerOf(it).State == inventory.StateStopping
		return it.Stops() && !stalled
	}
	if slices.ContainsFunc(j.pending(a), startedAgain) {
		j.halted = true
		return false
	}
	return j.carryOut(ctx, a, policy.KindNetwork, policy.KindRules) &&
		j.removeContainers(ctx, a, j.pending(a, policy.KindContainer)) &&
		j.carryOut(ctx, a, policy.KindProcess)
}

// carryOut acts on the pending items of those kinds, one after another, until one fails.
func (j *job) carryOut(ctx context.Context, a policy.Allocation, kinds ...policy.Kind) bool {
	for _, it := range j.pending(a, kinds...) {
		if !j.do(ctx, a, it) {
			return false
		}
	}
	return true
}

// change is the item's own action.
func (j *job) change(ctx context.Context, a policy.Allocation, it policy.Item) error {
	switch subject := it.Subject.(type) {
	case policy.Container:
		return j.Changers.Engines[subject.Socket].Remove(ctx, subject.Container, j.RemoveVolumes)
	case policy.Process:
		task := a.Record.Tasks[subject.Name]
		return j.Changers.Processes(j.agent).StopTask(ctx, a.ID, subject.ProcessTask, task.KillSignal, j.stopTimeout(task))
	case policy.Network:
		return j.Changers.Networks.Release(ctx, subject.Network, func() error {
			stillNeeded := func(other policy.Item) bool {
				return other.Kind == policy.KindNetwork && other.Key != it.Key && !j.done[other.Key]
			}
			if slices.ContainsFunc(a.Items, stillNeeded) {
				return nil
			}
			return j.Changers.Networks.RemoveNamespace(a.ID)
		})
	case policy.Rules:
		return j.Changers.Networks.ReleaseRules(ctx, a.ID, subject.RuleSet)
	case policy.Helper:
		return j.Changers.Processes(j.agent).StopHelper(ctx, subject.Helper)
	case policy.Secrets:
		return j.Changers.Directories.RemoveSecrets(ctx, subject.Directory, subject.Paths)
	case policy.Directory:
		// An agent that dies before the first CNI plugin leaves a namespace that only the directory ties to it.
		if err := j.Changers.Networks.RemoveNamespace(a.ID); err != nil {
			return err
		}
		return j.Changers.Directories.RemoveDirectory(ctx, subject.Path)
	case policy.Repair:
		return j.Changers.Networks.Repair(ctx, subject.Network, subject.Pause)
	}
	return fmt.Errorf("an item of kind %s has no subject", it.Kind)
}

// removeContainers removes containers that run no task. One that fails does not keep the others.
func (j *job) removeContainers(ctx context.Context, a policy.Allocation, containers []policy.Item) bool {
	succeeded := true
	for _, it := range removalOrder(containers) {
		if c := containerOf(it); c.IsPause() && c.State.Running() && ctx.Err() == nil {
			stop := j.stop(ctx, a, it)
			if it = stop.Item; !j.append(stop) {
				succeeded = false
				continue
			}
		}
		succeeded = j.do(ctx, a, it) && succeeded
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

// deleteDirectory goes ahead only if a look taken after the last stop shows nothing else to do.
func (j *job) deleteDirectory(ctx context.Context) {
	if ctx.Err() != nil {
		return
	}
	a := j.decide(ctx, j.stoppedAt).Allocation
	pending := j.pending(a)
	if len(pending) != 1 || pending[0].Kind != policy.KindDirectory {
		return
	}
	it := pending[0]
	steps, ended := j.slowly(false, func() []Step {
		return []Step{j.attempt(Step{Action: it.Action, Allocation: a, Item: it}, func(*Step) error { return j.change(ctx, a, it) })}
	})
	if ended {
		j.append(steps...)
	}
}
