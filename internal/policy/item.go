package policy

import (
	"time"

	"reaper/internal/inventory"
)

// Item is one thing on the host, with its fate.
type Item struct {
	// Key names it from pass to pass, Name names it to people, and Since is when it came to be, or zero.
	Key   string
	Kind  Kind
	Name  string
	Since time.Time
	// Counted is a noun for it that has a plural, where its kind's noun will not do.
	Counted string
	// DiskBytes and MemoryBytes are what its going would free, as far as that is known.
	DiskBytes, MemoryBytes int64
	Decision
	Subject Subject

	// settled marks a decision that no later hold may restate.
	settled bool
	// alone marks an item that goes although its allocation stays.
	alone bool
	// cause is that of the hold which keeps it.
	cause keepCause
}

// NewItem makes the item of a subject that belongs to the allocation.
func NewItem(id inventory.AllocID, subject Subject, d Decision) Item {
	item := subject.item(id)
	item.Subject, item.Decision = subject, d
	return item
}

// RunningTask reports whether the item is a task that may hold processes.
func (it Item) RunningTask() bool {
	task, ok := it.Subject.(interface{ RunningTask() bool })
	return ok && task.RunningTask()
}

// EmptyCgroup reports whether the item is a process task of which only the cgroup is left.
func (it Item) EmptyCgroup() bool { return it.Kind == KindProcess && !it.RunningTask() }

// Stops reports whether carrying out the decision stops a running task.
func (it Item) Stops() bool { return it.Acts() && it.RunningTask() }
