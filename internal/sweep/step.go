package sweep

import (
	"errors"
	"fmt"
	"time"

	"reaper/internal/inventory"
	"reaper/internal/policy"
)

// Step is one change to one item: the intent to make it or, once Done, how it went.
type Step struct {
	// Action is the item's own, or Stop for a container that is to be removed afterwards. It is
	// Keep where a second look has called the item off.
	Action policy.Action
	Done   bool
	Err    error

	// Allocation and Item are as the decision that was acted on had them.
	Allocation policy.Allocation
	Item       policy.Item
	// Timeout is the time that a stop allows.
	Timeout       time.Duration
	RemoveVolumes bool
	// Freed is the bytes that the deletion of a directory has freed.
	Freed int64
	// Namespace, unless empty, is the file of a network namespace that this step removes on the item's way.
	Namespace string
}

// Late is the end of work that outlasted its pass.
type Late struct {
	Alloc inventory.AllocID
	Steps []Step
	// GoesOn reports that the steps succeeded, and that the allocation has more to be done.
	GoesOn bool
}

// Status is what became of an item that was to be acted on.
type Status string

// The statuses.
const (
	Removed  Status = "removed"
	Released Status = "released"
	Repaired Status = "repaired"
	Saved    Status = "saved"
	// Partial is a repair that has put back what it could, and after which the path is still not whole.
	Partial Status = "partial"
	// Undone is a repair that was taken back, because its allocation ended meanwhile.
	Undone Status = "undone"
	// Interrupted is a deletion that a pause has ended half way.
	Interrupted Status = "interrupted"
	// Stopped is the end of a process or a helper, and half way for a container.
	Stopped Status = "stopped"
	Failed  Status = "failed"
	// Skipped was not done: an earlier step failed, a second look said otherwise, or it was gone.
	Skipped Status = "skipped"
)

// Status is how a step that is done went.
func (s Step) Status() Status {
	switch _, isPartial := errors.AsType[partial](s.Err); {
	case s.Action == policy.Keep || errors.Is(s.Err, inventory.ErrGone):
		return Skipped
	case errors.Is(s.Err, inventory.ErrUndone):
		return Undone
	case isPartial:
		return Partial
	case errors.Is(s.Err, errPaused):
		return Interrupted
	case s.Err != nil:
		return Failed
	}
	return StatusAfter(s.Action)
}

// StatusAfter is the status that an action leads to when it succeeds.
func StatusAfter(action policy.Action) Status {
	return map[policy.Action]Status{policy.Stop: Stopped, policy.Remove: Removed, policy.Release: Released, policy.Reconnect: Repaired, policy.Save: Saved}[action]
}

// Failure says what went wrong with a step that has failed.
func (s Step) Failure() string { return fmt.Sprintf("%s: %s", s.Action, s.Err) }

// Headline says what the step is and how it went, as in "about to stop container" or "released network".
func (s Step) Headline() string {
	noun := s.Item.Kind.Info().Noun
	if s.Item.EmptyCgroup() && s.Action == policy.Stop {
		noun, s.Action = s.Item.Counted, policy.Remove
	}
	if s.Namespace != "" {
		noun = "namespace"
	}
	switch {
	case !s.Done:
		return fmt.Sprintf("about to %s %s", s.Action, noun)
	case s.Status() == Partial:
		return "partly repaired " + noun
	case s.Status() == Undone:
		return "undid the repair of " + noun
	case s.Status() == Failed:
		return fmt.Sprintf("failed to %s %s", s.Action, noun)
	}
	return fmt.Sprintf("%s %s", s.Status(), noun)
}

// Trivial reports that the step is no news: it has tidied an empty cgroup away.
func (s Step) Trivial() bool { return s.Item.EmptyCgroup() && s.Status() != Failed }

// StoppedTask reports whether the step has stopped a running task.
func (s Step) StoppedTask() bool {
	c, isContainer := s.Item.Subject.(policy.Container)
	return s.Done && s.Status() == Stopped && (s.Item.RunningTask() || isContainer && !c.IsPause())
}

// StoppedTasks lists the keys of the tasks that the steps have stopped.
func StoppedTasks(steps []Step) map[string]bool {
	stopped := map[string]bool{}
	for _, step := range steps {
		if step.StoppedTask() {
			stopped[step.Item.Key] = true
		}
	}
	return stopped
}
