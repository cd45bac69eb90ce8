package policy

import (
	"time"

	"reaper/internal/inventory"
)

// Inputs is all that a decision depends on, apart from the snapshot and the time.
type Inputs struct {
	Settings
	Mode
	History
}

// Mode is the kind of pass.
type Mode struct {
	// Prestart adds the rules that hold only while the agent is stopped.
	Prestart bool `json:"prestart,omitempty"`
	// Daemon stops a running task only once it has been seen orphaned for the whole grace.
	Daemon bool `json:"daemon,omitempty"`
	// KeepsNotes reports that the pass may write the notes, and so is worth a look-up for each new directory.
	KeepsNotes bool `json:"-"`
	// Only narrows the pass to these allocations, if there are any.
	Only []inventory.AllocID `json:"only,omitempty"`
	// Force takes the operator's word, for the allocations in Only, where local evidence is missing.
	Force bool `json:"force,omitempty"`
	// Discard adds to Force the operator's word that their directories' data is not wanted.
	Discard bool `json:"discard,omitempty"`
	// IgnoreKeep lifts the patterns and the label that keep things, for the allocations in Only.
	IgnoreKeep bool `json:"ignore_keep,omitempty"`
	// ScanServices reads the whole service catalogue, for rows that no note leads to.
	ScanServices bool `json:"scan_services,omitempty"`
	// Retiring makes a finding of every allocation that has anything left here.
	Retiring bool `json:"retiring,omitempty"`
}

// History is what earlier passes, and the earlier steps of this one, have left to remember.
// A string key is the Key of an Item.
type History struct {
	// Sightings says since when the daemon has seen each running task orphaned.
	Sightings map[string]time.Time `json:"sightings,omitempty"`
	// Charged says when each stop that counts against the brake was begun.
	Charged map[string]time.Time `json:"charged,omitempty"`
	// Stopped holds the tasks that this very pass has stopped, which KeepExited does not cover.
	Stopped map[string]bool `json:"stopped,omitempty"`
	// Busy holds the allocations that another pass is still working on.
	Busy  map[inventory.AllocID]bool `json:"busy,omitempty"`
	Notes inventory.Notes            `json:"notes,omitzero"`
	// FleetPauseFile, unless empty, records that the variable was last seen to pause the fleet.
	FleetPauseFile string `json:"fleet_pause_file,omitempty"`
	// Failures holds the allocations on which the daemon's last attempt failed.
	Failures map[inventory.AllocID]Failure `json:"failures,omitempty"`
	// Repaired says when the daemon has repaired each allocation, within the last RepairMemory.
	Repaired map[inventory.AllocID][]time.Time `json:"repaired,omitempty"`
	// Findings are those of the daemon's last pass, each with when it was last seen.
	Findings []Finding `json:"findings,omitempty"`
	// Known holds the allocations that the daemon has seen to be this agent's.
	Known map[inventory.AllocID]bool `json:"known,omitempty"`
}

// Failure is a run of failed attempts on one allocation.
type Failure struct {
	Attempts int       `json:"attempts"`
	RetryAt  time.Time `json:"retry_at"`
	// Errors says what went wrong last, by the Key of the item.
	Errors map[string]string `json:"errors"`
}
