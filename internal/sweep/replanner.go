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

// lookGap is the time between the looks that follow many repairs. Each costs as much as a repair or two.
const lookGap = 2 * time.Second

// maxAhead bounds how far a look reaches ahead, so that it does not take longer than it stays fresh.
const maxAhead = 256

// look is the decisions about one allocation, from one snapshot.
type look struct {
	// Allocation has no items if the snapshot has nothing of it.
	policy.Allocation
	// taken is when the snapshot was begun, and expiry when its decisions stop being fresh.
	taken, expiry time.Time
	// complete reports that every source answered.
	complete bool
}

// replanner hands out fresh decisions. When they have aged it observes again, for the allocations
// that are waiting and for the next few in the lane. It looks ahead by as many as the last look served,
// or twice that if those ran out while it was fresh. So a pass costs the servers a few requests for each
// allocation, however slow it is.
type replanner struct {
	pass  Pass
	brake *brake

	// waitingMu guards what is noted while a look is under way.
	waitingMu sync.Mutex
	waiting   map[inventory.AllocID]bool
	stopped   map[string]bool
	// lookEnded is when the last look was complete.
	lookEnded time.Time

	mu    sync.Mutex
	looks map[inventory.AllocID]look
	// near lists, for an allocation that has not yet asked, those that may ask along with it or after it.
	near map[inventory.AllocID][]inventory.AllocID
	// served counts those who have asked since the last look, and expiry is when that stops being fresh.
	served int
	expiry time.Time
	// failures are the sources that failed on a second look.
	failures inventory.Sources
}

// newReplanner starts from the first plan, unless another pass has since been changing the host.
func newReplanner(p Pass, b *brake, first *Result, waited bool) *replanner {
	r := &replanner{
		pass: p, brake: b, waiting: map[inventory.AllocID]bool{}, stopped: map[string]bool{},
		looks: map[inventory.AllocID]look{}, near: map[inventory.AllocID][]inventory.AllocID{}, lookEnded: first.Observed,
	}
	maps.Copy(r.stopped, p.Request.Inputs.Stopped)
	for _, a := range first.Plan.Allocations {
		switch {
		case a.Work() == 0:
		case waited || a.Witnesses.Remembered:
			if !a.OnlyFiles() { // These will all ask at once. Directories ask as their turn comes.
				r.served++
			}
		default:
			r.looks[a.ID] = look{Allocation: a, taken: first.Snapshot.Taken, expiry: first.Observed.Add(freshFor)}
		}
	}
	return r
}

// queue notes the order of a lane.
func (r *replanner) queue(lane []*allocWork) {
	ids := make([]inventory.AllocID, len(lane))
	for i, w := range lane {
		ids[i] = w.planned.ID
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for i, id := range ids {
		r.near[id] = ids[max(i+1-parallel, 0):]
	}
}

// isFresh reports whether there are decisions about the allocation that may be acted on now.
func (r *replanner) isFresh(id inventory.AllocID) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return !time.Now().After(r.looks[id].expiry)
}

// forget drops every decision, because another pass has been changing the host.
func (r *replanner) forget() {
	r.mu.Lock()
	defer r.mu.Unlock()
	clear(r.looks)
}

// noteStopped keeps later looks from taking what this pass has stopped for a task that exited.
func (r *replanner) noteStopped(steps []Step) {
	r.waitingMu.Lock()
	defer r.waitingMu.Unlock()
	maps.Copy(r.stopped, StoppedTasks(steps))
}

// decide returns fresh decisions about the allocation, from a snapshot begun no earlier than since.
func (r *replanner) decide(ctx context.Context, id inventory.AllocID, since time.Time) look {
	r.setWaiting(id, true)
	defer r.setWaiting(id, false)
	r.mu.Lock()
	defer r.mu.Unlock()
	if known := r.looks[id]; time.Now().After(known.expiry) || known.taken.Before(since) {
		r.lookAgain(ctx, id)
	}
	delete(r.near, id)
	r.served++
	return r.looks[id]
}

// decideTogether is decide for one who can wait while others are at the same work, so that one look serves them all.
func (r *replanner) decideTogether(ctx context.Context, id inventory.AllocID, othersAtWork func() bool) look {
	since := time.Now()
	r.setWaiting(id, true)
	r.waitingMu.Lock()
	due := r.lookEnded.Add(lookGap)
	r.waitingMu.Unlock()
	for othersAtWork() && time.Now().Before(due) && ctx.Err() == nil {
		time.Sleep(10 * time.Millisecond)
	}
	return r.decide(ctx, id, since)
}

func (r *replanner) setWaiting(id inventory.AllocID, waiting bool) {
	r.waitingMu.Lock()
	defer r.waitingMu.Unlock()
	if waiting {
		r.waiting[id] = true
	} else {
		delete(r.waiting, id)
	}
}

func (r *replanner) lookAgain(ctx context.Context, id inventory.AllocID) {
	request := r.pass.Request
	request.Fresh = true
	in := &request.Inputs
	reach := r.served
	if time.Now().Before(r.expiry) {
		reach *= 2
	}
	var ahead []inventory.AllocID
	for _, other := range r.near[id] {
		if len(ahead) > min(max(parallel, reach), maxAhead) {
			break
		}
		if _, unasked := r.near[other]; unasked {
			ahead = append(ahead, other)
		}
	}
	r.waitingMu.Lock()
	in.Only, in.Stopped = slices.AppendSeq(ahead, maps.Keys(r.waiting)), maps.Clone(r.stopped)
	r.waitingMu.Unlock()
	slices.Sort(in.Only)
	in.Only, in.Charged, in.Busy = slices.Compact(in.Only), r.brake.stops(), r.pass.Store.Busy()

	s := r.pass.Observe(ctx, request)
	plan, complete := policy.Decide(s, *in, s.Taken), true
	for _, source := range s.Sources {
		if source.Error != "" {
			r.failures, complete = r.failures.With(source), false
		}
	}
	r.served, r.expiry = 0, time.Now().Add(freshFor)
	r.waitingMu.Lock()
	r.lookEnded = time.Now()
	r.waitingMu.Unlock()
	for _, seen := range in.Only {
		a, _ := plan.Find(seen)
		r.looks[seen] = look{a, s.Taken, r.expiry, complete}
	}
}
