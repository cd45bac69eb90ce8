package daemon

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"reaper/internal/inventory"
	"reaper/internal/policy"
	"reaper/internal/sweep"
)

// The wait after a failed attempt on an allocation starts at firstRetry, and doubles up to lastRetry.
const (
	firstRetry = 2 * time.Second
	lastRetry  = 10 * time.Minute
)

// history is what the daemon remembers from pass to pass. A pass may still be reading the maps, so
// they are replaced and never changed.
type history struct{ policy.History }

// notePass takes in a pass, and forgets whatever it no longer shows.
func (h *history) notePass(r sweep.Result, now time.Time) {
	h.noteSteps(r.Steps, now)
	next := policy.History{
		Sightings: map[string]time.Time{}, Stopped: map[string]bool{},
		Failures: map[inventory.AllocID]policy.Failure{}, Known: map[inventory.AllocID]bool{},
	}
	for _, f := range r.Findings() {
		f.LastSeen = cmp.Or(f.LastSeen, r.Snapshot.Taken)
		next.Findings = append(next.Findings, f)
	}
	for _, a := range r.Plan.Allocations {
		if a.Ours {
			next.Known[a.ID] = true
		}
		for _, item := range a.Items {
			// A task that this pass did not see orphaned, if only for want of an answer, must be
			// seen so for the whole grace afresh.
			if item.Orphan && item.RunningTask() {
				since, seen := h.Sightings[item.Key]
				if !seen {
					since = r.Observed
				}
				next.Sightings[item.Key] = since
			}
			if h.Stopped[item.Key] {
				next.Stopped[item.Key] = true
			}
			if failure := h.Failures[a.ID]; failure.Errors[item.Key] != "" {
				next.Failures[a.ID] = failure
			}
		}
	}
	// Rules can outlast everything else that showed whose they are.
	rulesSeen := r.Snapshot.Answered(inventory.SourceFirewall)
	for id := range h.Known {
		if !rulesSeen || len(r.Snapshot.Traces[id].Rules) > 0 {
			next.Known[id] = true
		}
	}
	next.Repaired = recentRepairs(h.Repaired, r.Steps, now)
	h.History = next
}

// recentRepairs adds the repairs among the steps to those that still count.
func recentRepairs(earlier map[inventory.AllocID][]time.Time, steps []sweep.Step, now time.Time) map[inventory.AllocID][]time.Time {
	recent := map[inventory.AllocID][]time.Time{}
	for id, times := range earlier {
		for _, made := range times {
			if now.Sub(made) < policy.RepairMemory {
				recent[id] = append(recent[id], made)
			}
		}
	}
	for _, step := range steps {
		id, status := step.Allocation.ID, step.Status()
		// An allocation's networks count as one.
		if (status == sweep.Repaired || status == sweep.Partial) && !slices.Contains(recent[id], now) {
			recent[id] = append(recent[id], now)
		}
	}
	return recent
}

// noteSteps takes in the steps of one attempt on each of their allocations.
func (h *history) noteSteps(steps []sweep.Step, now time.Time) {
	stopped := sweep.StoppedTasks(steps)
	maps.Copy(stopped, h.Stopped)
	errs := map[inventory.AllocID]map[string]string{}
	for _, step := range steps {
		id := step.Allocation.ID
		if step.Action != policy.Keep && errs[id] == nil {
			errs[id] = map[string]string{}
		}
		if step.Status() == sweep.Failed {
			errs[id][step.Item.Key] = step.Failure()
		}
	}
	failures := map[inventory.AllocID]policy.Failure{}
	maps.Copy(failures, h.Failures)
	for id, failed := range errs {
		if len(failed) == 0 {
			delete(failures, id)
			continue
		}
		attempts := failures[id].Attempts + 1
		wait := min(firstRetry<<min(attempts-1, 16), lastRetry)
		failures[id] = policy.Failure{Attempts: attempts, RetryAt: now.Add(wait), Errors: failed}
	}
	h.Stopped, h.Failures = stopped, failures
}
