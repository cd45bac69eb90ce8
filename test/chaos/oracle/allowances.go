package oracle

import (
	"slices"
	"strings"

	"reaper/internal/testhost"
)

// This file has the conditions of every allowance, over facts that others have gathered.

// Allowance is something that looks like a violation, and that reaper's design permits.
type Allowance string

// The allowances for an act on a wanted allocation.
const (
	// DeadNetwork lets prestart take the pause container and the network of a wanted allocation,
	// if no task of it runs and its namespace is gone or has no address but loopback's.
	DeadNetwork Allowance = "dead network"
	// StuckContainer lets reaper remove a wanted allocation's container that exited longer ago
	// than --stuck-after, unless Nomad would then repeat a task that must run once.
	StuckContainer Allowance = "stuck container"
	// UndoneRepair lets reaper take back an interface that it has made since the host last settled,
	// once the server has stopped the allocation.
	UndoneRepair Allowance = "undone repair"
)

// The allowances for a wanted allocation that does not answer. Each demands a finding.
const (
	// SplitNetwork is for one whose pause container has only loopback, while a task of it runs in
	// another namespace. A repair would cut that task off.
	SplitNetwork Allowance = "split network"
	// SharedPort is for two on one port, of which one answers, and one has been stopped by the server.
	// The client has failed to stop that one, and to touch it is harm.
	SharedPort Allowance = "shared port"
	// NotStarted is for one that the client does not start until the server says that its predecessor
	// on an old node ID has ended.
	NotStarted Allowance = "not started"
	// BehindCopy is for one whose port is held by an old allocation that the server still waits for.
	BehindCopy Allowance = "behind a copy"
)

// The allowances for what an unwanted allocation leaves. Each demands a finding.
const (
	// OnlyCopy is for one that the server waits for to reconnect, if it has no running replacement.
	OnlyCopy Allowance = "only copy"
	// RegisteredCopy is for such a one with a running replacement, if a service's registration leads to it.
	RegisteredCopy Allowance = "registered copy"
	// Unstopped is for one that the client tracks, while it retries a failed kill or after it has failed to take running tasks on.
	Unstopped Allowance = "unstopped"
	// StickyDisk is for a directory, without secrets, that has data.
	StickyDisk Allowance = "sticky disk"
	// Directory is for any other without secrets, if --remove-dirs-after is off, or --keep is set and
	// the server has forgotten the job.
	Directory Allowance = "directory"
	// MaybeForeign is for things that name no agent, if the allocation has no task and no directory, and the server does not know it.
	MaybeForeign Allowance = "maybe foreign"
	// StaleRow is for a registered address that is dead, since reaper is not allowed to write to Nomad.
	StaleRow Allowance = "stale row"
)

// demands lists the codes of the findings, one of which must be up for the allowance to hold.
func (a Allowance) demands() []string {
	return map[Allowance][]string{
		SplitNetwork:   {"network-lost"},
		SharedPort:     {"port-held"},
		NotStarted:     {"replacement-waits"},
		BehindCopy:     {"port-held", "disconnected-copy"},
		OnlyCopy:       {"disconnected-copy"},
		RegisteredCopy: {"registered-copy"},
		Unstopped:      {"not-stopped", "container-missing", "stuck-task", "port-held"},
		StickyDisk:     {"sticky-disk"},
		Directory:      {"leftover-directory"},
		MaybeForeign:   {"leftover-firewall", "maybe-foreign"},
		StaleRow:       {"stale-registration", "registered-copy"},
	}[a]
}

// circumstances are the facts at the moment of an act on a wanted allocation.
type circumstances struct {
	signsOfLife
	// stuck is whether the container exited longer ago than --stuck-after.
	stuck bool
	// killed is whether the client has begun to stop the container's task for good.
	killed bool
	// repairOvertaken is whether reaper has lately made its interface, and the server has stopped the allocation.
	repairOvertaken bool
}

// allowance returns what permits an act on an allocation that the client wants, if anything does.
func (a act) allowance(now circumstances) (Allowance, bool) {
	switch {
	case a.step == stepRelease && a.role != Prestart && now.repairOvertaken:
		return UndoneRepair, true
	case a.step == stepRelease || a.container.name == testhost.PauseName(a.allocID):
		return DeadNetwork, a.role == Prestart && !now.running && !now.wired
	case a.container.name == "":
		return "", false
	}
	repeats := strings.HasPrefix(a.container.name, Poststop) || strings.HasPrefix(a.container.name, RunOnce) && !now.killed
	return StuckContainer, a.role != Prestart && now.stuck && !repeats
}

// remains are the facts about an unwanted allocation that still has things.
type remains struct {
	sorts []sort
	// kept is whether --keep names its task, and held whether the client has yet to collect it.
	kept, held bool
	// begun is whether reaper has taken something that tied its namespace file or its cgroup to this agent.
	begun bool
	// retried is whether the client is between two attempts to kill it, and refused whether it has failed to take it on.
	retried, refused bool
	// known is whether the server knows it, and awaited whether that waits for its node to reconnect.
	known, awaited       bool
	replaced, registered bool
	hasData, wired       bool
}

func (r remains) has(s sort) bool { return slices.Contains(r.sorts, s) }

func (r remains) only(sorts ...sort) bool {
	return !slices.ContainsFunc(r.sorts, func(s sort) bool { return !slices.Contains(sorts, s) })
}

// spokenFor reports whether the things are no leftovers: the operator has asked for them to be kept, or
// they are the files from which the client still serves the allocation's logs.
func (r remains) spokenFor() bool {
	return r.kept || r.held && r.has(aDirectory) && r.only(aDirectory, aSecret)
}

// allowance returns what permits the things to stay, or "".
func (r remains) allowance(rules Rules) Allowance {
	bareDirectory := r.only(aDirectory)
	switch {
	case r.awaited && !r.replaced:
		return OnlyCopy
	case r.awaited && r.registered && r.has(aTask):
		return RegisteredCopy
	case r.retried && !r.only(aDirectory, aSecret) || r.refused && r.has(aTask):
		return Unstopped
	case bareDirectory && r.hasData:
		return StickyDisk
	case bareDirectory && (!rules.RemovesDirectories || rules.Keep != "" && !r.known):
		return Directory
	case r.begun && r.only(aNamespaceFile, aCgroup):
	case !r.known && (r.only(aRule, aNamespaceFile, aCgroup) || r.wired && r.only(aPause, aNetworkRecord, aNamespaceFile, aRule, aCgroup)):
		return MaybeForeign
	}
	return ""
}

// silence holds the facts about a wanted allocation that does not answer on its port.
type silence struct {
	allocID        string
	split, waiting bool
	// unstopped is the one that the server has stopped, of this and another wanted allocation that answers there.
	unstopped string
	// copy is an allocation that the server waits for, and that has the port and a task or a rule.
	copy string
}

// allowance returns what permits the silence, or "", and the allocation that its finding must name.
func (s silence) allowance() (allowance Allowance, named string) {
	switch {
	case s.split:
		return SplitNetwork, s.allocID
	case s.waiting:
		return NotStarted, s.allocID
	case s.unstopped != "":
		return SharedPort, s.unstopped
	case s.copy != "":
		return BehindCopy, s.copy
	}
	return "", s.allocID
}
