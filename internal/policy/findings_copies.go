package policy

import (
	"fmt"
	"maps"
	"slices"

	"reaper/internal/inventory"
)

// The findings here are of old allocations that reaper must keep, although they may take a newer one's traffic.

// unreplacedCopy finds an allocation that the servers want under an old node ID of this host, and that no
// replacement is about to supersede. A pending one gets as long as a stuck task, since the servers may soon give it up.
func (v *allocView) unreplacedCopy() []Finding {
	a := v.Witnesses.Allocation
	stranded := a.Status == inventory.StatusUnknown || a.Status == inventory.StatusPending && v.longSince(a.Modified, v.StuckAfter)
	if !stranded || !v.awaitsNothing() || !v.wantedOnOldNode() || v.first(func(it *Item) bool { return it.Kind != KindRegistration }) == nil {
		return nil
	}
	what, why := "what it has left is still here", "no replacement is on this node"
	if port, newer, contested := v.contestedPort(); contested && a.Status == inventory.StatusPending {
		what = fmt.Sprintf("it still has port %d of allocation %s", port, inventory.Short(newer))
	} else if v.runsTask() {
		what = "it still runs here"
	}
	if newer := v.replacements(); a.Status == inventory.StatusPending {
		why = "the servers call it pending"
	} else if len(newer) > 0 {
		why = "the main tasks of its replacement " + inventory.Short(newer[0].ID) + " are not all running"
	}
	return []Finding{v.finding(DisconnectedCopy,
		what+", under the old node ID "+inventory.Short(a.NodeID)+" and with no agent looking after it; it stays because "+why, v.giveUpCopy())}
}

// awaitsNothing reports whether the allocation is kept as wanted, and time alone will not change that.
func (v *allocView) awaitsNothing() bool { return v.verdict.Wanted && v.verdict.Until.IsZero() }

// hasStarted is also true of an allocation that is pending again, as after a task failed to take its port.
func hasStarted(a inventory.Allocation) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(a.Tasks)), func(task inventory.Task) bool { return !task.Started.IsZero() })
}

func (v *allocView) runsMoreThanPoststop() bool {
	return v.runsTaskThat(func(task inventory.Task) bool { return !task.Poststop() })
}
