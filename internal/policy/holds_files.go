package policy

import (
	"fmt"
	"slices"
	"strings"
	"time"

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
	case v.Witnesses.ClientOnly:
		gap = "the servers were not asked"
	case v.snapshot.EngineSilent():
		gap = "an engine that did not answer may have a container that uses it"
	case it.Kind != KindHelper && v.traces.Contents.Real == inventory.Unknown:
		gap = "the directory could not be read"
	case !v.traces.TasksRead || !v.traces.UsersRead:
		filesMayGo := v.missingSwitch(KindSecrets) == ""
		return &keepCause{why: "the host's processes could not all be read", needs: Need{Evidence: Users, Alloc: v.ID, Binds: filesMayGo}}
	default:
		return nil
	}
	return &keepCause{why: gap}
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
	isHelper := slices.ContainsFunc(v.traces.Helpers, func(h inventory.Helper) bool { return h.PID == user.PID })
	inContainer := firstOf(v, func(it *Item, c Container) bool { return c.ID == user.Container && it.Acts() }) != nil
	return isHelper || inContainer || v.inGoingTask(user.PID)
}

// migrating keeps what a migration is filling, or what may be the only copy of a sticky disk.
func (v *allocView) migrating(*Item) *keepCause {
	for _, next := range v.successors[v.ID] {
		if next.KeepsDisk || next.Status == inventory.StatusPending {
			return &keepCause{why: "allocation " + inventory.Short(next.ID) + " replaces it, and may need its data", onPurpose: true}
		}
	}
	if i := slices.IndexFunc(v.unlinkedDisks, v.mayBeReplacedBy); i >= 0 {
		return &keepCause{why: "allocation " + inventory.Short(v.unlinkedDisks[i].ID) + " has a sticky disk, and may be its replacement", onPurpose: true}
	}
	return nil
}

// mayBeReplacedBy goes by names. A replacement that had to wait for a node, as after a loss of
// state, names no previous allocation. Without the servers' record, only the tasks' names are left,
// and the job if an earlier pass heard it from the servers.
func (v *allocView) mayBeReplacedBy(next inventory.Allocation) bool {
	if old := v.Record; old.ID != "" {
		return sameName(old, next)
	}
	if noted := v.Jobs[v.ID]; noted.FromServers && noted.ID != next.Job.ID {
		return false
	}
	tasks := v.traces.Contents.Tasks
	return len(tasks) > 0 && !slices.ContainsFunc(tasks, func(name string) bool {
		_, has := next.Tasks[name]
		return !has
	})
}

// stillOccupied counts a stopped container too: it binds the directory, and may be started again.
func (v *allocView) stillOccupied(it *Item) *keepCause {
	occupant := v.first(func(other *Item) bool {
		return !other.Acts() && (other.Kind == KindContainer || other.Kind == KindProcess || other.Kind == KindHelper)
	})
	if occupant == nil {
		return nil
	}
	o := follow(occupant)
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

func (v *allocView) retained(it *Item) *keepCause {
	if it.Kind == KindSecrets && v.RemoveSecrets || v.retentionOver() {
		return nil
	}
	wait, since := *v.RemoveDirsAfter, v.idleSince()
	o := &keepCause{why: fmt.Sprintf("nothing has run there for %s, and directories are kept for %s", v.ago(since), wait), until: since.Add(wait), onPurpose: true}
	if it.Kind == KindSecrets {
		o.report, o.next = true, v.sweep("--remove-secrets")
	}
	return o
}

// retentionOver reports whether --remove-dirs-after is set and has passed. A wait of 0 needs no stamp.
func (v *allocView) retentionOver() bool {
	wait := v.RemoveDirsAfter
	return wait != nil && (*wait == 0 || !v.anythingRuns() && v.now.Sub(v.idleSince()) >= *wait)
}

// idleSince is the stamp of the directory, or now if it has none that can be true.
func (v *allocView) idleSince() time.Time {
	if stamp := v.IdleSince[v.ID]; PlausibleStamp(stamp, v.traces.Contents, v.now) && !v.anythingRuns() {
		return stamp
	}
	return v.now
}

// PlausibleStamp reports whether a directory can have been found idle at that moment. One from the
// future, or from before the directory was made, was written under a wrong clock.
func PlausibleStamp(stamp time.Time, contents inventory.Contents, now time.Time) bool {
	return !stamp.IsZero() && !stamp.After(now) && !stamp.Before(contents.Created)
}

func (v *allocView) anythingRuns() bool {
	runs := func(task inventory.ProcessTask) bool { return len(task.Members) > 0 }
	return v.hasContainer(func(c Container) bool { return c.State.Running() }) ||
		len(v.traces.Helpers) > 0 || slices.ContainsFunc(v.traces.Tasks, runs)
}

// idle says whether the wait of --remove-dirs-after is running.
func (v *allocView) idle() inventory.Fact {
	allSeen := v.traces.TasksRead && !v.snapshot.EngineSilent()
	switch {
	case v.traces.Directory == "":
		return inventory.Unknown
	case v.anythingRuns() || v.verdict.Wanted || v.Witnesses.Tracked == inventory.Yes || v.migrating(nil) != nil:
		return inventory.No
	case allSeen && v.proposeFiles().Acts():
		return inventory.Yes
	}
	return inventory.Unknown
}

func (v *allocView) provesOwner(*Item) *keepCause {
	if !v.snapshot.Answered(inventory.SourceCNI) || v.snapshot.Failed(inventory.SourceFirewall) {
		return &keepCause{why: "the CNI cache or the firewall could not be read, and may show a network of the allocation"}
	}
	// Rules of a network that is not this agent's never go, so they need no proof.
	wiring := v.first(func(it *Item) bool {
		rules, isRules := it.Subject.(FirewallRules)
		return !it.Acts() && (it.Kind == KindNetwork || isRules && rules.AgentsNetwork)
	})
	if wiring == nil {
		return nil
	}
	o := follow(wiring)
	o.report = true
	return o
}
