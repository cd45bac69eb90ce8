package policy

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"reaper/internal/inventory"
)

// Repair is what a live allocation's network has lost: its interface, or parts on the host's side.
type Repair struct {
	inventory.Mend
	// withheld are the gaps that the repair leaves as they are.
	withheld []withheldPart
}

// withheldPart says why a part is not put back, and what the operator can do about that.
type withheldPart struct{ why, next string }

// rewires reports that the pause container has lost the network, or was being given it back.
func (r Repair) rewires() bool { return r.Mends(inventory.PartInterface) }

func (r Repair) item(inventory.AllocID) Item {
	return Item{Key: "repair " + r.File, Kind: KindRepair, Name: r.Name, Since: r.Pause.Started}
}

// leftover is nothing: the lost network is a finding whatever becomes of its repair.
func (Repair) leftover(*allocView, Item) (Code, string, advice) { return "", "", advice{} }

// Describe implements Subject.
func (r Repair) Describe(now time.Time) Description {
	d := Description{"path to network " + r.Name, strings.Join(r.Addresses, ", "), "Repair of network " + Network{r.Network}.attachment(), nil}
	if r.rewires() {
		d.Label = "lost network " + r.Name
		d.Facts = []Fact{{"Into", fmt.Sprintf("pause container %s, started %s ago", inventory.Short(r.Pause.ID), Age(r.Pause.Started, now))}}
	}
	d.Facts = append(d.Facts, Fact{"Parts", cmp.Or(r.partNames(", "), "none")})
	return d
}

func (r Repair) partNames(separator string) string {
	names := make([]string, len(r.Parts))
	for i, part := range r.Parts {
		names[i] = string(part)
	}
	return strings.Join(names, separator)
}

// AuditFacts implements Subject.
func (r Repair) AuditFacts() []Fact {
	return append(Network{r.Network}.AuditFacts(), Fact{"container_id", r.Pause.ID}, Fact{"parts", r.partNames(",")})
}

// JSONFields implements Subject.
func (r Repair) JSONFields() []JSONField {
	return append(Network{r.Network}.JSONFields(), ListField("parts", r.Parts), ListField("may_drop", r.Path.MayDrop))
}

// repairBegun reports whether an earlier repair is unfinished. That stands in for the test for
// loopback only, because even a failed repair leaves an interface behind.
func (v *allocView) repairBegun() bool {
	return slices.ContainsFunc(v.networks, func(n inventory.Network) bool { return n.RepairBegun })
}

// isBroken reports whether a network has a gap. The rule of an allocation that is not live is no gap
// of this one's, even if it comes first: it is that one's to lose.
func (v *allocView) isBroken(n inventory.Network) bool {
	return slices.ContainsFunc(n.Path.Gaps, v.counts)
}

func (v *allocView) counts(gap inventory.Gap) bool {
	return gap.Owner == "" || gap.Owner != v.ID && v.snapshot.Listed[gap.Owner].Live()
}

// beforeAgent reports whether this is prestart, with the agent stopped. The client's word is then all
// that a repair goes by: the agent is about to fail each allocation of its own whose network is not whole.
func (v *allocView) beforeAgent() bool { return v.Prestart && v.snapshot.Agent.Running == inventory.No }

// repairSubjects lists what the allocation's networks have lost, in the order in which Nomad attached them.
func (v *allocView) repairSubjects() []Subject {
	pause, _ := v.pause()
	onClientsWord := (v.snapshot.Listed == nil || v.beforeAgent()) && v.Witnesses.Tracked != inventory.No
	var repairs []Repair
	for _, n := range v.networks {
		unfinished := v.repairBegun() && (n.RepairBegun || n.Namespace.Exists == inventory.No)
		lostInterface := pause.State.Running() && (pause.Namespace.Wired == inventory.No || unfinished)
		switch wanted := v.listed.Live() || onClientsWord && v.isBroken(n); {
		case !wanted || n.HalfMade:
		case lostInterface && v.Prestart: // Nomad makes it afresh once prestart has taken it away.
		// The processes are read after the firewall, so a task that runs shows that no teardown had begun.
		case lostInterface || v.isBroken(n) && (!v.traces.Scanned || v.servesTraffic(n)):
			repairs = append(repairs, v.planRepair(n, pause, lostInterface))
		}
	}
	slices.SortFunc(repairs, func(a, b Repair) int { return cmp.Compare(a.Interface, b.Interface) })
	var all []Subject
	for _, repair := range repairs {
		all = append(all, repair)
	}
	return all
}

// servesTraffic reports whether a task is seen to run, in a container or in the network's namespace.
func (v *allocView) servesTraffic(n inventory.Network) bool {
	pause, hasPause := v.pause()
	canTell := hasPause && pause.Inspected && pause.MountNS != 0 || !hasPause && v.mountedByNomad(n)
	return v.hasContainer(func(c Container) bool { return c.Inspected && c.isTask() && c.RunningTask() }) ||
		canTell && slices.ContainsFunc(v.traces.Processes, func(p inventory.Process) bool { return p.InNamespace && !pause.owns(p) })
}

// mountedByNomad reports whether the network is of a group that has no pause container.
func (v *allocView) mountedByNomad(n inventory.Network) bool {
	return !n.HalfMade && strings.HasSuffix(n.NamespacePath, "/"+string(v.ID))
}

// planRepair sorts a network's gaps into those to mend and those to leave.
func (v *allocView) planRepair(n inventory.Network, pause Container, lostInterface bool) Repair {
	r := Repair{Mend: inventory.Mend{Network: n, NativeMasquerade: v.Notes.Firewall.NativeMasquerade[n.Name]}}
	if lostInterface {
		r.Pause, r.Parts = pause.Container, []inventory.Part{inventory.PartInterface}
	}
	for _, chain := range n.Path.AdminChains {
		if len(v.snapshot.Firewall.AdminRules[chain]) > 0 {
			r.Guarded = append(r.Guarded, chain)
		}
	}
	// One --force opens one thing: where it stands in for the operator's rules, the jump keeps its place.
	_, unguarded := v.lostGuard(n)
	r.JumpFirst = v.forced() && !unguarded && n.Path.Lacks(inventory.PartReached)
	rivals := v.portRivals(n)
	for _, gap := range n.Path.Gaps {
		switch {
		case gap.Part == inventory.PartInterface || !v.counts(gap):
		case gap.Part == inventory.PartFirst:
			r.withheld = append(r.withheld, withheldPart{"only you can say which of the two is to have the port", "nft list ruleset | grep -i dnat"})
		case gap.Part == inventory.PartVisible:
			r.withheld = append(r.withheld, withheldPart{"the CNI plugins cannot work in that table until those rules are in one of their own", "nft list ruleset"})
		case gap.Part == inventory.PartRouting:
			sysctl, _, _ := strings.Cut(gap.What, " ")
			r.withheld = append(r.withheld, withheldPart{"reaper never turns forwarding on", command("sysctl -w", sysctl+"=1")})
		case gap.Part == inventory.PartReached && !r.JumpFirst:
			r.withheld = append(r.withheld, withheldPart{"only --force puts its rules ahead of that one", v.sweep("--repair-networks --force")})
		case gap.Part == inventory.PartPorts && len(rivals) > 0:
			r.withheld = append(r.withheld, withheldPart{
				"allocation " + inventory.Short(rivals[0]) + " has the same port, and may be live too", command("reaper explain", string(rivals[0])),
			})
		default:
			r.Parts = append(r.Parts, gap.Part)
		}
	}
	return r
}

// WantedHere reports whether both witnesses say that the allocation is meant to run on that node.
func WantedHere(w inventory.Witnesses, nodeID string) bool {
	a := w.Allocation
	return w.Servers == inventory.Found && a.Live() && a.Active() && a.NodeID == nodeID && w.Tracked == inventory.Yes
}

func (r Repair) propose(v *allocView, _ *Item) Decision {
	w, wanted := v.Witnesses, v.Witnesses.ServersSay()
	switch {
	case v.beforeAgent() && w.Tracked == inventory.Yes:
		wanted = w.ClientSays()
	case !WantedHere(w, v.snapshot.Agent.NodeID):
		return unsure("a repair needs both witnesses to want it here: " + w.BothSay())
	}
	switch {
	case !v.traces.Scanned:
		return unsure("the host's processes could not be read")
	case v.snapshot.Failed(inventory.SourceFirewall):
		return unsure("the firewall could not be read")
	}
	d := Decision{Action: Reconnect, Reason: LostPath, Evidence: wanted + ", but " + gapsOf(r.Path)}
	if r.rewires() {
		d.Reason, d.Evidence = Disconnected, wanted+", and its pause container has lost this network"
	}
	if len(r.Path.MayDrop) > 0 {
		d.Evidence += "; even after a repair, its packets may be dropped by " + strings.Join(r.Path.MayDrop, " and by ")
	}
	return d
}

// gapsOf says in words what a path lacks.
func gapsOf(path inventory.Path) string {
	var gaps []string
	for _, gap := range path.Gaps {
		gaps = append(gaps, gap.What)
	}
	return strings.Join(gaps, ", and ")
}
