package policy

import (
	"fmt"
	"maps"
	"slices"

	"reaper/internal/inventory"
)

// The findings here are of old allocations that reaper must keep, although they may take a newer one's traffic.

// unreplacedCopy finds a disconnected copy that still runs, and that no replacement is about to supersede.
func (t *trial) unreplacedCopy() []Finding {
	if !t.verdict.Wanted || !t.verdict.Until.IsZero() || !t.disconnectedCopy() || !t.runsTask() {
		return nil
	}
	why := "no replacement is on this node"
	if newer := t.replacements(); len(newer) > 0 {
		why = "the main tasks of its replacement " + inventory.Short(newer[0].ID) + " are not all running"
	}
	return []Finding{t.finding(DisconnectedCopy,
		"it still runs here, under the old node ID "+inventory.Short(t.Record.NodeID)+" and with no agent looking after it; it stays because "+why, t.lookInNomad())}
}

// strandedCopy finds an allocation that was pending when the client lost its state. The servers never
// call a system job's one unknown, so it cannot be superseded. Any other changes once they miss the old node.
func (t *trial) strandedCopy() []Finding {
	a := t.Witnesses.Allocation
	if a.Status != inventory.StatusPending || !t.wantedOnOldNode() || !t.longSince(a.Modified, t.StuckAfter) {
		return nil
	}
	what := "it still runs here"
	if port, newer, contested := t.contestedPort(t.portsInUse()); contested {
		what = fmt.Sprintf("it still has port %d of allocation %s", port, inventory.Short(newer))
	} else if !t.runsTask() {
		return nil
	}
	return []Finding{t.finding(DisconnectedCopy,
		what+", under the old node ID "+inventory.Short(a.NodeID)+" and with no agent looking after it; it stays because the servers call it pending", t.lookInNomad())}
}

// heldPort finds an allocation that the client has long failed to stop, while a newer one runs on its port.
func (t *trial) heldPort() []Finding {
	a := t.Witnesses.Allocation
	overdue := !t.verdict.Wanted && t.longSince(a.Modified, t.StuckAfter)
	if !overdue || t.Witnesses.Tracked != inventory.Yes || t.verdict.Acts() || !t.runsTask() {
		return nil
	}
	port, newer, contested := t.contestedPort(slices.Concat(a.Ports, t.portsInUse()))
	if !contested {
		return nil
	}
	return []Finding{t.finding(PortHeld,
		fmt.Sprintf("the servers have said %s for %s, but it still runs and has port %d of allocation %s; it stays because the client tracks it",
			a, t.ago(a.Modified), port, inventory.Short(newer)), t.lookInNomad())}
}

// contestedPort finds one of the ports that a live allocation here was given and runs on.
func (t *trial) contestedPort(ports []int) (port int, of inventory.AllocID, found bool) {
	for _, id := range slices.Sorted(maps.Keys(t.snapshot.Listed)) {
		other := t.snapshot.Listed[id]
		i := slices.IndexFunc(other.Ports, func(port int) bool { return slices.Contains(ports, port) })
		if i >= 0 && other.Live() && other.Status == inventory.StatusRunning {
			return other.Ports[i], id, true
		}
	}
	return 0, "", false
}
