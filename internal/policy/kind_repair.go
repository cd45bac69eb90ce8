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

// Repair is a live allocation's network that its pause container has lost.
type Repair struct {
	inventory.Network
	Pause inventory.Container
}

func (r Repair) item(inventory.AllocID) Item {
	return Item{Key: "repair " + r.File, Kind: KindRepair, Name: r.Name, Since: r.Pause.Started}
}

// leftover is nothing: the lost network is a finding whatever becomes of its repair.
func (Repair) leftover(*allocView, Item) (Code, string, advice) { return "", "", advice{} }

// Describe implements Subject.
func (r Repair) Describe(now time.Time) Description {
	return Description{"lost network " + r.Name, strings.Join(r.Addresses, ", "), "Repair of network " + Network{r.Network}.attachment(), []Fact{
		{"Into", fmt.Sprintf("pause container %s, started %s ago", inventory.Short(r.Pause.ID), Age(r.Pause.Started, now))},
	}}
}

// AuditFacts implements Subject.
func (r Repair) AuditFacts() []Fact {
	return append(Network{r.Network}.AuditFacts(), Fact{"container_id", r.Pause.ID})
}

// JSONFields implements Subject.
func (r Repair) JSONFields() []JSONField { return Network{r.Network}.JSONFields() }

// repairBegun reports whether an earlier repair is unfinished. That stands in for the test for
// loopback only, because even a failed repair leaves an interface behind.
func (v *allocView) repairBegun() bool {
	return slices.ContainsFunc(v.networks, func(n inventory.Network) bool { return n.RepairBegun })
}

// repairSubjects lists the networks that a live allocation's pause container has lost, in the order
// in which Nomad attached them.
func (v *allocView) repairSubjects() []Subject {
	pause, found := v.pause()
	if v.Prestart || !v.listed.Live() || !found || !pause.State.Running() {
		return nil
	}
	var repairs []Repair
	for _, n := range v.networks {
		unfinished := v.repairBegun() && (n.RepairBegun || n.Namespace.Exists == inventory.No)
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

func (Repair) propose(v *allocView, _ *Item) Decision {
	w := v.Witnesses
	switch {
	case !WantedHere(w, v.snapshot.Agent.NodeID):
		return unsure("a repair needs both witnesses to want it here: " + w.BothSay())
	case !v.traces.Scanned:
		return unsure("the host's processes could not be read")
	}
	return Decision{Action: Reconnect, Reason: Disconnected, Evidence: w.ServersSay() + ", and its pause container has lost this network"}
}

// unrepairable keeps all the allocation's repairs if one network is in doubt, since a group with
// half of its networks would look healthy.
func (v *allocView) unrepairable(*Item) *keepCause {
	if why := v.repairObstacle(); why != "" {
		return &keepCause{why: why, onPurpose: true}
	}
	return nil
}

// repairObstacle says which condition of a safe repair is not met, or is empty.
func (v *allocView) repairObstacle() string {
	for _, it := range v.Items {
		if r, ok := it.Subject.(Repair); ok {
			if why := cmp.Or(v.entryObstacle(r), v.taskObstacle(r.Pause)); why != "" {
				return why
			}
		}
	}
	return ""
}

func (v *allocView) entryObstacle(r Repair) string {
	booted := v.snapshot.Booted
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
func (v *allocView) taskObstacle(pause inventory.Container) string {
	if v.snapshot.EngineSilent() {
		return "an engine that did not answer may have a task of it"
	}
	for _, c := range v.containers {
		outside := c.RunningTask() && c.Namespace.Inode != pause.Namespace.Inode
		if outside && (!c.Inspected || c.joinsGroupNetwork()) {
			return "task " + c.Identity.Task + " runs outside the pause container's namespace"
		}
	}
	for _, p := range v.traces.Processes {
		if !p.InNamespace && !v.hasContainer(func(c Container) bool { return c.owns(p) || c.ID == p.Container }) {
			return fmt.Sprintf("process %d (%s) runs outside the pause container's namespace", p.PID, p.Command)
		}
	}
	return ""
}

// joinsGroupNetwork is false for a task with a network mode of its own, such as host.
func (c Container) joinsGroupNetwork() bool {
	return strings.HasPrefix(c.NetworkMode, "container:") || strings.HasPrefix(c.NetworkMode, "ns:")
}

func (v *allocView) tooSoonToRepair(r Repair) *keepCause {
	agent, wait := v.snapshot.Agent, min(repairWait, v.Grace)
	if !agent.Up() {
		return &keepCause{why: "the agent is not known to be running, and checks networks itself as it starts"}
	}
	if due := latest(r.Pause.Started, agent.Started).Add(wait); v.now.Before(due) {
		return &keepCause{why: fmt.Sprintf("the pause container or the agent started less than %s ago", wait), until: due}
	}
	return nil
}

// RepairFate is what is to become of repairs that have just been made.
type RepairFate int

// The fates of a repair.
const (
	// RepairInDoubt leaves the repair unfinished, for the next pass to go on from.
	RepairInDoubt RepairFate = iota
	RepairWanted
	// RepairUnwanted must be taken back at once, or its port rules would shadow a replacement's.
	RepairUnwanted
	// RepairReplaced has given way to a network of Nomad's making.
	RepairReplaced
)

// AfterRepair judges an allocation's repairs by a look taken after them, and says why.
// complete reports that every source answered in that look.
func AfterRepair(a Allocation, nodeID string, complete bool) (RepairFate, string) {
	var cached, begun bool
	for _, it := range a.Items {
		if n, ok := it.Subject.(Network); ok && !n.HalfMade {
			cached, begun = true, begun || n.RepairBegun
		}
	}
	switch w := a.Witnesses; {
	case w.Servers == inventory.Gone || w.Servers == inventory.Found && !w.Allocation.Live():
		return RepairUnwanted, "the allocation was stopped meanwhile"
	case complete && !cached:
		return RepairUnwanted, "its network was torn down meanwhile"
	case complete && !begun: // An agent does that as it starts.
		return RepairReplaced, "Nomad has made its network afresh meanwhile"
	case WantedHere(w, nodeID):
		return RepairWanted, ""
	default:
		return RepairInDoubt, "the network is back, but it is not known whether the allocation is still wanted: " + w.BothSay()
	}
}
