package policy

import (
	"fmt"
	"slices"
	"time"

	"reaper/internal/inventory"
)

// unstopped finds an allocation that the servers have long given up, and that stays only because the
// client still tracks it. The others are its findings so far, of which some say why it has not stopped.
func (v *allocView) unstopped(others []Finding) []Finding {
	explains := func(f Finding) bool {
		return slices.Contains([]Code{ContainerMissing, StuckTask, PortHeld, StaleClientState}, f.Code)
	}
	left := v.first(func(it *Item) bool {
		return it.Reason == Tracked && it.Kind != KindDirectory && it.Kind != KindSecrets
	})
	since := v.Witnesses.Allocation.Modified
	if v.Witnesses.Servers == inventory.Gone {
		since = v.Note.Forgotten
	}
	overdue := left != nil && v.longSince(since, v.timeToStop()) && !v.mayBeInPoststop()
	if !overdue || slices.ContainsFunc(v.Items, Item.Acts) || slices.ContainsFunc(others, explains) {
		return nil
	}
	evidence := fmt.Sprintf("%s, but after %s the client has not stopped it, and %s %s is still there", v.Witnesses.ServersSay(), v.ago(since), left.Kind, left.Name)
	return []Finding{v.finding(NotStopped, evidence, v.askWhyNotStopped())}
}

// timeToStop is the longest that a client needs, even if it stops one task after another.
func (v *allocView) timeToStop() time.Duration {
	total := v.StuckAfter
	for _, task := range v.Note.Tasks {
		total += task.ShutdownDelay + task.KillTimeout
	}
	return total
}

// mayBeInPoststop reports whether a poststop task may run, or be about to. One may take as long as it likes.
func (v *allocView) mayBeInPoststop() bool {
	tasks := v.Witnesses.Allocation.Tasks
	due := len(tasks) > 0
	for _, task := range tasks {
		due = due && (task.State == inventory.TaskDead || task.Poststop() && task.State != inventory.TaskRunning)
	}
	return due || v.runsTaskThat(inventory.Task.Poststop) || v.snapshot.EngineSilent()
}
