package sweep

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"reaper/internal/inventory"
	"reaper/internal/policy"
)

// freshFor is how long after a snapshot was complete its decisions may be acted on.
const freshFor = 5 * time.Second

// docket hands out fresh decisions. When they have aged it observes again, once for all the
// allocations that are still open, so that a long pass does not list the host for each.
type docket struct {
	pass Pass

	mu        sync.Mutex
	open      map[inventory.AllocID]bool
	decisions map[inventory.AllocID]policy.Allocation
	// taken is when the decisions' snapshot was begun, and expiry when they stop being fresh.
	taken, expiry time.Time
	// stopped holds the task containers handed out to be stopped, which count against the brake.
	stopped map[string]bool
	// failures are the sources that failed on a second look.
	failures []inventory.Source
}

func newDocket(p Pass, first *Result) *docket {
	d := &docket{pass: p, open: map[inventory.AllocID]bool{}, stopped: map[string]bool{}}
	d.adopt(first.Snapshot, first.Plan)
	for _, a := range first.Plan.Allocations {
		if a.Work() > 0 {
			d.open[a.ID] = true
			if a.Witnesses.Remembered {
				d.expire()
			}
		}
	}
	return d
}

func (d *docket) adopt(s *inventory.Snapshot, plan policy.Plan) {
	d.taken, d.expiry = s.Taken, time.Now().Add(freshFor)
	d.decisions = map[inventory.AllocID]policy.Allocation{}
	for _, a := range plan.Allocations {
		d.decisions[a.ID] = a
	}
}

func (d *docket) expire() { d.expiry = time.Time{} }

// decide returns fresh decisions about the allocation, from a snapshot begun no earlier than
// since, and the moment until which they are good.
func (d *docket) decide(ctx context.Context, id inventory.AllocID, since time.Time) (policy.Allocation, time.Time) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if time.Now().After(d.expiry) || d.taken.Before(since) {
		request := d.pass.Request
		request.Fresh = true
		request.Rules.Only = slices.Sorted(maps.Keys(d.open))
		request.Rules.MaxStops -= len(d.stopped)
		request.Rules.Stopped = d.stopped
		s := d.pass.Observe(ctx, request)
		d.adopt(s, policy.Decide(s, request.Rules, s.Taken))
		for _, source := range s.Sources {
			if source.Error != "" {
				d.failures = append(d.failures, source)
			}
		}
	}
	a := d.decisions[id]
	for _, c := range a.Containers {
		if c.Stops() {
			d.stopped[c.ID] = true
		}
	}
	return a, d.expiry
}

// close takes an allocation off the docket.
func (d *docket) close(id inventory.AllocID) {
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.open, id)
}
