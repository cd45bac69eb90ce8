package policy

import (
	"fmt"
	"strings"

	"reaper/internal/inventory"
)

// judgeTasks decides about every container but the pause container.
func (t *trial) judgeTasks() {
	for i := range t.Containers {
		if c := &t.Containers[i]; !c.isPause() {
			c.Decision = t.judgeTask(*c)
		}
	}
}

func (t *trial) judgeTask(c Container) Decision {
	switch c.Identity.Owner {
	case inventory.NotNomad:
		return keep(NotNomad, c.Identity.Evidence)
	case inventory.Mismatch:
		return keep(Mismatch, c.Identity.Evidence)
	case inventory.OtherAgent:
		return keep(OtherAgent, c.Identity.Evidence)
	}

	d := t.taskVerdict(c)
	if d.Reason == Live {
		return d
	}
	if hold, ok := t.plainHold(c, d.Reason == Stuck); ok {
		// The daemon's watch over a running orphan may start while the container is still young.
		hold.Orphan = d.Orphan && hold.Reason == Young
		return hold
	}
	if !d.Acts() || !c.State.Running() {
		return d
	}

	if c.IsCSIPlugin() && c.CSIMounted != inventory.No {
		return d.held(CSIMounted, "it is a CSI plugin, and volumes may be mounted under "+strings.Join(c.CSIRoots, " or "))
	}
	if t.rules.Sightings != nil {
		since, seen := t.rules.Sightings[c.ID]
		if !seen {
			since = t.now
		}
		if confirmed := since.Add(t.rules.Grace); !t.now.After(confirmed) {
			return d.held(Unconfirmed, fmt.Sprintf("seen orphaned for %s of the %s grace", t.ago(since), t.rules.Grace)).until(confirmed)
		}
	}
	return d
}

// taskVerdict is the allocation's verdict, or the rule that singles this task out.
func (t *trial) taskVerdict(c Container) Decision {
	a := t.Witnesses.Allocation
	if t.provedStuck(c) && mayRunTwice(a, a.Tasks[c.Identity.Task]) {
		return remove(Stuck, t.stuckEvidence(c))
	}
	d := t.verdict()
	if d.Acts() {
		return d
	}
	if t.atRest() && t.Witnesses.Tracked == inventory.No {
		return remove(Untracked, "it is not running, the agent is stopped, and the client does not track its allocation")
	}
	if from, ok := t.stuckFrom(c, t.listed); ok && from.After(t.now) {
		return d.until(from)
	}
	return d
}

func (t *trial) stops() int {
	stops := 0
	for _, c := range t.Containers {
		if c.Stops() {
			stops++
		}
	}
	return stops
}

// brake holds the allocation's running tasks back unless all of them fit in the budget.
func (t *trial) brake(budget int) {
	stops := t.stops()
	for i := range t.Containers {
		if c := &t.Containers[i]; c.Stops() && stops > budget {
			c.Decision = c.held(Brake, fmt.Sprintf("its allocation needs %d stops, and --max-stops leaves %d", stops, max(budget, 0)))
		}
	}
}

// holdDependencies keeps every task whose namespaces a kept container has joined, and so on
// down the chain.
func (t *trial) holdDependencies() {
	for changed := true; changed; {
		changed = false
		for i := range t.Containers {
			c := &t.Containers[i]
			if !c.Acts() {
				continue
			}
			// An uninspected sibling may depend on anything. Podman, unlike Docker, refuses to
			// remove a container that even a stopped one depends on.
			user := t.first(func(other Container) bool {
				return other.isTask() && other.Action == Keep && other.Socket == c.Socket &&
					(other.Needs(c.Container) || !other.Inspected) && (other.State.Running() || other.Engine == inventory.Podman)
			})
			if user != nil {
				c.Decision, changed = c.held(InUse, "container "+user.Name+" stays, and may depend on it"), true
			}
		}
	}
}
