package sweep

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"reaper/internal/inventory"
	"reaper/internal/policy"
)

// parallel is how many allocations are being removed from one engine at a time.
const parallel = 8

// actor carries out a plan.
type actor struct {
	Pass
	docket *docket

	mu       sync.Mutex
	outcomes map[string]Outcome
}

func (p Pass) act(ctx context.Context, result *Result) {
	d := newDocket(p, result)
	release, waited, err := p.Hands.Lock.Acquire(ctx)
	a := &actor{Pass: p, docket: d, outcomes: result.Outcomes}
	if result.Hindrance = err; err == nil {
		if waited { // Another pass has been changing the host.
			d.expire()
		}
		// Unmounting another orphan's volume may need a CSI plugin, so those go last.
		var ordinary, plugins []*policy.Allocation
		for i := range result.Plan.Allocations {
			switch planned := &result.Plan.Allocations[i]; {
			case planned.Work() == 0:
			case slices.ContainsFunc(planned.Containers, policy.Container.IsCSIPlugin):
				plugins = append(plugins, planned)
			default:
				ordinary = append(ordinary, planned)
			}
		}
		a.wave(ctx, ordinary)
		a.wave(ctx, plugins)
		release()
		if ctx.Err() != nil {
			result.Hindrance = fmt.Errorf("%w; the next pass does the rest", context.Cause(ctx))
		}
	}
	a.conclude(result)
}

// wave clears allocations side by side. Each engine has a lane of its own, so that one which
// hangs holds up no other.
func (a *actor) wave(ctx context.Context, allocations []*policy.Allocation) {
	lanes := map[string]chan struct{}{}
	var all sync.WaitGroup
	for _, planned := range allocations {
		var socket string
		if first := slices.IndexFunc(planned.Containers, policy.Container.Acts); first >= 0 {
			socket = planned.Containers[first].Socket
		}
		if lanes[socket] == nil {
			lanes[socket] = make(chan struct{}, parallel)
		}
		lane := lanes[socket]
		all.Go(func() {
			// A graceful stop is mostly waiting, and the brake already bounds their number.
			if !slices.ContainsFunc(planned.Containers, policy.Container.Stops) {
				lane <- struct{}{}
				defer func() { <-lane }()
			}
			*planned = a.clear(ctx, *planned)
		})
	}
	all.Wait()
}

func (a *actor) settle(key string, success Status, err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if err != nil {
		a.outcomes[key] = Outcome{Status: Failed, Error: err.Error()}
	} else {
		a.outcomes[key] = Outcome{Status: success}
	}
}

// conclude accounts for whatever was to go and was not tried, and reports what resisted.
func (a *actor) conclude(result *Result) {
	skip := func(key string, d policy.Decision) {
		if _, tried := a.outcomes[key]; d.Acts() && !tried {
			a.outcomes[key] = Outcome{Status: Skipped}
		}
	}
	for _, allocation := range result.Plan.Allocations {
		for _, c := range allocation.Containers {
			skip(c.ID, c.Decision)
			if o := a.outcomes[c.ID]; o.Status == Failed && result.Hindrance == nil {
				result.Plan.Findings = append(result.Plan.Findings, policy.Resists(c, o.Error))
			}
		}
		for _, n := range allocation.Networks {
			skip(n.File, n.Decision)
		}
	}
	result.Stopped = a.docket.stopped
	for _, source := range a.docket.failures {
		i := slices.IndexFunc(result.Snapshot.Sources, func(known inventory.Source) bool {
			return known.Name == source.Name && known.Address == source.Address
		})
		if i < 0 {
			result.Snapshot.Sources = append(result.Snapshot.Sources, source)
		} else {
			result.Snapshot.Sources[i].Error = source.Error
		}
	}
}
