package policy

import (
	"fmt"
	"slices"
	"strings"

	"reaper/internal/inventory"
)

// judgeNetworking decides about the pause container and the networks, which follow the tasks.
func (t *trial) judgeNetworking() {
	for i := range t.Containers {
		if c := &t.Containers[i]; c.isPause() {
			c.Decision = t.judgePause(*c)
		}
	}
	for i := range t.Networks {
		n := &t.Networks[i]
		if n.Decision = t.judgeNetwork(*n); n.Acts() {
			n.Action = Release
		}
	}
}

func (t *trial) judgePause(c Container) Decision {
	d := t.verdict()
	if !d.Acts() && t.atRest() {
		switch {
		case !c.State.Running():
			d = remove(Unwired, "the agent is stopped, and so is this pause container")
		case c.Namespace.Wired == inventory.No:
			d = remove(Unwired, "the agent is stopped, and this pause container has only loopback")
		}
	}
	if d.Reason == Live {
		return d
	}
	if hold, ok := t.plainHold(c, false); ok {
		return hold
	}
	return t.holdNetworking(d)
}

func (t *trial) judgeNetwork(n Network) Decision {
	d := t.verdict()
	if !d.Acts() && t.atRest() {
		switch {
		case t.first(func(c Container) bool { return c.Reason == Unwired }) != nil:
			d = remove(Unwired, "the agent is stopped, and the pause container has lost this network")
		case n.Namespace.Exists == inventory.No:
			d = remove(NoNamespace, "the agent is stopped, and "+n.NamespacePath+" is no longer a namespace")
		}
	}
	if d.Reason == Live {
		return d
	}
	if hold, ok := t.patternHold(""); ok {
		return hold
	}
	// It may be being made this moment, by this agent or another.
	if grown := n.Created.Add(t.rules.Grace); n.HalfMade && t.now.Before(grown) {
		return keep(Young, fmt.Sprintf("leased %s ago, within the %s grace", t.ago(n.Created), t.rules.Grace)).until(grown)
	}
	d = t.holdNetworking(d)
	// A near miss counts too: whoever owns it, it holds the namespace.
	pause := t.first(func(c Container) bool { return c.Identity.Role == inventory.RolePause && c.Action == Keep })
	if pause != nil && (d.Acts() || !t.asked()) {
		return keep(PauseKept, "its pause container stays: "+string(pause.Reason))
	}
	return d
}

// asked reports whether the witnesses were asked about the allocation at all.
func (t *trial) asked() bool {
	_, asked := t.snapshot.Witnesses[t.ID]
	return asked
}

// holdNetworking applies the holds that a pause container and its networks share.
func (t *trial) holdNetworking(d Decision) Decision {
	if task := t.first(Container.pinsNetwork); task != nil && (d.Acts() || !t.asked()) {
		hold := keep(TasksKept, "container "+task.Name+" stays: "+string(task.Reason))
		hold.Orphan = task.Orphan
		return hold
	}
	if !d.Acts() {
		return d
	}
	if gap := t.namespaceGap(); gap != "" {
		return d.held(Unverified, gap)
	}
	if p, ok := t.outsider(); ok {
		return d.held(InUse, fmt.Sprintf("process %d (%s) stays, and may be using its namespace", p.PID, p.Command))
	}
	if t.maybeForeign() {
		return keep(MaybeForeign, "it is still wired up, has no task or directory here, and is unknown to these servers")
	}
	return d
}

// pinsNetwork reports whether the task keeps its allocation's pause container and networks.
func (c Container) pinsNetwork() bool {
	switch c.Identity.Owner {
	case inventory.Ours:
		return c.RunningTask() && !c.Acts()
	case inventory.Presumed, inventory.OtherAgent:
		return c.Identity.Role == inventory.RoleTask
	}
	return false
}

// namespaces lists the allocation's network namespaces, as its networks and pause container show them.
func (t *trial) namespaces() []inventory.Namespace {
	var all []inventory.Namespace
	for _, n := range t.Networks {
		// A damaged entry names no namespace, and holdForNetwork deals with it.
		if n.Damage == "" {
			all = append(all, n.Namespace)
		}
	}
	for _, c := range t.Containers {
		if c.isPause() && c.State.Running() {
			all = append(all, c.Namespace)
		}
	}
	return all
}

// namespaceGap says what is missing to prove that nothing else uses the namespace.
func (t *trial) namespaceGap() string {
	switch {
	case slices.ContainsFunc(t.namespaces(), func(ns inventory.Namespace) bool { return ns.Exists == inventory.Unknown }):
		return "its network namespace could not be found"
	case !t.traces.Scanned:
		return "the host's processes could not be read"
	case t.snapshot.EngineSilent() && t.first(Container.isTask) == nil && t.traces.Directory == "":
		return "nothing ties it to this agent, and an engine that did not answer may have another agent's task in it"
	}
	return ""
}

// outsider finds a process that needs the network and will outlast the removals. A container's
// processes are told by its mount namespace, which they keep even with the host's PID namespace.
func (t *trial) outsider() (inventory.Process, bool) {
	for _, p := range t.traces.Processes {
		// While an engine is silent, a process that bears the ID may be a task of the unseen kind.
		if !p.InNamespace && !t.snapshot.EngineSilent() {
			continue
		}
		if t.first(func(c Container) bool { return c.owns(p) && (c.isPause() || c.Acts()) }) == nil {
			return p, true
		}
	}
	return inventory.Process{}, false
}

func (c Container) owns(p inventory.Process) bool {
	return c.Identity.Owner == inventory.Ours && c.MountNS != 0 && c.MountNS == p.MountNS
}

// maybeForeign reports whether nothing ties a working network to this agent or its cluster.
func (t *trial) maybeForeign() bool {
	return slices.ContainsFunc(t.namespaces(), mayBeWired) && t.first(Container.isTask) == nil && t.traces.Directory == "" &&
		t.Witnesses.Servers != inventory.Found && !t.forced()
}

func mayBeWired(ns inventory.Namespace) bool {
	return ns.Exists != inventory.No && ns.Wired != inventory.No
}

// atRest reports whether the prestart rules apply: the agent is stopped, every engine has
// answered, and nothing of the allocation runs but a pause container. ExecStartPre also runs on
// a plain restart, with every task alive.
func (t *trial) atRest() bool {
	if !t.rules.Prestart || t.snapshot.Agent.Running != inventory.No || t.snapshot.EngineSilent() || !t.traces.Scanned {
		return false
	}
	for _, p := range t.traces.Processes {
		if t.first(func(c Container) bool { return c.isPause() && c.owns(p) }) == nil {
			return false
		}
	}
	return t.first(Container.RunningTask) == nil
}

func (n Network) blocked() bool { return n.Damage != "" || len(n.MissingPlugins) > 0 }

func (n Network) obstacle() string {
	if n.Damage != "" {
		return fmt.Sprintf("the CNI cache entry %s is damaged (%s)", n.File, n.Damage)
	}
	return fmt.Sprintf("network %s needs CNI plugins that are not in the agent's cni_path: %s", n.Name, strings.Join(n.MissingPlugins, ", "))
}
