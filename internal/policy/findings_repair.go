package policy

import (
	"cmp"
	"strings"

	"reaper/internal/inventory"
)

// The findings here are of live allocations whose networks have lost something.

func (v *allocView) networkLost(evidence string) []Finding {
	return v.brokenFinding(NetworkLost, evidence, v.first(func(it *Item) bool { return it.Kind == KindRepair }))
}

// brokenPath goes by local evidence alone: the client tracks the allocation, and a task runs.
func (v *allocView) brokenPath() []Finding {
	w := v.Witnesses
	if w.Tracked != inventory.Yes || w.Servers == inventory.Gone || w.Servers == inventory.Found && !w.Allocation.Live() {
		return nil
	}
	var gaps []string
	var first *Item
	for i := range v.Items {
		// With the servers' record, a lost interface is for brokenNetwork to find.
		if r, ok := v.Items[i].Subject.(Repair); ok && v.isBroken(r.Network) && v.servesTraffic(r.Network) && (!r.rewires() || w.Servers != inventory.Found) {
			gaps, first = append(gaps, "on network "+r.Name+", "+gapsOf(r.Path)), cmp.Or(first, &v.Items[i])
		}
	}
	if first == nil {
		return nil
	}
	return v.brokenFinding(PathBroken, strings.Join(gaps, "; "), first)
}

// brokenFinding advises a repair where one would work, and else what would. The repair may be nil.
func (v *allocView) brokenFinding(code Code, evidence string, repair *Item) []Finding {
	if repair == nil {
		return []Finding{v.finding(code, evidence, v.replace())}
	}
	advised := advice{next: v.sweep("--repair-networks")}
	switch r, _ := repair.Subject.(Repair); {
	case repair.settled && repair.cause.next != "":
		evidence, advised.next = evidence+"; it is not repaired, because "+repair.cause.why, repair.cause.next
	case repair.settled && repair.cause.onPurpose:
		return []Finding{v.finding(code, evidence+"; it is not repaired in place, because "+repair.Evidence, v.replace())}
	case len(r.withheld) > 0:
		evidence, advised.next = evidence+"; not all of it is repaired, because "+r.withheld[0].why, r.withheld[0].next
	case !repair.settled && !repair.cause.until.IsZero():
		evidence += "; its repair waits, because " + repair.cause.why
	}
	if r, _ := repair.Subject.(Repair); code == PathBroken && r.Path.Lacks(inventory.PartBridge, inventory.PartPorts, inventory.PartForward) {
		advised.caveat = "until it is repaired, a restart of the agent would fail the allocation"
	}
	return []Finding{v.finding(code, evidence, advised)}
}
