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

func (t *trial) taskNeedsNetwork(it *Item) *objection {
	if task := t.stayingTask(); task != nil && it.isWiring() {
		return follow(task)
	}
	return nil
}

// namespaces lists the allocation's network namespaces, as its networks and pause container show them.
func (t *trial) namespaces() []inventory.Namespace {
	var all []inventory.Namespace
	for _, n := range t.networks {
		if n.Damage == "" { // A damaged entry names no namespace, and networkBlocked deals with it.
			all = append(all, n.Namespace)
		}
	}
	for _, c := range t.containers {
		if c.IsPause() && c.State.Running() {
			all = append(all, c.Namespace)
		}
	}
	return all
}

func (t *trial) namespaceUnseen(it *Item) *objection {
	var gap string
	switch silent := t.snapshot.EngineSilent(); {
	case !it.isWiring():
		return nil
	case slices.ContainsFunc(t.namespaces(), func(ns inventory.Namespace) bool { return ns.Exists == inventory.Unknown }):
		gap = "its network namespace could not be found"
	case !t.traces.Scanned || it.Kind == KindRules && t.traces.NamespaceFile == inventory.Unknown:
		gap = "the host's processes and namespaces could not be read"
	case t.namespaceNameless() && !t.traces.TasksRead && t.snapshot.Failed(inventory.SourceHost) && !t.atRest():
		gap = "the host's processes could not all be read"
	case silent && !t.tied():
		gap = "nothing ties it to this agent, and an engine that did not answer may have another agent's task in it"
	case t.pauseMayBeUnseen(it):
		gap = "an engine that did not answer may have its pause container"
	default:
		return nil
	}
	return &objection{why: gap}
}

// pauseMayBeUnseen is false for a whole network in a namespace that Nomad mounted itself, since
// such a group has no pause container.
func (t *trial) pauseMayBeUnseen(it *Item) bool {
	n, isNetwork := it.Subject.(Network)
	mountedByNomad := isNetwork && !n.HalfMade && strings.HasSuffix(n.NamespacePath, "/"+string(t.ID))
	return t.snapshot.Failed(inventory.SourceDocker) && !t.hasContainer(Container.IsPause) && !mountedByNomad
}

func (t *trial) namespaceInUse(it *Item) *objection {
	if !it.isWiring() {
		return nil
	}
	isRules := it.Kind == KindRules
	for _, p := range t.traces.Processes {
		// A process that only bears the ID counts where the namespace that it is in may be unknown.
		mayUse := p.InNamespace || isRules || t.snapshot.EngineSilent()
		if mayUse && !t.endsWithTasks(p) {
			return &objection{why: fmt.Sprintf("process %d (%s) stays, and may be using its namespace", p.PID, p.Command), report: isRules}
		}
	}
	for _, task := range t.traces.Tasks {
		if len(task.Members) > 0 && t.namespaceNameless() && !t.inGoingTask(task.Members[0].PID) {
			return &objection{why: "task " + task.Name + " stays, and may be using its namespace"}
		}
	}
	releasesNamespace := firstOf(t, func(n *Item, _ Network) bool { return n.Acts() }) != nil
	if isRules && t.traces.NamespaceFile == inventory.Yes && !releasesNamespace {
		return &objection{why: "its namespace is still there", report: true}
	}
	return nil
}

// namespaceNameless reports whether a network's namespace has lost its path, as at a restart of
// Docker. It lives on with its address for as long as a process is in it, and no scan can find that process.
func (t *trial) namespaceNameless() bool {
	return slices.ContainsFunc(t.networks, func(n inventory.Network) bool { return n.Namespace.Exists == inventory.No })
}

// endsWithTasks reports whether the process is the pause container's own, or belongs to a task that goes.
func (t *trial) endsWithTasks(p inventory.Process) bool {
	inContainer := firstOf(t, func(it *Item, c Container) bool { return c.owns(p) && (c.IsPause() || it.Acts()) })
	return inContainer != nil || t.inGoingTask(p.PID)
}

// inGoingTask reports whether the process is a member or the executor of a task that is to be stopped.
func (t *trial) inGoingTask(pid int) bool {
	return firstOf(t, func(it *Item, task Process) bool {
		isMember := slices.ContainsFunc(task.Members, func(m inventory.Member) bool { return m.PID == pid })
		return it.Acts() && pid != 0 && (isMember || task.Executor.PID == pid)
	}) != nil
}

func (t *trial) maybeForeign(it *Item) *objection {
	known := t.tied() || t.Witnesses.Servers == inventory.Found || t.forced()
	rules, isRules := it.Subject.(Rules)
	switch {
	case isRules && !rules.AgentsNetwork:
		return &objection{why: "they name no network of this agent's", onPurpose: true, report: true}
	case isRules && !known && !t.Ours && !t.collides(rules):
		return &objection{
			why: "the allocation has no task or directory here, and is unknown to these servers", onPurpose: true, report: true, next: t.sweep("--force"),
		}
	case it.isWiring() && !known && !t.shadowsLivePort() && slices.ContainsFunc(t.namespaces(), mayBeWired):
		return &objection{why: "it is still wired up, has no task or directory here, and is unknown to these servers", onPurpose: true}
	}
	return nil
}

// collides reports whether the rules are for an address or a port that a live allocation here has
// now. They then serve nobody else, and take that allocation's traffic.
func (t *trial) collides(rules Rules) bool {
	return slices.ContainsFunc(rules.Ports, func(port int) bool { return t.livePorts[port] }) ||
		slices.ContainsFunc(rules.Addresses, func(address string) bool { return t.liveAddresses[address] })
}

// shadowsLivePort reports whether --repair-networks must take the network away, because it swallows
// the traffic of a live allocation here. Earlier rows have kept it if any task or process uses it.
func (t *trial) shadowsLivePort() bool {
	shadows := func(ports []int, anyAddress bool) bool {
		return anyAddress && slices.ContainsFunc(ports, func(port int) bool { return t.livePorts[port] })
	}
	return t.RepairNetworks && slices.ContainsFunc(t.networks, func(n inventory.Network) bool {
		if !n.HalfMade {
			return shadows(n.Ports, n.AnyAddress)
		}
		// With no cache entry, only the firewall shows its ports.
		return slices.ContainsFunc(t.traces.Rules, func(rules inventory.RuleSet) bool {
			return rules.Network == n.Name && shadows(rules.Ports, rules.AnyAddress)
		})
	})
}

func mayBeWired(ns inventory.Namespace) bool {
	return ns.Exists != inventory.No && ns.Wired != inventory.No
}

// pauseStays counts a near miss too: whoever owns it, it holds the namespace.
func (t *trial) pauseStays(*Item) *objection {
	pause := firstOf(t, func(it *Item, c Container) bool { return c.Identity.Role == inventory.RolePause && !it.Acts() })
	if pause == nil {
		return nil
	}
	return &objection{why: "its pause container stays: " + string(pause.Reason), onPurpose: true}
}

func (t *trial) unreleasable(it *Item) *objection {
	switch rules, _ := it.Subject.(Rules); {
	case rules.NativeTable != "":
		return &objection{
			why: "they are in the nftables table " + rules.NativeTable, report: true, code: UnreleasableRules, next: "nft list ruleset | grep " + string(t.ID),
		}
	case len(rules.MissingPlugins) > 0:
		return &objection{
			why: "the agent's cni_path lacks " + strings.Join(rules.MissingPlugins, ", "), report: true, code: UnreleasableRules, next: "reaper doctor",
		}
	}
	return nil
}

func (t *trial) cacheUnread(it *Item) *objection {
	if !it.alone && !t.snapshot.Answered(inventory.SourceCNI) {
		return &objection{why: "the CNI cache could not be read"}
	}
	return nil
}

func (t *trial) networkBlocked(it *Item) *objection {
	i := slices.IndexFunc(t.networks, func(n inventory.Network) bool { return obstacle(n) != "" })
	if i < 0 || it.alone {
		return nil
	}
	t.held.ByBlockedNetwork, t.blocked = true, true
	return &objection{why: obstacle(t.networks[i])}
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

func (t *trial) networkStays(it *Item) *objection {
	inTheMaking := func(n *Item, _ Network) bool { return !n.objection.until.IsZero() }
	staysWired := func(n *Item, network Network) bool { return !n.Acts() && mayBeWired(network.Namespace) }
	switch {
	case it.alone:
	case firstOf(t, inTheMaking) != nil:
		return &objection{why: "its network is within the grace"}
	case t.traces.Directory == "" && firstOf(t, staysWired) != nil:
		return &objection{why: "its network stays for now, and only the tasks show that it is this agent's"}
	}
	return nil
}
