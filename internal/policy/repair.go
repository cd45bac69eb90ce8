package policy

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"reaper/internal/inventory"
)

// repairWait gives Nomad the first go: it checks and rebuilds networks itself as it starts.
const repairWait = 10 * time.Second

// repairBegun reports whether an earlier repair is unfinished. That stands in for the test for
// loopback only, because even a failed repair leaves an interface behind.
func (t *trial) repairBegun() bool {
	return slices.ContainsFunc(t.networks, func(n inventory.Network) bool { return n.RepairBegun })
}

// repairSubjects lists the networks that a live allocation's pause container has lost, in the order
// in which Nomad attached them.
func (t *trial) repairSubjects() []Subject {
	pause, found := t.pause()
	if t.Prestart || !t.listed.Live() || !found || !pause.State.Running() {
		return nil
	}
	var repairs []Repair
	for _, n := range t.networks {
		unfinished := t.repairBegun() && (n.RepairBegun || n.Namespace.Exists == inventory.No)
		if !n.HalfMade && (pause.Namespace.Wired == inventory.No || unfinished) {
			repairs = append(repairs, Repair{n, pause.Container})
		}
	}
	slices.SortFunc(repairs, func(a, b Repair) int { return cmp.Compare(a.Interface, b.Interface) })
	var all []Subject
	for _, repair := range repairs {
		all = append(all, repair)
	}
	return all
}

// WantedHere reports whether both witnesses say that the allocation is meant to run on that node.
func WantedHere(w inventory.Witnesses, nodeID string) bool {
	a := w.Allocation
	return w.Servers == inventory.Found && a.Live() && a.Active() && a.NodeID == nodeID && w.Tracked == inventory.Yes
}

func (t *trial) proposeRepair() Decision {
	w := t.Witnesses
	switch {
	case !WantedHere(w, t.snapshot.Agent.NodeID):
		return unsure("a repair needs both witnesses to want it here: " + w.BothSay())
	case !t.traces.Scanned:
		return unsure("the host's processes could not be read")
	}
	return Decision{Action: Reconnect, Reason: Disconnected, Evidence: w.ServersSay() + ", and its pause container has lost this network"}
}

// unrepairable keeps all the allocation's repairs if one network is in doubt, since a group with
// half of its networks would look healthy.
func (t *trial) unrepairable(*Item) *objection {
	if why := t.repairObstacle(); why != "" {
		return &objection{why: why, onPurpose: true}
	}
	return nil
}

// repairObstacle says which condition of a safe repair is not met, or is empty.
func (t *trial) repairObstacle() string {
	for _, it := range t.Items {
		if r, ok := it.Subject.(Repair); ok {
			if why := cmp.Or(t.entryObstacle(r), t.taskObstacle(r.Pause)); why != "" {
				return why
			}
		}
	}
	return ""
}

func (t *trial) entryObstacle(r Repair) string {
	booted := t.snapshot.Booted
	switch {
	case r.Damage != "":
		return obstacle(r.Network)
	case !r.Pause.Inspected || r.Pause.Namespace.Inode == 0:
		return "its pause container could not be seen"
	case booted.IsZero() || !r.Created.After(booted):
		return "the network is from before the last boot"
	case !r.RepairBegun && r.Namespace.Exists != inventory.No:
		return "the network's own namespace may still exist"
	case !r.RepairBegun && !r.Pause.Started.After(r.Created):
		return "the pause container has not been restarted since the network was made"
	case r.Leased != inventory.Yes:
		return "the allocation does not hold host-local leases for its addresses"
	case len(r.MissingForRepair) > 0:
		return "the agent's cni_path lacks " + strings.Join(r.MissingForRepair, ", ")
	}
	return ""
}

// taskObstacle finds a task that may still work in the old namespace, which a repair would cut off.
func (t *trial) taskObstacle(pause inventory.Container) string {
	if t.snapshot.EngineSilent() {
		return "an engine that did not answer may have a task of it"
	}
	for _, c := range t.containers {
		outside := c.RunningTask() && c.Namespace.Inode != pause.Namespace.Inode
		if outside && (!c.Inspected || c.joinsGroupNetwork()) {
			return "task " + c.Identity.Task + " runs outside the pause container's namespace"
		}
	}
	for _, p := range t.traces.Processes {
		if !p.InNamespace && !t.hasContainer(func(c Container) bool { return c.owns(p) || c.ID == p.Container }) {
			return fmt.Sprintf("process %d (%s) runs outside the pause container's namespace", p.PID, p.Command)
		}
	}
	return ""
}

// joinsGroupNetwork is false for a task with a network mode of its own, such as host.
func (c Container) joinsGroupNetwork() bool {
	return strings.HasPrefix(c.NetworkMode, "container:") || strings.HasPrefix(c.NetworkMode, "ns:")
}

func (t *trial) tooSoonToRepair(r Repair) *objection {
	agent, wait := t.snapshot.Agent, min(repairWait, t.Grace)
	if !agent.Up() {
		return &objection{why: "the agent is not known to be running, and checks networks itself as it starts"}
	}
	if due := latest(r.Pause.Started, agent.Started).Add(wait); t.now.Before(due) {
		return &objection{why: fmt.Sprintf("the pause container or the agent started less than %s ago", wait), until: due}
	}
	return nil
}
