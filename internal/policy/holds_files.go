package policy

import (
	"slices"
	"strings"

	"reaper/internal/inventory"
)

// The holds in this file keep helpers, secrets and directories.

// stayingProcess finds a running task of a process driver that stays.
func (v *allocView) stayingProcess() *Item {
	return firstOf(v, func(it *Item, _ Process) bool { return it.RunningTask() && !it.Acts() })
}

// taskNeedsHelper also keeps a task that is only an empty cgroup, and with it that task's executor.
func (v *allocView) taskNeedsHelper(it *Item) *keepCause {
	if it.RunningTask() {
		return nil
	}
	if task := v.stayingTask(); task != nil {
		return follow(task)
	}
	if task := v.stayingProcess(); task != nil {
		o := follow(task)
		o.report, o.next = task.cause.report && it.Kind == KindHelper, task.cause.next
		return o
	}
	return nil
}

func (v *allocView) usersUnread(it *Item) *keepCause {
	var gap string
	switch {

	case v.snapshot.EngineSilent():
		gap = "an engine that did not answer may have a container that uses it"
	case it.Kind != KindHelper && v.traces.Contents.Real == inventory.Unknown:
		gap = "the directory could not be read"
	case !v.traces.TasksRead || !v.traces.UsersRead:
		return &keepCause{why: "the host's processes could not all be read", needs: v.needUsers()}
	default:
		return nil
	}
	return &keepCause{why: gap}
}

func (v *allocView) needUsers() Need {
	return Need{Evidence: Users, Alloc: v.ID, Binds: v.missingSwitch(KindSecrets) == ""}
}

func (v *allocView) serversUnasked(*Item) *keepCause {
	if v.Witnesses.ClientOnly {
		return &keepCause{why: "the servers were not asked"}
	}
	return nil
}

func (v *allocView) usedByOthers(it *Item) *keepCause {
	uses := map[Kind][]inventory.Use{
		KindHelper:    {inventory.UsesFIFO},
		KindSecrets:   {inventory.UsesSecrets, inventory.BearsID},
		KindDirectory: {inventory.UsesFiles, inventory.UsesSecrets, inventory.UsesFIFO, inventory.BearsID},
	}[it.Kind]
	for _, user := range v.traces.Users {
		if slices.Contains(uses, user.Use) && !v.goes(user) {
			return &keepCause{why: user.Who, report: true}
		}
	}
	return nil
}

// goes reports whether the user is one of the allocation's helpers, or ends with an item that is
// acted on. A helper that stays keeps the files by an earlier row.
func (v *allocView) goes(user inventory.User) bool {

	inContainer := firstOf(v, func(it *Item, c Container) bool { return c.ID == user.Container && it.Acts() }) != nil
	return v.isHelper(user.PID) || inContainer || v.inGoingTask(user.PID)
}

func (v *allocView) isHelper(pid int) bool {
	return slices.ContainsFunc(v.traces.Helpers, func(h inventory.Helper) bool { return h.PID == pid })
}

// stillOccupied counts a stopped container too: it binds the directory, and may be started again.
// One that only has the allocation's ID in its name is a stranger, and keeps just what it uses.
func (v *allocView) stillOccupied(it *Item) *keepCause {
	occupant := v.first(func(other *Item) bool {
		c, isContainer := other.Subject.(Container)
		return !other.Acts() && (isContainer && c.Identity.Owner != inventory.Mismatch || other.Kind == KindProcess || other.Kind == KindHelper)
	})
	if occupant == nil {
		return nil
	}
	o := follow(occupant)
	if v.DeletesDirectories() && !v.anythingRuns() && !v.traces.UsersRead { // The wait runs meanwhile.
		o.needs = v.needUsers()
	}
	o.report, o.next = occupant.cause.report || v.missingSwitch(it.Kind) != "", occupant.cause.next
	return o
}

func (v *allocView) foreignMount(*Item) *keepCause {
	var why string
	switch contents := v.traces.Contents; {
	case contents.Real == inventory.No:
		why = "it is a link or a mount point, and not a plain directory"
	case len(contents.ForeignMounts) > 0:
		why = "Nomad did not make the mounts at " + strings.Join(contents.ForeignMounts, ", ")
	default:
		return nil
	}
	return &keepCause{why: why, report: true, code: ForeignMountFound, next: "findmnt --list | grep " + string(v.ID)}
}

func (v *allocView) provesOwner(*Item) *keepCause {
	if !v.snapshot.Answered(inventory.SourceCNI) || v.snapshot.Failed(inventory.SourceFirewall) {
		return &keepCause{why: "the CNI cache or the firewall could not be read, and may show a network of the allocation"}
	}
	if v.traces.NamespaceFile == inventory.Unknown {
		return &keepCause{why: "/run/netns could not be read, and may show a namespace of the allocation"}
	}
	// Rules of another network never go, so they need no proof.
	wiring := v.first(func(it *Item) bool {
		rules, isRules := it.Subject.(FirewallRules)
		return !it.Acts() && (it.hasNamespace() || isRules && !rules.ofAnotherNetwork())
	})
	if wiring == nil {
		return nil
	}
	o := follow(wiring)
	o.report = true
	return o
}
