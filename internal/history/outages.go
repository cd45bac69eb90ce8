package history

import (
	"maps"
	"slices"
	"time"

	"reaper/internal/inventory"
	"reaper/internal/policy"
	"reaper/internal/sweep"
)

// outages dates the damage that repairs mend. A restarted pause container has a date of its own.
// Anything else has one only if the daemon was watching.
type outages struct {
	// begun is by the key of the repair, for those that the last pass left undone. A zero time is not known.
	begun map[string]time.Time
	// fresh is the date for damage that the running pass is the first to see.
	fresh time.Time
	// lastPass is when the last pass began.
	lastPass time.Time
}

// BeginPass tells the recorder that the daemon begins a pass. New damage dates from the last change to
// the host's network, or from now if the last pass came after that.
func (r *Recorder) BeginPass() {
	r.mu.Lock()
	defer r.mu.Unlock()
	now, networkChanged := time.Now(), r.NetworkChanged()
	switch o := &r.outages; {
	case o.lastPass.IsZero(): // It may have been there for days.
	case networkChanged.After(o.lastPass):
		o.fresh = networkChanged
	default:
		o.fresh = now
	}
	r.outages.lastPass = now
}

// EndPass notes the repairs that the daemon's pass has left undone.
func (r *Recorder) EndPass(result sweep.Result) {
	r.mu.Lock()
	defer r.mu.Unlock()
	begun := map[string]time.Time{}
	if slices.ContainsFunc(result.Snapshot.Sources, func(s inventory.Source) bool { return s.Error != "" }) { // What it could not see may still be broken.
		maps.Copy(begun, r.outages.begun)
	}
	for _, a := range result.Plan.Allocations {
		for _, item := range a.Items {
			if item.Kind == policy.KindRepair {
				begun[item.Key] = r.outages.start(item.Key)
			}
		}
	}
	for _, step := range result.Steps {
		if step.Status() == sweep.Repaired {
			delete(begun, step.Item.Key)
		}
	}
	r.outages.begun = begun
}

func (o outages) start(key string) time.Time {
	if begun, seen := o.begun[key]; seen {
		return begun
	}
	return o.fresh
}

// end is how long the network was down, or 0 if that is not known.
func (o outages) end(key string, repair policy.Repair, now time.Time) time.Duration {
	begun := o.start(key)
	if restarted := repair.Pause.Started; repair.Mends(inventory.PartInterface) && (begun.IsZero() || restarted.Before(begun)) {
		begun = restarted
	}
	if begun.IsZero() {
		return 0
	}
	return max(0, now.Sub(begun))
}
