package observe

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"reaper/internal/inventory"
	"reaper/internal/policy"
)

const (
	// maxBackoff is the longest for which an answer is used again.
	maxBackoff = 10 * time.Minute
	// maxFaultBackoff is shorter, because an operator who has mended a fault is waiting to see it clear.
	maxFaultBackoff = 2 * time.Minute
	// calmIntervals is how long a costly reading that showed nothing wrong stands, in units of the Backoff.
	calmIntervals = 4
)

// memory is what an Observer with a Backoff carries from one snapshot to the next.
type memory struct {
	answers map[inventory.AllocID]recollection
	pause   pauseMemory

	links linkMemory
	// processes is keyed by which allocations are live, since a helper is left over when its allocation ends.
	// Listing 2,000 processes takes about 10 ms, which would add a sixth to an idle pass.
	processes readings[string, inventory.Processes]
	// records is keyed by the engine. Listing them takes as long again as listing the containers.
	records readings[string, []inventory.Container]

	// rescan is when the catalogue may be read again, after a failure.
	rescan        time.Time
	registrations readings[inventory.AllocID, []inventory.Registration]
	jobs          readings[inventory.AllocID, inventory.JobState]
	nodes         readings[string, inventory.Node]
	reclaimable   readings[string, int64]
}

type recollection struct {
	witnesses inventory.Witnesses
	situation string
	asked     time.Time
	wait      time.Duration
}

// situation sums up all that could hint at a new answer.
func (ob *observation) situation(suspect policy.Suspect, last inventory.Witnesses) string {
	s := ob.snapshot
	sum := fmt.Sprint(ob.Stamp, s.Agent.NodeID, s.Agent.Running, s.Agent.Started.Unix(), s.Listed == nil, suspect.Situation)
	// An allocation that is live under an old node ID is not in this node's list, but its
	// replacement often lands here at the moment that it is called lost.
	if _, listed := s.Listed[suspect.ID]; !listed && last.Allocation.Live() {
		sum += fmt.Sprint(slices.Sorted(maps.Keys(s.Listed)))
	}
	return sum
}

// recall fills in the answers that are still good, and returns the suspects that need new ones.
func (ob *observation) recall(suspects []policy.Suspect) (unknown []policy.Suspect) {
	s := ob.snapshot
	current := map[inventory.AllocID]recollection{}
	for _, suspect := range suspects {
		r, known := ob.memory.answers[suspect.ID]
		if known = known && r.situation == ob.situation(suspect, r.witnesses); known {
			current[suspect.ID] = r
		}
		if !known || ob.Fresh || s.Taken.Sub(r.asked) >= r.wait {
			unknown = append(unknown, suspect)
			continue
		}
		w := r.witnesses
		w.Remembered = true
		s.Witnesses[suspect.ID] = w
		if w.ServersError != "" {
			ob.record(ob.serversSource(), time.Now(), errors.New(w.ServersError))
		}
		if w.ClientError != "" {
			ob.record(ob.stateSource(), time.Now(), errors.New(w.ClientError))
		}
	}
	if !ob.Fresh { // A fresh look is narrowed, and says nothing of the other suspects.
		ob.memory.answers = current
	}
	return unknown
}

// remember keeps new answers, for twice as long as the last if nothing has changed.
func (ob *observation) remember(asked []policy.Suspect) {
	if ob.Backoff == 0 || ob.memory.answers == nil {
		return
	}
	for _, suspect := range asked {
		w := ob.snapshot.Witnesses[suspect.ID]
		last := ob.memory.answers[suspect.ID]
		wait := ob.Backoff
		failed := w.Servers == inventory.Hidden || w.ServersError+w.ClientError != ""
		switch {
		case w.NodeReady == inventory.Yes || ob.snapshot.Failed(inventory.SourceNomad) && !failed:
			// An old node ID of this agent's stays ready for minutes at most.
		case suspect.OnlyFiles && !suspect.ClientOnly && !failed && w.Tracked == inventory.No && !w.Allocation.Live():
			wait = max(wait, maxBackoff) // No later answer keeps it, and a backlog of them must not be asked about again and again.
		case last.witnesses.ServersSay() == w.ServersSay() && last.witnesses.ClientSays() == w.ClientSays():
			longest := maxBackoff
			if failed || w.Allocation.Live() {
				longest = maxFaultBackoff
			}
			wait = max(wait, min(2*last.wait, longest))
		}
		ob.memory.answers[suspect.ID] = recollection{witnesses: w, situation: ob.situation(suspect, w), asked: ob.snapshot.Taken, wait: wait}
	}
}
