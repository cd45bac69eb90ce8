package policy

import (
	"fmt"
	"time"

	"reaper/internal/inventory"
)

// weighWitnesses gives the verdict on the allocation as a whole.
func (v *allocView) weighWitnesses() Decision {
	w, a := v.Witnesses, v.Witnesses.Allocation
	switch {
	case v.listed.Live():
		return v.live(v.listed)
	case v.disconnectedCopy():
		return v.weighDisconnectedCopy()
	case w.Servers == inventory.Found && a.Live():
		return v.live(a)
	case w.Servers == inventory.NoAnswer && v.Prestart && w.Tracked == inventory.Yes:
		return keep(Tracked, w.BothSay())
	case w.Servers == inventory.NoAnswer && v.Prestart:
		return unsure(w.BothSay())
	case w.Servers != inventory.Found && w.Servers != inventory.Gone:
		return unsure(w.ServersSay())
	case v.listMissing():
		return unsure("the node's allocation list, which might show it as live, could not be read")
	}

	ended, allDead := endedAt(a)
	if allDead && v.now.Sub(ended) > v.Grace {
		return remove(Finished, fmt.Sprintf("%s, with every task dead for %s", w.ServersSay(), v.ago(ended)))
	}

	var d Decision
	switch {
	case w.Servers == inventory.Found && !a.Ended() && !a.Stopping() && a.Status != inventory.StatusLost:
		return unsure(w.ServersSay() + ", which reaper has no rule for")
	case w.Tracked == inventory.No && v.onForeignNode() && w.NodeReady == inventory.Yes:
		d = keep(OtherAgent, fmt.Sprintf("%s on node %s, which is ready and was never this agent's", w.ServersSay(), inventory.Short(a.NodeID)))
	case w.Tracked == inventory.No && v.onForeignNode() && w.NodeReady == inventory.Unknown:
		d = unsure(fmt.Sprintf("%s on node %s, which may be another agent's", w.ServersSay(), inventory.Short(a.NodeID)))
	case w.Tracked == inventory.No:
		return remove(Forgotten, w.BothSay())
	case v.forced() && v.staleInClient():
		return remove(Forgotten, w.ServersSay()+", it has no directory, and --force overrules the client's state")
	case w.Tracked == inventory.Yes:
		d = keep(Tracked, w.BothSay())
	case v.forced():
		return remove(Forgotten, w.ServersSay()+", and --force stands in for the client's state")
	default:
		d = unsure(w.BothSay())
	}
	if allDead {
		return d.until(ended.Add(v.Grace))
	}
	return d
}

// onForeignNode reports whether the servers place the allocation on a node that is not known to have
// been this agent's. While that node is ready, this client's state says nothing about it.
func (v *allocView) onForeignNode() bool {
	w := v.Witnesses
	return w.Servers == inventory.Found && !v.Notes.OwnNode(v.snapshot.Agent, w.Allocation.NodeID) && !v.forced()
}

// NodeMatters reports whether the verdict on an allocation may rest on whether its node is ready.
func NodeMatters(a inventory.Allocation, agent inventory.Agent, notes inventory.Notes) bool {
	if a.Live() {
		return pendingSystemJob(a) && a.NodeID != agent.NodeID
	}
	return !notes.OwnNode(agent, a.NodeID)
}

// listMissing reports whether the node's list should have been there. An agent that has lost its
// node ID has none, and then the operator may vouch for the cluster.
func (v *allocView) listMissing() bool {
	vouchedFor := v.forced() && v.snapshot.Agent.NodeID == ""
	return v.snapshot.Listed == nil && !vouchedFor
}

// staleInClient reports whether the client's state has a key that seems to have outlived its
// allocation. A client that cannot restore an allocation never deletes that key.
func (v *allocView) staleInClient() bool {
	s := v.snapshot
	disagree := v.Witnesses.Servers == inventory.Gone && v.Witnesses.Tracked == inventory.Yes && !v.listed.Live()
	noDirectory := v.traces.Directory == "" && len(s.Agent.AllocDirs) > 0 && s.Answered(inventory.SourceHost)
	return disagree && noDirectory && s.Agent.Up() && v.now.Sub(s.Agent.Started) > v.Grace
}

func (v *allocView) live(a inventory.Allocation) Decision {
	d := keep(Live, "the servers say "+a.String())
	if here := v.snapshot.Agent.NodeID; here != "" && a.NodeID != here {
		d.Evidence += fmt.Sprintf(" on node %s, although this is node %s", inventory.Short(a.NodeID), inventory.Short(here))
	}
	d.Wanted = true
	return d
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
