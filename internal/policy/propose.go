package policy

import (
	"slices"

	"reaper/internal/inventory"
)

// propose gives an item the decision that it starts from: the allocation's verdict, or a rule that
// singles the item out.
func (v *allocView) propose(it *Item) {
	switch subject := it.Subject.(type) {
	case Container:
		v.proposeContainer(it, subject)
	case Network:
		it.Decision = v.proposeNetwork(subject)
	case Process, FirewallRules, Helper:
		it.Decision = v.verdict
	case Secrets, Directory:
		it.Decision = v.proposeFiles()
	case Repair:
		it.Decision = v.proposeRepair()
	}
	if it.Acts() {
		it.Action = it.Kind.Action()
	}
	it.settled = it.settled || it.Wanted
}

func (v *allocView) proposeContainer(it *Item, c Container) {
	strangers := map[inventory.Ownership]Reason{inventory.NotNomad: NotNomad, inventory.Mismatch: Mismatch, inventory.OtherAgent: OtherAgent}
	switch {
	case !c.candidate():
		it.Decision, it.settled = keep(strangers[c.Identity.Owner], c.Identity.Evidence), true
	case c.IsPause():
		it.Decision = v.proposePause(c)
	case v.provedStuck(c) && v.mayRunTwice(c):
		it.Decision, it.alone = remove(Stuck, v.stuckEvidence(c)), true
	default:
		it.Decision = v.proposeTask(c)
	}
}

func (v *allocView) proposeTask(c Container) Decision {
	if v.verdict.Acts() {
		return v.verdict
	}
	if v.atRest() && v.Witnesses.Tracked == inventory.No {
		return remove(Untracked, "it is not running, the agent is stopped, and the client does not track its allocation")
	}
	if from, ok := v.stuckFrom(c, v.listed); ok && from.After(v.now) {
		return v.verdict.until(from)
	}
	return v.verdict
}

func (v *allocView) proposePause(c Container) Decision {
	switch {
	case v.verdict.Acts() || !v.atRest() || !c.unwired():
		return v.verdict
	case c.State.Running():
		return remove(Unwired, "the agent is stopped, and this pause container has only loopback")
	}
	return remove(Unwired, "the agent is stopped, and so is this pause container")
}

// unwired reports whether it is a pause container that holds no network.
func (c Container) unwired() bool {
	return c.IsPause() && (!c.State.Running() || c.Namespace.Wired == inventory.No)
}

func (v *allocView) proposeNetwork(n Network) Decision {
	switch {
	case v.verdict.Acts() || !v.atRest():
	case v.hasContainer(Container.unwired):
		return remove(Unwired, "the agent is stopped, and the pause container has lost this network")
	case n.Namespace.Exists == inventory.No:
		return remove(NoNamespace, "the agent is stopped, and "+n.NamespacePath+" is no longer a namespace")
	}
	return v.verdict
}

// proposeFiles needs more than the verdict: while the client tracks an allocation, users may read
// its logs, and Nomad deletes the directory itself.
func (v *allocView) proposeFiles() Decision {
	w := v.Witnesses
	switch {
	case w.ClientOnly && w.Tracked == inventory.No:
		// Enough for a finding. A hold keeps it from being enough for a removal.
		return remove(Forgotten, "the node's list does not have it, and "+w.ClientSays())
	case w.Tracked == inventory.Yes && (w.ClientOnly || v.verdict.Acts()):
		return keep(Tracked, w.ClientSays())
	case w.Tracked == inventory.Unknown && (w.ClientOnly || v.verdict.Acts() && !v.forced()):
		return unsure(w.ClientSays())
	}
	return v.verdict
}

// atRest reports whether the prestart rules apply: the agent is stopped, every engine has
// answered, and nothing of the allocation runs but a pause container. ExecStartPre also runs on
// a plain restart, with every task alive.
func (v *allocView) atRest() bool {
	agentStopped := v.Prestart && v.snapshot.Agent.Running == inventory.No
	allSeen := !v.snapshot.EngineSilent() && v.traces.Scanned
	if !agentStopped || !allSeen || v.hasContainer(Container.RunningTask) {
		return false
	}
	return !slices.ContainsFunc(v.traces.Processes, func(p inventory.Process) bool {
		return !v.hasContainer(func(c Container) bool { return c.IsPause() && c.owns(p) })
	})
}

// owns reports whether the process is in this container of ours. Where the host could not name the
// container, the mount namespace tells: a container keeps it even with the host's PID namespace.
func (c Container) owns(p inventory.Process) bool {
	sameMounts := c.MountNS != 0 && c.MountNS == p.MountNS
	return c.Identity.Owner == inventory.Ours && (sameMounts || p.Container == c.ID && c.State.Running())
}
