package policy

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"reaper/internal/inventory"
)

// heldPort finds an allocation that is not wanted here, and has long been in the way of one that is,
// whatever keeps it there.
func (v *allocView) heldPort() []Finding {
	port, newer, contested := v.contestedPort()
	tracked := v.Witnesses.Tracked == inventory.Yes && !v.verdict.Acts()
	if !contested || v.verdict.Wanted && !v.wantedOnOldNode() || !v.asked() || !v.hasLongWanted(v.snapshot.Listed[newer], port) {
		return nil
	}
	// A successor waits while the client stops its predecessor.
	if tracked && (!hasStarted(v.snapshot.Listed[newer]) || v.Record.ID != "" && !v.longSince(v.Record.Modified, v.StuckAfter)) {
		return nil
	}
	var keys, lifts []string
	var why string
	for _, it := range v.Items {
		if !it.RunningTask() && it.Kind != KindNetwork && it.Kind != KindRules {
			continue
		}
		keys = append(keys, it.Key)
		if it.cause.lift != "" && !slices.Contains(lifts, it.cause.lift) {
			lifts = append(lifts, it.cause.lift)
		}
		if evidence, _, _ := strings.Cut(it.Evidence, "; otherwise "); why == "" && !it.Acts() {
			why = fmt.Sprintf("; it stays as %s: %s", it.Reason, evidence)
		}
	}
	advised := advice{next: v.sweep(strings.Join(lifts, " "))}
	switch {
	case v.verdict.Wanted:
		advised = v.giveUpCopy()
	case tracked && v.Witnesses.Servers == inventory.Gone:
		advised = v.askWhyNotStopped()
	case tracked:
		advised = advice{
			next: v.nomad("alloc stop -detach -no-shutdown-delay", string(v.ID)), needs: "alloc-lifecycle",
			caveat: "if it stays even without its shutdown_delay, its events in nomad alloc status say what the client waits for",
		}
	}
	f := v.finding(PortHeld, fmt.Sprintf("it has port %d of allocation %s of job %s%s", port, inventory.Short(newer), v.snapshot.Listed[newer].Job.Name, why), advised)
	f.EndsWith = keys
	return []Finding{f}
}

// hasLongWanted counts from the first of the job's allocations here with that port, since each may soon fail for want of it.
func (h *hostView) hasLongWanted(a inventory.Allocation, port int) bool {
	for _, other := range h.snapshot.Listed {
		tried := other.ID == a.ID || other.Job == a.Job && other.Status == inventory.StatusFailed && slices.Contains(other.Ports, port)
		if tried && h.longSince(cmp.Or(other.Created, other.Modified), h.StuckAfter) {
			return true
		}
	}
	return false
}

// contestedPort finds a port of the host that this allocation has, and that a wanted one here needs.
func (v *allocView) contestedPort() (port int, of inventory.AllocID, found bool) {
	if v.listed.Live() {
		return 0, "", false
	}
	var held []int
	for _, n := range v.networks {
		if n.MayHaveRules() {
			held = append(held, n.Ports...)
		}
	}
	for _, rules := range v.traces.Rules {
		held = append(held, rules.Ports...)
	}
	// In a group's own network, a task listens on ports that are not the host's.
	if !v.Record.Attached && len(v.networks) == 0 {
		held = append(held, v.listeningPorts()...)
		if v.runsMoreThanPoststop() {
			held = append(held, v.Note.Ports...)
		}
	}
	if len(held) == 0 {
		return 0, "", false
	}
	for _, id := range slices.Sorted(maps.Keys(v.snapshot.Listed)) {
		other := v.snapshot.Listed[id]
		awaitsRetry := other.Desired == inventory.DesiredRun && other.Status == inventory.StatusFailed
		i := slices.IndexFunc(other.Ports, func(port int) bool { return slices.Contains(held, port) })
		if i >= 0 && id != v.ID && (other.Live() || awaitsRetry) {
			return other.Ports[i], id, true
		}
	}
	return 0, "", false
}
