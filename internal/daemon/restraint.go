package daemon

import (
	"maps"
	"time"

	"reaper/internal/policy"
	"reaper/internal/sweep"
)

// brakeWindow is the period over which --max-stops counts.
const brakeWindow = time.Hour

// restraint is what the daemon remembers in order to stop running tasks more warily than a sweep.
// Both maps are keyed by container ID.
type restraint struct {
	stops     map[string]time.Time
	sightings map[string]time.Time
}

// apply narrows the rules for the next pass.
func (r *restraint) apply(rules policy.Rules, now time.Time) policy.Rules {
	maps.DeleteFunc(r.stops, func(_ string, at time.Time) bool { return now.Sub(at) >= brakeWindow })
	rules.MaxStops -= len(r.stops)
	rules.Sightings = map[string]time.Time{}
	maps.Copy(rules.Sightings, r.sightings)
	return rules
}

// note takes in a pass. A task that it did not see orphaned, if only for want of an answer, must
// be seen so for the whole grace afresh.
func (r *restraint) note(result sweep.Result, now time.Time) {
	if r.stops == nil {
		r.stops = map[string]time.Time{}
	}
	for id := range result.Stopped {
		r.stops[id] = now
	}
	sightings := map[string]time.Time{}
	for _, a := range result.Plan.Allocations {
		for _, c := range a.Containers {
			if c.Orphan && c.RunningTask() {
				since, seen := r.sightings[c.ID]
				if !seen {
					since = result.Observed
				}
				sightings[c.ID] = since
			}
		}
	}
	r.sightings = sightings
}
