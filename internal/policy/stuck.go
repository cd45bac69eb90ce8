package policy

import (
	"fmt"
	"time"

	"reaper/internal/inventory"
)

// stuckFrom reports whether, by the record a, Nomad waits on a container that has exited, and
// from when that counts as stuck. The wait runs only while the agent is up, because a starting
// agent is about to read the exit codes of all that ended in its absence. prestart never
// takes an exit code away, even if systemd runs it beside an agent that is already up.
func (v *allocView) stuckFrom(c Container, a inventory.Allocation) (time.Time, bool) {
	agent := v.snapshot.Agent
	task := a.Tasks[c.Identity.Task]
	waits := task.State == inventory.TaskRunning || task.State == inventory.TaskPending && a.Stopping()
	activeHere := a.Active() && a.NodeID == agent.NodeID
	exited := c.Identity.Owner == inventory.Ours && c.State.Exited() && !c.Finished.IsZero()
	return latest(c.Finished, agent.Started).Add(v.StuckAfter), waits && activeHere && exited && agent.Up() && !v.Prestart
}

// stuck reports whether, by the record a, the container is stuck now.
func (v *allocView) stuck(c Container, a inventory.Allocation) bool {
	from, ok := v.stuckFrom(c, a)
	return ok && v.now.After(from)
}

// provedStuck is stuck by the word of both witnesses.
func (v *allocView) provedStuck(c Container) bool {
	w := v.Witnesses
	return w.Servers == inventory.Found && w.Tracked == inventory.Yes && v.snapshot.Listed != nil && v.stuck(c, w.Allocation)
}

// mayRunTwice reports whether losing the task's exit code is harmless. Nomad takes a missing
// container for a failure, and runs the task again.
func (v *allocView) mayRunTwice(c Container) bool {
	a := v.Witnesses.Allocation
	task := a.Tasks[c.Identity.Task]
	if task.Driver == "" || task.Poststop() || !a.Live() && !a.Stopping() {
		return false
	}
	repeats := (a.JobType == "service" || a.JobType == "system") && (task.Hook == "" || task.Sidecar)
	// The servers' wish to stop is not enough: a client that has yet to hear of it starts the task again.
	return repeats || a.Stopping() && task.Killing
}

func (v *allocView) stuckEvidence(c Container) string {
	a := v.Witnesses.Allocation
	return fmt.Sprintf("Nomad calls task %s %s in a %s allocation, but its container exited with code %d, %s ago",
		c.Identity.Task, a.Tasks[c.Identity.Task].State, a, c.ExitCode, v.ago(c.Finished))
}
