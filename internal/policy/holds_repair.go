package policy

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"reaper/internal/inventory"
)

// The holds in this file keep a repair from being made.

const (
	// repairWait gives Nomad the first go: it checks and rebuilds networks itself as it starts.
	repairWait = 10 * time.Second
	// RepairMemory is for how long the daemon's repairs of an allocation count against further ones.
	RepairMemory = 5 * time.Minute
	// promptRepairs is how many of those are made at once. The wait then doubles with each, from firstRepairGap.
	promptRepairs  = 5
	firstRepairGap = 2 * time.Second
)

// unrepairable keeps all the allocation's repairs if one network is in doubt, since a group with
// half of its networks would look healthy.
func (v *allocView) unrepairable(it *Item) *keepCause {
	for _, other := range v.Items {
		if r, ok := other.Subject.(Repair); ok {
			if why := v.repairObstacle(r); why != "" {
				return &keepCause{why: why, onPurpose: true}
			}
		}
	}
	// The plugin that makes an interface also turns forwarding on.
	r, _ := it.Subject.(Repair)
	if len(r.withheld) > 0 && (len(r.Parts) == 0 || r.rewires() && r.Path.Lacks(inventory.PartRouting)) {
		last := r.withheld[len(r.withheld)-1]
		return &keepCause{why: last.why, onPurpose: true, next: last.next}
	}
	return nil
}

// repairObstacle says which condition of a safe repair is not met, or is empty.
func (v *allocView) repairObstacle(r Repair) string {
	switch {
	case r.Damage != "":
		return obstacle(r.Network)
	case r.rewires():
		return cmp.Or(v.interfaceObstacle(r), leaseObstacle(r, r.MissingForRepair), v.taskObstacle(r.Pause))
	case r.Namespace.Wired != inventory.Yes || r.Path.Lacks(inventory.PartInterface):
		return "reaper puts back only an interface that went with a restart of the pause container"
	}
	pause, found := v.pause()
	if (found || !v.mountedByNomad(r.Network)) && (pause.Namespace.Wired != inventory.Yes || pause.Namespace.Inode != r.Namespace.Inode) {
		return "its pause container is not seen to be in the network's namespace"
	}
	return leaseObstacle(r, r.MissingPlugins)
}

// interfaceObstacle does not compare the entry's time with the pause container's start: an agent
// that is slow may write the entry after the restart that took its interface.
func (v *allocView) interfaceObstacle(r Repair) string {
	booted := v.snapshot.Booted
	switch {
	case !r.Pause.Inspected || r.Pause.Namespace.Inode == 0:
		return "its pause container could not be seen"
	case booted.IsZero() || !r.Created.After(booted):
		return "the network is from before the last boot"
	case !r.RepairBegun && r.Namespace.Exists != inventory.No:
		return "the network's own namespace may still exist"
	}
	return ""
}

func leaseObstacle(r Repair, missingPlugins []string) string {
	switch {
	case r.Leased != inventory.Yes:
		return "the allocation does not hold host-local leases for its addresses"
	case len(missingPlugins) > 0:
		return "the agent's cni_path lacks " + strings.Join(missingPlugins, ", ")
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

// unguarded keeps the whole repair, and not only its accept rules: a reload may have left FORWARD
// accepting everything, and the port rules alone would then open what the operator had closed.
func (v *allocView) unguarded(it *Item) *keepCause {
	r, _ := it.Subject.(Repair)
	chain, lost := v.lostGuard(r.Network)
	if !lost || v.forced() {
		return nil
	}
	return &keepCause{
		why:       fmt.Sprintf("your own rules in %s have gone too, and must all come back first, ahead of the CNI plugins' rules: %s", chain, strings.Join(v.Notes.Firewall.AdminRules[chain], ", ")),
		onPurpose: true, next: v.sweep("--repair-networks --force"),
	}
}

// lostGuard finds an admin chain of the network that has lost some of the operator's rules along with the
// network's own. It counts them, so that a reload may bring an edited rule.
func (v *allocView) lostGuard(n inventory.Network) (chain string, lost bool) {
	for _, chain := range n.Path.AdminChains {
		if len(v.snapshot.Firewall.AdminRules[chain]) < len(v.Notes.Firewall.AdminRules[chain]) && lostWithChain(n, chain) {
			return chain, true
		}
	}
	return "", false
}

func (v *allocView) tooSoonToRepair(r Repair) *keepCause {
	agent, wait := v.snapshot.Agent, min(repairWait, v.Grace)
	switch due := latest(r.Pause.Started, agent.Started).Add(wait); {
	case !r.rewires() && agent.Running == inventory.No:
	case !agent.Up():
		return &keepCause{why: "the agent is not known to be running, and checks networks itself as it starts"}
	case v.now.Before(due):
		return &keepCause{why: fmt.Sprintf("the pause container or the agent started less than %s ago", wait), until: due}
	}
	return nil
}

// keepsBreaking keeps the daemon from fighting a program that takes the rules away again.
func (v *allocView) keepsBreaking(*Item) *keepCause {
	made := v.Repaired[v.ID]
	if len(made) < promptRepairs {
		return nil
	}
	due := made[len(made)-1].Add(min(firstRepairGap<<min(len(made)-promptRepairs, 16), RepairMemory))
	if !v.now.Before(due) {
		return nil
	}
	return &keepCause{why: fmt.Sprintf("something keeps breaking it: it has been repaired %d times in %s", len(made), RepairMemory), until: due}
}

// portRivals lists the other allocations whose attachments have one of the network's ports, and that may be live.
func (v *allocView) portRivals(n inventory.Network) (rivals []inventory.AllocID) {
	if !n.Path.Lacks(inventory.PartPorts) {
		return nil
	}
	s := v.snapshot
	for _, other := range s.Networks {
		shares := func(port inventory.HostPort) bool { return slices.ContainsFunc(other.HostPorts, port.Overlaps) }
		if other.Alloc == n.Alloc || !slices.ContainsFunc(n.HostPorts, shares) {
			continue
		}
		w := s.Witnesses[other.Alloc]
		listed, isListed := s.Listed[other.Alloc]
		ended := isListed && !listed.Live() || w.Servers == inventory.Found && !w.Allocation.Live()
		abandoned := w.Tracked == inventory.No && s.Traces[other.Alloc].Directory != ""
		if !ended && !abandoned {
			rivals = append(rivals, other.Alloc)
		}
	}
	return rivals
}

// rivalsLeftOut lists the rivals for a repair's ports that a narrowed pass would not otherwise ask about.
func (v *allocView) rivalsLeftOut() (ids []inventory.AllocID) {
	for _, it := range v.Items {
		if r, ok := it.Subject.(Repair); ok && len(v.Only) > 0 {
			ids = append(ids, slices.DeleteFunc(v.portRivals(r.Network), func(id inventory.AllocID) bool { return slices.Contains(v.Only, id) })...)
		}
	}
	return ids
}
