package observe

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"reaper/internal/inventory"
	"reaper/internal/policy"
)

const engineRetry = 250 * time.Millisecond

func sourceOf(engine Engine) inventory.Source {
	kind, version := engine.Identity()
	return inventory.Source{Name: inventory.SourceName(kind), Address: engine.Address(), Version: version}
}

func (ob *observation) listContainers(ctx context.Context) {
	ctx, cancel := ob.withPatience(ctx)
	defer cancel()
	type listing struct {
		containers []inventory.Container
		took       time.Duration
		err        error
	}
	listings := make([]listing, len(ob.Engines))
	var all sync.WaitGroup
	for i, engine := range ob.Engines {
		all.Go(func() {
			start, l := time.Now(), &listings[i]
			l.containers, l.err = ob.list(ctx, engine)
			l.took = time.Since(start)
		})
	}
	all.Wait()

	s := ob.snapshot
	seen := map[string]bool{}
	for i, engine := range ob.Engines {
		l, source := listings[i], sourceOf(engine)
		if source.Name == inventory.SourcePodman && source.Address == ob.DockerDriver {
			s.DockerIsPodman = source.Address
		}
		// Two sockets that list one container reach one engine.
		if slices.ContainsFunc(l.containers, func(c inventory.Container) bool { return seen[c.ID] }) {
			continue
		}
		ob.record(source, time.Now().Add(-l.took), l.err)
		for i := range l.containers {
			seen[l.containers[i].ID] = true
			ob.Host.Locate(&l.containers[i])
		}
		s.Containers = append(s.Containers, l.containers...)
	}
}

// list tries again for as long as there is patience, because at boot an engine may be starting.
func (ob *observation) list(ctx context.Context, engine Engine) (containers []inventory.Container, err error) {
	for {
		err = ob.breaker.call(ctx, engine, "", func() error {
			containers, err = engine.List(ctx)
			return err
		})
		deadline, _ := ctx.Deadline()
		if err == nil || ob.Patience == 0 || ctx.Err() != nil || time.Until(deadline) < 2*engineRetry {
			return containers, err
		}
		time.Sleep(engineRetry)
	}
}

// expectEngines fails an engine that seemed not to be installed, if Nomad runs tasks on it.
func (ob *observation) expectEngines() {
	for engine, address := range ob.Absent {
		for _, a := range ob.snapshot.Listed {
			for name, task := range a.Tasks {
				if a.Live() && task.Driver == string(engine) && task.State == inventory.TaskRunning {
					ob.record(inventory.Source{Name: inventory.SourceName(engine), Address: address}, time.Now(),
						fmt.Errorf("there is no such socket, yet Nomad runs task %q with this driver; see \"reaper doctor\"", name))
				}
			}
		}
	}
}

// inspect replaces listed containers with full descriptions.
func (ob *observation) inspect(ctx context.Context) {
	ob.inspectEach(ctx, policy.Uninspected(ob.snapshot, ob.Inputs, ob.Thorough), func(c *inventory.Container, described inventory.Container) {
		ob.Host.Locate(&described)
		*c = described
	})
}

// taker takes what is wanted of a container's description into the snapshot.
type taker func(c *inventory.Container, described inventory.Container)

// inspectEach describes the wanted containers, and drops those that have gone.
func (ob *observation) inspectEach(ctx context.Context, wanted map[string]bool, take taker) {
	s := ob.snapshot
	gone := make([]bool, len(s.Containers))
	bySocket := map[string][]int{}
	for i, c := range s.Containers {
		if wanted[c.ID] {
			bySocket[c.Socket] = append(bySocket[c.Socket], i)
		}
	}
	var engines sync.WaitGroup
	for _, engine := range ob.Engines {
		if mine := bySocket[engine.Address()]; len(mine) > 0 {
			engines.Go(func() {
				start := time.Now()
				err := ob.inspectOn(ctx, engine, mine, gone, take)
				ob.record(sourceOf(engine), start, err)
			})
		}
	}
	engines.Wait()

	remaining := s.Containers[:0]
	for i, c := range s.Containers {
		if !gone[i] {
			remaining = append(remaining, c)
		}
	}
	s.Containers = remaining
}

func (ob *observation) inspectOn(ctx context.Context, engine Engine, indexes []int, gone []bool, take taker) error {
	var workers errgroup.Group
	workers.SetLimit(parallel)
	var timeouts atomic.Int32
	for _, i := range indexes {
		c := &ob.snapshot.Containers[i]
		workers.Go(func() error {
			// One container can hang on its own. With every worker hung, it is the engine.
			if timeouts.Load() >= parallel {
				return nil
			}
			err := ob.breaker.call(ctx, engine, c.ID, func() error {
				described, found, err := engine.Inspect(ctx, c.ID)
				if errors.Is(err, context.DeadlineExceeded) {
					timeouts.Add(1)
				}
				// What can never start again uses nothing, so it need not hold up the rest of the host.
				if errors.Is(err, inventory.ErrNoStorage) && !c.State.Running() {
					c.NoStorage, c.LinksRead = true, true
					return nil
				}
				gone[i] = err == nil && !found
				if err == nil && found {
					take(c, described)
				}
				return err
			})
			if err != nil {
				return fmt.Errorf("inspect container %s: %w", inventory.Short(c.ID), err)
			}
			return nil
		})
	}
	return workers.Wait()
}
