package policy

import (
	"fmt"
	"slices"
	"strings"

	"reaper/internal/inventory"
)

// The holds in this file keep an allocation's wiring: its pause container, networks and rules.

func (it *Item) isPause() bool {
	c, ok := it.Subject.(Container)
	return ok && c.IsPause()
}

func (it *Item) isWiring() bool { return it.Kind != KindContainer || it.isPause() }

// hasNamespace reports whether the namespace file goes with the item.
func (it *Item) hasNamespace() bool { return it.Kind == KindNetwork || it.Kind == KindNamespace }

func (v *allocView) taskNeedsNetwork(it *Item) *keepCause {
	if task := v.stayingTask(); task != nil && it.isWiring() {
		return follow(task)
	}
	return nil
}

// namespaces lists the allocation's network namespaces, as its networks, its pause container and /run/netns show them.
func (v *allocView) namespaces() []inventory.Namespace {
	var all []inventory.Namespace
	if v.traces.BareNamespace.Exists == inventory.Yes {
		all = append(all, v.traces.BareNamespace)
	}
	for _, n := range v.networks {
		if n.Damage == "" { // A damaged entry names no namespace, and networkBlocked deals with it.
			all = append(all, n.Namespace)
		}
	}
	for _, c := range v.containers {
		if c.IsPause() && c.State.Running() {
			all = append(all, c.Namespace)
		}
	}
	return all
}

func (v *allocView) namespaceUnseen(it *Item) *keepCause {
	var gap string
	switch silent := v.snapshot.EngineSilent(); {
	case !it.isWiring():
		return nil
	case slices.ContainsFunc(v.namespaces(), func(ns inventory.Namespace) bool { return ns.Exists == inventory.Unknown }):
		gap = "its network namespace could not be found"
	case !v.traces.Scanned || it.Kind == KindRules && v.traces.NamespaceFile == inventory.Unknown:
		gap = "the host's processes and namespaces could not be read"
	case !v.traces.TasksRead && v.snapshot.Failed(inventory.SourceHost) && !v.atRest():
		gap = "the host's processes could not all be read"
	case silent && !v.tied():
		gap = "nothing ties it to this agent, and an engine that did not answer may have another agent's task in it"
	case v.pauseMayBeUnseen(it):
		gap = "an engine that did not answer may have its pause container"
	default:
		return nil
	}
	return &keepCause{why: gap}
}

// pauseMayBeUnseen is false for a whole network in a namespace that Nomad mounted itself, since
// such a group has no pause container.
func (v *allocView) pauseMayBeUnseen(it *Item) bool {
	n, isNetwork := it.Subject.(Network)
	return v.snapshot.Failed(inventory.SourceDocker) && !v.hasContainer(Container.IsPause) && (!isNetwork || !v.mountedByNomad(n.Network))
}

func (v *allocView) namespaceInUse(it *Item) *keepCause {
	if !it.isWiring() {
		return nil
	}
	isRules := it.Kind == KindRules
	for _, p := range v.traces.Processes {
		// A process that only bears the ID counts where the namespace that it is in may be unknown.
		mayUse := p.InNamespace || isRules || v.snapshot.EngineSilent()
		if mayUse && !v.endsWithTasks(p) {
			return &keepCause{why: fmt.Sprintf("process %d (%s) stays, and may be using its namespace", p.PID, p.Command), report: isRules}
		}
	}
	// A namespace that has lost its path, as at a restart of Docker or when Nomad makes the network afresh,
	// lives on with its address for as long as a process is in it. No scan can find that process.
	for _, task := range v.traces.Tasks {
		if len(task.Members) > 0 && !v.inGoingTask(task.Members[0].PID) {
			return &keepCause{why: "task " + task.Name + " stays, and may be using its namespace"}
		}
	}
	releasesNamespace := v.first(func(n *Item) bool { return n.Acts() && n.hasNamespace() }) != nil
	if isRules && v.traces.NamespaceFile == inventory.Yes && mayBeWired(v.traces.BareNamespace) && !releasesNamespace {
		return &keepCause{why: "its namespace is still there", report: true}
	}
	return nil
}

// endsWithTasks reports whether the process is the pause container's own, or belongs to a task that goes.
func (v *allocView) endsWithTasks(p inventory.Process) bool {
	inContainer := firstOf(v, func(it *Item, c Container) bool { return c.owns(p) && (c.IsPause() || it.Acts()) })
	return inContainer != nil || v.inGoingTask(p.PID)
}

// inGoingTask reports whether the process is a member or the executor of a task that is to be stopped.
func (v *allocView) inGoingTask(pid int) bool {
	return firstOf(v, func(it *Item, task Process) bool {
		isMember := slices.ContainsFunc(task.Members, func(m inventory.Member) bool { return m.PID == pid })
		return it.Acts() && pid != 0 && (isMember || task.Executor.PID == pid)
	}) != nil
}

func (v *allocView) maybeForeign(it *Item) *keepCause {
	// Another client goes on with its allocations while the servers call them lost, or have forgotten them.
	mayBeNeighbours := v.traces.MaybeNeighbours && v.Witnesses.Tracked != inventory.Yes && v.verdict.Reason != Finished &&
		(v.Witnesses.Servers != inventory.Found || v.onForeignNode())
	known := v.tied() || v.noted() || v.Witnesses.Servers == inventory.Found && !mayBeNeighbours || v.forced()
	unclaimed := keepCause{
		why: "the allocation has no task or directory here, and is unknown to these servers", onPurpose: true, next: v.sweep("--force"), lift: "--force",
	}
	if mayBeNeighbours {
		unclaimed.why = "the allocation has no task or directory here, and another Nomad client on this host may have it"
	}
	rules, isRules := it.Subject.(FirewallRules)
	switch {
	case isRules && rules.ofAnotherNetwork():
		return &keepCause{why: "they name no network of this agent's", onPurpose: true, report: true}
	case isRules && !known && !v.Ours && !v.collides(rules):
		unclaimed.report = true
		return &unclaimed
	case known:
	case it.Kind == KindNamespace || it.Kind == KindProcess || it.isWiring() && !isRules && mayBeNeighbours && !v.shadowsLivePort():
		return &unclaimed
	case it.isWiring() && !v.shadowsLivePort() && slices.ContainsFunc(v.namespaces(), mayBeWired):
		unclaimed.why = "it is still wired up, has no task or directory here, and is unknown to these servers"
		return &unclaimed
	}
	return nil
}

// collides reports whether the rules are for an address or a port that a live allocation here has
// now. They then serve nobody else, and take that allocation's traffic.
func (v *allocView) collides(rules FirewallRules) bool {
	return slices.ContainsFunc(rules.Ports, func(port int) bool { return v.livePorts[port] }) ||
		slices.ContainsFunc(rules.Addresses, func(address string) bool { return v.liveAddresses[address] })
}

// shadowsLivePort reports whether --repair-networks must take the network away, because it swallows
// the traffic of a live allocation here. Earlier rows have kept it if any task or process uses it.
func (v *allocView) shadowsLivePort() bool {
	shadows := func(ports []int, anyAddress bool) bool {
		return anyAddress && slices.ContainsFunc(ports, func(port int) bool { return v.livePorts[port] })
	}
	return v.RepairNetworks && slices.ContainsFunc(v.networks, func(n inventory.Network) bool {
		if !n.HalfMade {
			return shadows(n.Ports, n.AnyAddress)
		}
		// With no cache entry, only the firewall shows its ports.
		return slices.ContainsFunc(v.traces.Rules, func(rules inventory.RuleSet) bool {
			return rules.Network == n.Name && shadows(rules.Ports, rules.AnyAddress)
		})
	})
}

func mayBeWired(ns inventory.Namespace) bool {
	return ns.Exists != inventory.No && ns.Wired != inventory.No
}

// pauseStays counts a near miss too: whoever owns it, it holds the namespace.
func (v *allocView) pauseStays(*Item) *keepCause {
	pause := firstOf(v, func(it *Item, c Container) bool { return c.Identity.Role == inventory.RolePause && !it.Acts() })
	if pause == nil {
		return nil
	}
	return &keepCause{why: "its pause container stays: " + string(pause.Reason), onPurpose: true}
}

func (v *allocView) unreleasable(it *Item) *keepCause {
	if rules, _ := it.Subject.(FirewallRules); len(rules.MissingPlugins) > 0 {
		return &keepCause{
			why: "the agent's cni_path lacks " + strings.Join(rules.MissingPlugins, ", "), report: true, code: UnreleasableRules, next: "reaper doctor",
		}
	}
	return nil
}

func (v *allocView) cacheUnread(it *Item) *keepCause {
	if !it.alone && !v.snapshot.Answered(inventory.SourceCNI) {
		return &keepCause{why: "the CNI cache could not be read"}
	}
	return nil
}

func (v *allocView) networkBlocked(it *Item) *keepCause {
	i := slices.IndexFunc(v.networks, func(n inventory.Network) bool { return obstacle(n) != "" })
	if i < 0 || it.alone {
		return nil
	}
	return &keepCause{why: obstacle(v.networks[i]), held: Held{ByBlockedNetwork: true}}
}

// obstacle says why the network cannot be released, or is empty.
func obstacle(n inventory.Network) string {
	switch {
	case n.Damage != "":
		return fmt.Sprintf("the CNI cache entry %s is damaged (%s)", n.File, n.Damage)
	case len(n.MissingPlugins) > 0:
		return fmt.Sprintf("network %s needs CNI plugins that are not in the agent's cni_path: %s", n.Name, strings.Join(n.MissingPlugins, ", "))
	}
	return ""
}

func (v *allocView) networkStays(it *Item) *keepCause {
	inTheMaking := func(n *Item, _ Network) bool { return !n.cause.until.IsZero() }
	staysWired := func(n *Item, network Network) bool { return !n.Acts() && mayBeWired(network.Namespace) }
	switch {
	case it.alone:
	case firstOf(v, inTheMaking) != nil:
		return &keepCause{why: "its network is within the grace"}
	case v.traces.Directory == "" && firstOf(v, staysWired) != nil:
		return &keepCause{why: "its network stays for now, and only the tasks show that it is this agent's"}
	}
	return nil
}
