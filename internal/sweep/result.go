package sweep

import (
	"fmt"
	"time"

	"reaper/internal/inventory"
	"reaper/internal/policy"
)

// Status is what became of something that was to be removed or released.
type Status string

// The statuses.
const (
	Removed  Status = "removed"
	Released Status = "released"
	Failed   Status = "failed"
	// Skipped was not tried: an earlier step failed, or a second look said otherwise.
	Skipped Status = "skipped"
)

// Outcome is a Status, and why if it is not success.
type Outcome struct {
	Status Status
	Error  string
}

// Result is the whole of one pass. The table, the JSON, the log and the metrics all come from it.
type Result struct {
	Snapshot *inventory.Snapshot
	Rules    policy.Rules
	// Plan holds the decisions that were acted on, which may come from a second look.
	Plan     policy.Plan
	DryRun   bool
	Duration time.Duration
	// Observed is when the first snapshot was complete.
	Observed time.Time
	// Outcomes are keyed by a container's ID, or a network's file.
	Outcomes map[string]Outcome
	// Stopped holds the running task containers that the pass set out to stop.
	Stopped map[string]bool
	// Hindrance is why the pass could not act, or not to its end.
	Hindrance error
}

// Problem is one reason why a pass was not complete.
type Problem struct {
	// Subject names what failed, and stays the same for as long as it does.
	Subject string
	Cause   string
}

func (p Problem) String() string { return p.Subject + ": " + p.Cause }

// Problems lists the sources that could not be asked and the work that could not be done.
func (r Result) Problems() []Problem {
	var problems []Problem
	for _, source := range r.Snapshot.Sources {
		if subject := string(source.Name); source.Error != "" {
			if source.Address != "" {
				subject += " at " + source.Address
			}
			problems = append(problems, Problem{subject, source.Error})
		}
	}
	hidden := 0
	for _, f := range r.Plan.Findings {
		if f.Code == policy.UnreadableAllocation {
			hidden++
		}
	}
	if hidden > 0 {
		problems = append(problems, Problem{"token", fmt.Sprintf("it may not read %d of the allocations here; give it read-job in every namespace", hidden)})
	}
	if r.Plan.Has(policy.NetworkBlocked) {
		problems = append(problems, Problem{"networks", "an orphan's network cannot be released; see the findings"})
	}
	for _, a := range r.Plan.Allocations {
		for _, c := range a.Containers {
			if o := r.Outcomes[c.ID]; o.Status == Failed {
				problems = append(problems, Problem{"container " + c.Name, o.Error})
			}
		}
		for _, n := range a.Networks {
			if o := r.Outcomes[n.File]; o.Status == Failed {
				problems = append(problems, Problem{fmt.Sprintf("network %s of allocation %s", n.Name, inventory.Short(a.ID)), o.Error})
			}
		}
	}
	if r.Hindrance != nil {
		problems = append(problems, Problem{"acting", r.Hindrance.Error()})
	}
	return problems
}

// Step is one kind of change to the host.
type Step string

// The steps.
const (
	Stop    Step = "stop"
	Remove  Step = "remove"
	Release Step = "release"
)

// Event is the intent to take a step, or the step's outcome.
type Event struct {
	Step Step
	// Done is false for the intent. Err is the outcome's error.
	Done bool
	Err  error

	Allocation policy.Allocation
	// Container is the object of a stop or a removal, and Network that of a release.
	Container policy.Container
	Network   policy.Network
	// Timeout is the time that a stop allows.
	Timeout       time.Duration
	RemoveVolumes bool
}

// Decision is the decision that the step carries out.
func (e Event) Decision() policy.Decision {
	if e.Step == Release {
		return e.Network.Decision
	}
	return e.Container.Decision
}
