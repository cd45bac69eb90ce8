package sweep

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"reaper/internal/inventory"
	"reaper/internal/policy"
)

// pauseStopTimeout is short because a pause container has nothing to save.
const pauseStopTimeout = 2 * time.Second

// clear removes what one allocation has left, and returns the decisions that it went by.
//
// The order lets a later pass finish one that was killed at any step. The network goes while its
// namespace still exists. The tasks go last, because they are the proof that the pause container
// and the network are this agent's.
func (a *actor) clear(ctx context.Context, planned policy.Allocation) policy.Allocation {
	defer a.docket.close(planned.ID)
	if ctx.Err() != nil {
		return planned
	}
	alloc, expiry := a.docket.decide(ctx, planned.ID, time.Time{})
	planned = revise(planned, alloc)

	if slices.ContainsFunc(alloc.Containers, policy.Container.Stops) {
		var stopped bool
		if alloc.Containers, stopped = a.stopTasks(ctx, alloc); !stopped {
			// A task that still runs keeps its network. Those that have stopped can go.
			a.removeAll(ctx, alloc, func(c policy.Container) bool { return !isPause(c) && !c.State.Running() })
			return planned
		}
		if time.Now().After(expiry) {
			alloc, _ = a.docket.decide(ctx, planned.ID, time.Now())
			planned = revise(planned, alloc)
			if slices.ContainsFunc(alloc.Containers, policy.Container.Stops) { // Something has started it again.
				return planned
			}
		}
	}

	if a.releaseNetworks(ctx, alloc) {
		a.removeAll(ctx, alloc, func(policy.Container) bool { return true })
	}
	return planned
}

// revise lays newer decisions over the planned ones. What the newer look did not see stays in
// the report, and ends up skipped.
func revise(planned, newer policy.Allocation) policy.Allocation {
	if newer.ID == "" {
		return planned
	}
	newer.Containers, newer.Networks = slices.Clone(newer.Containers), slices.Clone(newer.Networks)
	for _, c := range planned.Containers {
		if !slices.ContainsFunc(newer.Containers, func(seen policy.Container) bool { return seen.ID == c.ID }) {
			newer.Containers = append(newer.Containers, c)
		}
	}
	for _, n := range planned.Networks {
		if !slices.ContainsFunc(newer.Networks, func(seen policy.Network) bool { return seen.File == n.File }) {
			newer.Networks = append(newer.Networks, n)
		}
	}
	return newer
}

func isPause(c policy.Container) bool { return c.Identity.Role == inventory.RolePause }

// step records the intent, takes the step, and records the outcome, which take may add to.
func (a *actor) step(event *Event, take func() error) error {
	a.Record(*event)
	event.Err = take()
	event.Done = true
	a.Record(*event)
	if event.Err != nil {
		return fmt.Errorf("%s: %w", event.Step, event.Err)
	}
	return nil
}

// stop returns the container as it is afterwards.
func (a *actor) stop(ctx context.Context, alloc policy.Allocation, c policy.Container, timeout time.Duration) (policy.Container, error) {
	event := &Event{Step: Stop, Allocation: alloc, Container: c, Timeout: timeout}
	err := a.step(event, func() (err error) {
		event.Container.Container, err = a.Hands.Engines[c.Socket].Stop(ctx, c.Container, timeout)
		return err
	})
	return event.Container, err
}

// stopTasks stops the running tasks together, and then the CSI plugins among them. It returns the
// allocation's containers as they are afterwards, and whether every stop succeeded.
func (a *actor) stopTasks(ctx context.Context, alloc policy.Allocation) ([]policy.Container, bool) {
	after := slices.Clone(alloc.Containers)
	var failed atomic.Bool
	for _, csi := range []bool{false, true} {
		var all sync.WaitGroup
		for i, c := range alloc.Containers {
			if c.Stops() && c.IsCSIPlugin() == csi {
				all.Go(func() {
					var err error
					if after[i], err = a.stop(ctx, alloc, c, a.StopTimeout); err != nil {
						a.settle(c.ID, Removed, err)
						failed.Store(true)
					}
				})
			}
		}
		if all.Wait(); failed.Load() {
			return after, false
		}
	}
	return after, true
}

func (a *actor) releaseNetworks(ctx context.Context, alloc policy.Allocation) bool {
	networks := slices.DeleteFunc(slices.Clone(alloc.Networks), func(n policy.Network) bool { return !n.Acts() })
	for i, n := range networks {
		if ctx.Err() != nil {
			return false
		}
		err := a.step(&Event{Step: Release, Allocation: alloc, Network: n}, func() error {
			return a.Hands.Networks.Release(ctx, n.Network, func() error {
				if i < len(alloc.Networks)-1 { // Another attachment still needs the namespace.
					return nil
				}
				return a.Hands.Namespaces.RemoveNamespace(alloc.ID)
			})
		})
		if a.settle(n.File, Released, err); err != nil {
			return false
		}
	}
	return true
}

// removeAll removes the chosen containers. One that fails does not keep the others.
func (a *actor) removeAll(ctx context.Context, alloc policy.Allocation, chosen func(policy.Container) bool) {
	for _, c := range removalOrder(alloc.Containers) {
		if !chosen(c) || ctx.Err() != nil {
			continue
		}
		var err error
		if isPause(c) && c.State.Running() {
			c, err = a.stop(ctx, alloc, c, min(a.StopTimeout, pauseStopTimeout))
		}
		if err == nil {
			err = a.step(&Event{Step: Remove, Allocation: alloc, Container: c, RemoveVolumes: a.RemoveVolumes}, func() error {
				return a.Hands.Engines[c.Socket].Remove(ctx, c.Container, a.RemoveVolumes)
			})
		}
		a.settle(c.ID, Removed, err)
	}
}

// removalOrder puts the pause container first and CSI plugins last, except that no container
// goes before one that depends on it. Docker alone lets the pause container go before its tasks.
func removalOrder(containers []policy.Container) []policy.Container {
	rank := func(c policy.Container) int {
		switch {
		case isPause(c):
			return 0
		case c.IsCSIPlugin():
			return 2
		}
		return 1
	}
	left := slices.DeleteFunc(slices.Clone(containers), func(c policy.Container) bool { return !c.Acts() })
	slices.SortStableFunc(left, func(a, b policy.Container) int { return rank(a) - rank(b) })
	var order []policy.Container
	for len(left) > 0 {
		next := max(0, slices.IndexFunc(left, func(c policy.Container) bool {
			return isPause(c) && c.Engine == inventory.Docker ||
				!slices.ContainsFunc(left, func(other policy.Container) bool { return other.Needs(c.Container) })
		}))
		order = append(order, left[next])
		left = slices.Delete(left, next, next+1)
	}
	return order
}
