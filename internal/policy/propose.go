package policy

import (
	"slices"

	"reaper/internal/inventory"
)

// propose gives an item the decision that it starts from: the allocation's verdict, or a rule that
// singles the item out.
func (t *trial) propose(it *Item) {
	switch subject := it.Subject.(type) {
	case Container:
		t.proposeContainer(it, subject)
	case Network:
		it.Decision = t.proposeNetwork(subject)
	case Process, Rules, Helper:
		it.Decision = t.verdict
	case Secrets, Directory:
		it.Decision = t.proposeFiles()
	case Repair:
		it.Decision = t.proposeRepair()
	}
	if it.Acts() {
		it.Action = it.Kind.Action()
	}
	it.settled = it.settled || it.Wanted
}

func (t *trial) proposeContainer(it *Item, c Container) {
	strangers := map[inventory.Ownership]Reason{inventory.NotNomad: NotNomad, inventory.Mismatch: Mismatch, inventory.OtherAgent: OtherAgent}
	switch {
	case !c.candidate():
		it.Decision, it.settled = keep(strangers[c.Identity.Owner], c.Identity.Evidence), true
	case c.IsPause():
		it.Decision = t.proposePause(c)
	case t.provedStuck(c) && t.mayRunTwice(c):
		it.Decision, it.alone = remove(Stuck, t.stuckEvidence(c)), true
	default:
		it.Decision = t.proposeTask(c)
	}
}

func (t *trial) proposeTask(c Container) Decision {
	if t.verdict.Acts() {
		return t.verdict
	}
	if t.atRest() && t.Witnesses.Tracked == inventory.No {
		return remove(Untracked, "it is not running, the agent is stopped, and the client does not track its allocation")
	}
	if from, ok := t.stuckFrom(c, t.listed); ok && from.After(t.now) {
		return t.verdict.until(from)
	}
	return t.verdict
}

func (t *trial) proposePause(c Container) Decision {
	switch {
	case t.verdict.Acts() || !t.atRest() || !c.unwired():
		return t.verdict
	case c.State.Running():
		return remove(Unwired, "the agent is stopped, and this pause container has only loopback")
	}
	return remove(Unwired, "the agent is stopped, and so is this pause container")
}

// unwired reports whether it is a pause container that holds no network.
func (c Container) unwired() bool {
	return c.IsPause() && (!c.State.Running() || c.Namespace.Wired == inventory.No)
}

func (t *trial) proposeNetwork(n Network) Decision {
	switch {
	case t.verdict.Acts() || !t.atRest():
	case t.hasContainer(Container.unwired):
		return remove(Unwired, "the agent is stopped, and the pause container has lost this network")
	case n.Namespace.Exists == inventory.No:
		return remove(NoNamespace, "the agent is stopped, and "+n.NamespacePath+" is no longer a namespace")
	}
	return t.verdict
}

// proposeFiles needs more than the verdict: while the client tracks an allocation, users may read
// its logs, and Nomad deletes the directory itself.
func (t *trial) proposeFiles() Decision {
	w := t.Witnesses
	switch {
	case w.ClientOnly && w.Tracked == inventory.No:
		// Enough for a finding. A hold keeps it from being enough for a removal.
		return remove(Forgotten, "the node's list does not have it, and "+w.ClientSays())
	case w.Tracked == inventory.Yes && (w.ClientOnly || t.verdict.Acts()):
		return keep(Tracked, w.ClientSays())
	case w.Tracked == inventory.Unknown && (w.ClientOnly || t.verdict.Acts() && !t.forced()):
		return unsure(w.ClientSays())
	}
	return t.verdict
}

// atRest reports whether the prestart rules apply: the agent is stopped, every engine has
// answered, and nothing of the allocation runs but a pause container. ExecStartPre also runs on
// a plain restart, with every task alive.
func (t *trial) atRest() bool {
	agentStopped := t.Prestart && t.snapshot.Agent.Running == inventory.No
	allSeen := !t.snapshot.EngineSilent() && t.traces.Scanned
	if !agentStopped || !allSeen || t.hasContainer(Container.RunningTask) {
		return false
	}
	return !slices.ContainsFunc(t.traces.Processes, func(p inventory.Process) bool {
		return !t.hasContainer(func(c Container) bool { return c.IsPause() && c.owns(p) })
	})
}

// owns reports whether the process is in this container of ours. Where the host could not name the
// container, the mount namespace tells: a container keeps it even with the host's PID namespace.
func (c Container) owns(p inventory.Process) bool {
	sameMounts := c.MountNS != 0 && c.MountNS == p.MountNS
	return c.Identity.Owner == inventory.Ours && (sameMounts || p.Container == c.ID && c.State.Running())
}
