package policy

import (
	"fmt"
	"time"

	"reaper/internal/inventory"
)

// verdict is what the two witnesses make of the allocation as a whole.
func (t *trial) verdict() Decision {
	w, a := t.Witnesses, t.Witnesses.Allocation
	both := w.ServersSay() + ", and " + w.ClientSays()
	switch {
	case t.listed.Live():
		return t.live(t.listed)
	case w.Servers == inventory.Found && a.Live():
		return t.live(a)
	case w.Servers == inventory.NoAnswer && t.rules.Prestart && w.Tracked == inventory.Yes:
		return keep(Tracked, both)
	case w.Servers == inventory.NoAnswer && t.rules.Prestart:
		return keep(Unverified, both)
	case w.Servers != inventory.Found && w.Servers != inventory.Gone:
		return keep(Unverified, w.ServersSay())
	case t.snapshot.Listed == nil:
		return keep(Unverified, "the node's allocation list, which might protect it, could not be read")
	}

	ended, allDead := endedAt(a)
	if allDead && t.now.Sub(ended) > t.rules.Grace {
		return remove(Finished, fmt.Sprintf("%s, with every task dead for %s", w.ServersSay(), t.ago(ended)))
	}

	var d Decision
	switch {
	case w.Servers == inventory.Found && !a.Ended() && !a.Stopping() && a.Status != inventory.StatusLost:
		return keep(Unverified, w.ServersSay()+", which reaper has no rule for")
	case w.Tracked == inventory.No:
		return remove(Forgotten, both)
	case w.Tracked == inventory.Yes:
		d = keep(Tracked, both)
	case t.forced():
		return remove(Forgotten, w.ServersSay()+", and --force stands in for the client's state")
	default:
		d = keep(Unverified, both)
	}
	if allDead {
		return d.until(ended.Add(t.rules.Grace))
	}
	return d
}

func (t *trial) live(a inventory.Allocation) Decision {
	evidence := "the servers say " + a.String()
	if here := t.snapshot.Agent.NodeID; here != "" && a.NodeID != here {
		evidence += fmt.Sprintf(" on node %s, although this is node %s", inventory.Short(a.NodeID), inventory.Short(here))
	}
	return keep(Live, evidence)
}

// endedAt reports whether the allocation has ended with every task dead, and since when. A finish
// time alone proves nothing: Nomad fills it in for running tasks too once the allocation fails.
func endedAt(a inventory.Allocation) (time.Time, bool) {
	ended := a.Modified
	for _, task := range a.Tasks {
		if task.State != inventory.TaskDead {
			return time.Time{}, false
		}
		ended = latest(ended, task.Finished)
	}
	return ended, a.Ended() && len(a.Tasks) > 0 && !ended.IsZero()
}

// stuckFrom reports whether, by the record a, Nomad waits on a container that has exited, and
// from when that counts as stuck. The wait runs only while the agent is up, because a starting
// agent is about to read the exit codes of all that ended in its absence.
func (t *trial) stuckFrom(c Container, a inventory.Allocation) (time.Time, bool) {
	agent := t.snapshot.Agent
	task := a.Tasks[c.Identity.Task]
	waits := task.State == inventory.TaskRunning || task.State == inventory.TaskPending && a.Stopping()
	ok := waits && a.Active() && a.NodeID == agent.NodeID &&
		c.Identity.Owner == inventory.Ours && c.State.Exited() && !c.Finished.IsZero() &&
		agent.Running == inventory.Yes && !agent.Started.IsZero()
	return latest(c.Finished, agent.Started).Add(t.rules.StuckAfter), ok
}

// stuck reports whether, by the record a, the container is stuck now.
func (t *trial) stuck(c Container, a inventory.Allocation) bool {
	from, ok := t.stuckFrom(c, a)
	return ok && t.now.After(from)
}

// provedStuck is stuck by the word of both witnesses.
func (t *trial) provedStuck(c Container) bool {
	w := t.Witnesses
	return w.Servers == inventory.Found && w.Tracked == inventory.Yes && t.snapshot.Listed != nil && t.stuck(c, w.Allocation)
}

// mayRunTwice reports whether losing the task's exit code is harmless. Nomad takes a missing
// container for a failure, and runs the task again.
func mayRunTwice(a inventory.Allocation, task inventory.Task) bool {
	if task.Driver == "" || task.Poststop() || !a.Live() && !a.Stopping() {
		return false
	}
	repeats := (a.JobType == "service" || a.JobType == "system") && (task.Hook == "" || task.Sidecar)
	// The servers' wish to stop is not enough: a client that has yet to hear of it starts the task again.
	return repeats || a.Stopping() && task.Killing
}

func (t *trial) stuckEvidence(c Container) string {
	a := t.Witnesses.Allocation
	return fmt.Sprintf("Nomad calls task %s %s in a %s allocation, but its container exited with code %d, %s ago",
		c.Identity.Task, a.Tasks[c.Identity.Task].State, a, c.ExitCode, t.ago(c.Finished))
}
