package policy

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"reaper/internal/inventory"
)

// disconnectedCopy reports whether the servers wait for the allocation to reconnect. That is what a
// disconnect block makes of a loss of state.
func (v *allocView) disconnectedCopy() bool { return v.missed() && v.wantedOnOldNode() }

// missed reports whether the servers have lost touch with the allocation's node, and have not given the allocation up.
func (v *allocView) missed() bool {
	w := v.Witnesses
	return w.Allocation.Status == inventory.StatusUnknown || pendingSystemJob(w.Allocation) && w.NodeReady == inventory.No
}

// isNamesake reports whether only its name, datacenter and address say that the node was this agent's.
// That is enough for a finding. It is never enough for a removal, since another host may share all three.
func (v *allocView) isNamesake(nodeID string) bool {
	agent := v.snapshot.Agent
	namesake := slices.Contains(v.snapshot.Namesakes, nodeID) || slices.Contains(v.Notes.NamesakesOf(agent), nodeID)
	return namesake && !v.Notes.OwnNode(agent, nodeID)
}

// onlyNamesake reports whether the allocation's node is a namesake, and nothing has ever shown the allocation here.
func (v *allocView) onlyNamesake(nodeID string) bool {
	return v.isNamesake(nodeID) && !v.tied() && !v.noted()
}

// doubtingNamesake adds a warning to advice that would do harm if the node were another host's.
func (v *allocView) doubtingNamesake(nodeID string, advised advice) advice {
	if v.onlyNamesake(nodeID) {
		warning := "first check that node " + inventory.Short(nodeID) + " was this host, since only its name and address say so"
		advised.caveat = strings.TrimPrefix(advised.caveat+"; "+warning, "; ")
	}
	return advised
}

// pendingSystemJob reports whether it is one that the servers never call unknown, even once they miss its node.
func pendingSystemJob(a inventory.Allocation) bool {
	return a.Status == inventory.StatusPending && a.JobType == "system"
}

// wantedOnOldNode reports whether the servers want the allocation under a node ID that this agent
// no longer has.
func (v *allocView) wantedOnOldNode() bool {
	w, a, here := v.Witnesses, v.Witnesses.Allocation, v.snapshot.Agent.NodeID
	wanted := w.Servers == inventory.Found && a.Live()
	onOldNode := here != "" && a.NodeID != here && w.Tracked == inventory.No
	unproved := v.hasContainer(func(c Container) bool {
		return c.Identity.Role == inventory.RoleTask && c.Identity.Owner != inventory.Ours
	})
	return wanted && onOldNode && (v.tied() || v.Notes.OwnNode(v.snapshot.Agent, a.NodeID)) && !unproved && !v.snapshot.EngineSilent()
}

// weighDisconnectedCopy removes the old copy only once a newer one works on this very node.
// Otherwise the old one may be the only copy that works.
func (v *allocView) weighDisconnectedCopy() Decision {
	old := v.Witnesses.Allocation
	d := v.live(old)
	for _, newer := range v.replacements() {
		since, working := workingSince(newer)
		working = working && v.containersRun(newer)
		switch proved := since.Add(v.Grace); {
		case working && v.now.After(proved):
			return remove(Superseded, fmt.Sprintf("%s; %s, and its replacement %s has been running here for %s",
				d.Evidence, v.Witnesses.ClientSays(), inventory.Short(newer.ID), v.ago(since)))
		case working:
			d = d.until(proved)
		}
	}
	return d
}

// replacements lists the newer allocations on this node that have the same namespace, job and name.
// The servers' own link to the next allocation is missing for system jobs, and goes stale.
func (v *allocView) replacements() []inventory.Allocation {
	old := v.Witnesses.Allocation
	var found []inventory.Allocation
	for _, id := range slices.Sorted(maps.Keys(v.snapshot.Listed)) {
		a := v.snapshot.Listed[id]
		if sameName(old, a) && a.CreateIndex > old.CreateIndex && a.NodeID == v.snapshot.Agent.NodeID && a.Live() {
			found = append(found, a)
		}
	}
	return found
}

func sameName(a, b inventory.Allocation) bool {
	return a.Name != "" && a.Name == b.Name && a.Job.ID == b.Job.ID && a.Job.Namespace == b.Job.Namespace
}

// workingSince reports whether every main task runs, and since when. The allocation's own status
// says running while only a prestart task does.
func workingSince(a inventory.Allocation) (time.Time, bool) {
	var since time.Time
	for _, task := range a.Tasks {
		if task.Hook != "" {
			continue
		}
		if task.State != inventory.TaskRunning || task.Started.IsZero() {
			return time.Time{}, false
		}
		since = latest(since, task.Started)
	}
	return since, a.Status == inventory.StatusRunning && !since.IsZero()
}

// containersRun reports whether the engines show a running container for each main task that needs
// one. Nomad goes on calling a task running if it has missed the exit.
func (h *hostView) containersRun(a inventory.Allocation) bool {
	for name, task := range a.Tasks {
		engine := inventory.Engine(task.Driver)
		runs := func(c inventory.Container) bool {
			return c.Name == name+"-"+string(a.ID) && c.State == inventory.StateRunning
		}
		if task.Hook == "" && (engine == inventory.Docker || engine == inventory.Podman) && !slices.ContainsFunc(h.snapshot.Containers, runs) {
			return false
		}
	}
	return true
}
