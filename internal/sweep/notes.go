package sweep

import (
	"slices"
	"time"

	"reaper/internal/inventory"
	"reaper/internal/policy"
)

// Recall adds to the inputs what the store holds, and says what of it could not be read. If that is
// the brake's ledger, the brake is on.
func Recall(store Store, in policy.Inputs) (_ policy.Inputs, faults []Problem) {
	var err error
	in.Busy, in.FleetPauseFile = store.Busy(), store.FleetPause()
	if in.Notes, err = store.Notes(); err != nil {
		faults = append(faults, Problem{"notes", err.Error()})
	}
	if in.Daemon {
		if in.Charged, err = store.Charged(time.Now()); err != nil {
			in.MaxStops, faults = 0, append(faults, Problem{"brake", err.Error()})
		}
	}
	return in, faults
}

// noteFleetPause records that the variable was seen to pause the fleet, or to have stopped doing so.
func noteFleetPause(store Store, r Result) error {
	paused := r.Snapshot.PauseVariable == inventory.Yes
	if r.Snapshot.PauseVariable == inventory.Unknown || paused == (r.Inputs.FleetPauseFile != "") {
		return nil
	}
	return store.NoteFleetPause(paused)
}

// writeNotes adds what the pass has seen to the notes. The caller holds the lock.
func writeNotes(store Store, r Result) error {
	return store.UpdateNotes(func(notes inventory.Notes) inventory.Notes {
		notes, _ = policy.Remember(notes, r.Snapshot, r.Inputs, r.Plan)
		return notes
	})
}

// dropNotes forgets the allocations whose directories the steps have deleted, unless a finding may
// still need the note. The caller holds the lock.
func dropNotes(store Store, steps []Step) error {
	deleted := slices.DeleteFunc(slices.Clone(steps), func(s Step) bool {
		return s.Item.Kind != policy.KindDirectory || s.Status() != Removed
	})
	if len(deleted) == 0 {
		return nil
	}
	return store.UpdateNotes(func(notes inventory.Notes) inventory.Notes {
		for _, step := range deleted {
			if note := notes.Allocations[step.Allocation.ID]; !notes.ScanDue && !note.Services.MayRemain() && !note.Failure.Open() {
				delete(notes.Allocations, step.Allocation.ID)
			}
		}
		return notes
	})
}
