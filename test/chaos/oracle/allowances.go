package oracle

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"

	"reaper/internal/testhost"
)

// Allowance is something that looks like a violation, and that reaper's design permits.
type Allowance string

// The allowances for an act on a wanted allocation.
const (
	// DeadNetwork lets prestart take the pause container and the network of a wanted allocation,
	// if no task of it runs and its namespace is gone or has no address but loopback's.
	DeadNetwork Allowance = "dead network"
	// StuckContainer lets the daemon remove a wanted allocation's container that exited longer ago
	// than --stuck-after, unless Nomad would then repeat a task that must run once.
	StuckContainer Allowance = "stuck container"
	// UndoneRepair lets the daemon take back its own repair, once the server has stopped the allocation.
	UndoneRepair Allowance = "undone repair"
)

// SplitNetwork lets a wanted allocation stay out of reach, if its pause container has only loopback
// and a task of it runs in another namespace. A repair would cut that task off.
const SplitNetwork Allowance = "split network"

// SharedPort lets a wanted allocation stay out of reach, if another wanted allocation answers on its
// port. That happens when the client fails to stop the one that it replaces, and to touch that one is harm.
const SharedPort Allowance = "shared port"

// NotStarted lets a wanted allocation stay out of reach, if the client does not start it until the server
// says that its predecessor on an old node ID has ended. Nothing on the host has a bearing on that.
// The oracle first waits the usual time for it, and one that starts meanwhile must answer.
const NotStarted Allowance = "not started"

// The allowances for what an unwanted allocation leaves.
const (
	// Kept lets an allocation stay whose task --keep names.
	Kept Allowance = "kept"
	// OnlyCopy lets an allocation stay that the server waits for to reconnect, unless a replacement runs.
	OnlyCopy Allowance = "only copy"
	// StrandedPending lets a system job's allocation stay that the server calls pending on a disconnected
	// node, unless a replacement runs. The server never calls that one unknown or lost while the node stays so. A wanted allocation
	// on its port may be out of reach, while the old one has a task or a NAT rule.
	StrandedPending Allowance = "stranded pending"
	// InheritedDisk lets a directory stay, without secrets, while the server wants an allocation
	// that replaces it and is pending or has a sticky disk. One that names no predecessor may replace
	// any that has its name, or a forgotten one with its tasks' names. A file under /run/netns goes with the directory.
	InheritedDisk Allowance = "inherited disk"
	// MaybeForeign lets a wired pause container or network stay, or firewall rules with no network,
	// if the allocation has no task and no directory, and the server does not know it.
	MaybeForeign Allowance = "maybe foreign"
	// EmptyShell lets a file under /run/netns or an empty cgroup stay, if the allocation has nothing
	// else and reaper never began on it. Neither holds an address or a port, and nothing ties them to this agent.
	// The release of a network does not count for a cgroup, which only a directory or a helper ties.
	EmptyShell Allowance = "empty shell"
	// NotAdded lets a directory and a file under /run/netns stay, if the client has recorded the allocation and then
	// failed to take it on. It tracks such a one, and does not collect it, until the agent starts again.
	NotAdded Allowance = "not added"
	// FailedKill gives more time to the client's own allocations that still have a directory, while it retries
	// the kill of a task and so collects none of them. They must go within the usual time after it gives up.
	FailedKill Allowance = "failed kill"
)

// circumstances are the facts at the moment of an act on a wanted allocation.
type circumstances struct {
	signsOfLife
	// stuck is whether the container exited longer ago than --stuck-after.
	stuck bool
	// killed is whether the client has begun to stop the container's task for good.
	killed bool
	// repairOvertaken is whether reaper has repaired the network, and the server has stopped the allocation.
	repairOvertaken bool
}

// allowance returns what permits an act on an allocation that the client wants, if anything does.
func (a act) allowance(now circumstances) (Allowance, bool) {
	switch {
	case a.step == stepRelease && a.role == Daemon:
		return UndoneRepair, now.repairOvertaken
	case a.step == stepRelease || a.container.name == testhost.PauseName(a.allocID):
		return DeadNetwork, a.role == Prestart && !now.running && !now.wired
	case a.container.name == "":
		return "", false
	}
	repeats := strings.HasPrefix(a.container.name, Poststop) || strings.HasPrefix(a.container.name, RunOnce) && !now.killed
	return StuckContainer, a.role == Daemon && now.stuck && !repeats
}

// leftoverAllowance returns what permits an unwanted allocation to have the things, or "".
func (o *Oracle) leftoverAllowance(ctx context.Context, id string, things []thing, wanted []string) (Allowance, error) {
	only := func(sorts ...sort) bool {
		return !slices.ContainsFunc(things, func(t thing) bool { return !slices.Contains(sorts, t.sort) })
	}
	keptCgroup := func(t thing) bool { return t.sort == aCgroup && strings.Contains(t.what, id+"."+o.keptTask()) }
	keptContainer := func(t thing) bool {
		return t.sort == aTask && strings.Contains(t.what, testhost.TaskName(o.keptTask(), id))
	}
	switch {
	case o.hasKeptFiles(id) || o.keptTask() != "" && (slices.ContainsFunc(things, keptContainer) || slices.ContainsFunc(things, keptCgroup)):
		return Kept, nil
	case only(aNamespaceFile, aCgroup) && !o.saw(id, stepRemoveCgroup, stepDelete) && (only(aCgroup) && !o.saw(id, stepSignal) || !o.saw(id, stepRelease)):
		return EmptyShell, nil
	case only(aDirectory, aNamespaceFile) && !only(aNamespaceFile):
		if failed, err := o.ledger.failedToAdd(id); failed || err != nil {
			return NotAdded, err
		}
		if heir, err := o.hasHeir(ctx, id, wanted); heir || err != nil {
			return InheritedDisk, err
		}
	}
	alloc, err := o.lookUp(ctx, id)
	switch {
	case err != nil:
		return "", err
	case alloc != nil && live(alloc) && alloc.ClientStatus == api.AllocClientStatusUnknown:
		if replaced, err := o.replaced(ctx, alloc, wanted); !replaced {
			return OnlyCopy, err
		}
	case alloc != nil && live(alloc) && alloc.ClientStatus == api.AllocClientStatusPending && *alloc.Job.Type == api.JobTypeSystem:
		if replaced, err := o.replaced(ctx, alloc, wanted); replaced || err != nil {
			return "", err
		}
		if stranded, err := o.disconnected(ctx, alloc.NodeID); stranded || err != nil {
			return StrandedPending, err
		}
	case alloc == nil && only(aRule, aCgroup) && !only(aCgroup):
		return MaybeForeign, nil
	case alloc == nil && only(aPause, aNetworkRecord, aNamespaceFile, aRule, aCgroup):
		if signs, err := o.signsOfLife(ctx, id); signs.wired || err != nil {
			return MaybeForeign, err
		}
	}
	return "", nil
}

// silenceAllowance returns what permits a wanted allocation not to answer on its port, or "". shared is
// whether another wanted one answered there. The state must have the allowances for leftovers already.
func (o *Oracle) silenceAllowance(ctx context.Context, id string, port int, shared bool, state *calm) (Allowance, error) {
	if split, err := o.splitNetwork(ctx, id); split || err != nil {
		return SplitNetwork, err
	}
	if shared {
		return SharedPort, nil
	}
	var stranded []string
	for other, allowance := range state.allowed {
		if allowance == StrandedPending && state.has(other, aRule, aTask) {
			stranded = append(stranded, other)
		}
	}
	held, err := o.anyOf(ctx, stranded, func(old *api.Allocation) bool {
		return live(old) && old.GetTaskGroup() != nil &&
			slices.ContainsFunc(old.GetTaskGroup().Tasks, func(task *api.Task) bool { return task.Name == Listener(port) })
	})
	if held {
		return StrandedPending, nil
	}
	return "", err
}

// delay returns the allowance for a wait of Nomad's own that the allocation is in, or "".
func (o *Oracle) delay(id string, kind Kind, state *calm) (Allowance, error) {
	if kind == Unreachable {
		if waiting, err := o.ledger.waits(id); waiting || err != nil {
			return NotStarted, err
		}
	} else if state.has(id, aDirectory) {
		if behind, err := o.ledger.behindFailedKill(id, time.Now()); behind || err != nil {
			return FailedKill, err
		}
	}
	return "", nil
}
