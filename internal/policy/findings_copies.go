package policy

import (
	"fmt"
	"maps"
	"slices"

	"reaper/internal/inventory"
)

// The findings here are of old allocations that reaper must keep, although they may take a newer one's traffic.

// unreplacedCopy finds a disconnected copy that still runs, and that no replacement is about to supersede.
func (v *allocView) unreplacedCopy() []Finding {
	if !v.awaitsNothing() || v.Record.Status != inventory.StatusUnknown || !v.disconnectedCopy() || !v.runsTask() {
		return nil
	}
	why := "no replacement is on this node"
	if newer := v.replacements(); len(newer) > 0 {
		why = "the main tasks of its replacement " + inventory.Short(newer[0].ID) + " are not all running"
	}
	return []Finding{v.finding(DisconnectedCopy,
		"it still runs here, under the old node ID "+inventory.Short(v.Record.NodeID)+" and with no agent looking after it; it stays because "+why, v.giveUpCopy())}
}

// awaitsNothing reports whether the allocation is kept as wanted, and time alone will not change that.
func (v *allocView) awaitsNothing() bool { return v.verdict.Wanted && v.verdict.Until.IsZero() }

// strandedCopy finds an allocation that was pending when the client lost its state, and that no
// replacement is about to supersede.
func (v *allocView) strandedCopy() []Finding {
	a := v.Witnesses.Allocation
	if a.Status != inventory.StatusPending || !v.awaitsNothing() || !v.wantedOnOldNode() || !v.longSince(a.Modified, v.StuckAfter) {
		return nil
	}
	what := "it still runs here"
	if port, newer, contested := v.contestedPort(); contested {
		what = fmt.Sprintf("it still has port %d of allocation %s", port, inventory.Short(newer))
	} else if !v.runsTask() {
		return nil
	}
	return []Finding{v.finding(DisconnectedCopy,
		what+", under the old node ID "+inventory.Short(a.NodeID)+" and with no agent looking after it; it stays because the servers call it pending", v.giveUpCopy())}
}

// hasStarted is also true of an allocation that is pending again, as after a task failed to take its port.
func hasStarted(a inventory.Allocation) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(a.Tasks)), func(task inventory.Task) bool { return !task.Started.IsZero() })
}

func (v *allocView) runsMoreThanPoststop() bool {
	tasks := v.Witnesses.Allocation.Tasks
	return v.hasContainer(func(c Container) bool { return c.RunningTask() && !tasks[c.Identity.Task].Poststop() }) ||
		slices.ContainsFunc(v.traces.Tasks, func(p inventory.ProcessTask) bool { return len(p.Members) > 0 && !tasks[p.Name].Poststop() })
}
