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
func (t *trial) stayingProcess() *Item {
	return firstOf(t, func(it *Item, _ Process) bool { return it.RunningTask() && !it.Acts() })
}

// taskNeedsHelper also keeps a task that is only an empty cgroup, and with it that task's executor.
func (t *trial) taskNeedsHelper(it *Item) *objection {
	if it.RunningTask() {
		return nil
	}
	if task := t.stayingTask(); task != nil {
		return follow(task)
	}
	if task := t.stayingProcess(); task != nil {
		o := follow(task)
		o.report, o.next = task.objection.report && it.Kind == KindHelper, task.objection.next
		return o
	}
	return nil
}

func (t *trial) usersUnread(it *Item) *objection {
	var gap string
	switch {
	case t.Witnesses.ClientOnly:
		gap = "the servers were not asked"
	case t.snapshot.EngineSilent():
		gap = "an engine that did not answer may have a container that uses it"
	case it.Kind != KindHelper && t.traces.Contents.Real == inventory.Unknown:
		gap = "the directory could not be read"
	case t.outstanding != nil:
		t.outstanding.Users[t.ID] = true
		t.outstanding.Binds = t.outstanding.Binds || it.Kind != KindHelper
		return nil
	case !t.traces.TasksRead || !t.traces.UsersRead:
		gap = "the host's processes could not all be read"
	default:
		return nil
	}
	return &objection{why: gap}
}

func (t *trial) usedByOthers(it *Item) *objection {
	uses := map[Kind][]inventory.Use{
		KindHelper:    {inventory.UsesFIFO},
		KindSecrets:   {inventory.UsesSecrets, inventory.BearsID},
		KindDirectory: {inventory.UsesFiles, inventory.UsesSecrets, inventory.UsesFIFO, inventory.BearsID},
	}[it.Kind]
	for _, user := range t.traces.Users {
		if slices.Contains(uses, user.Use) && !t.goes(user) {
			return &objection{why: user.Who, report: true}
		}
	}
	return nil
}

// goes reports whether the user is one of the allocation's helpers, or ends with an item that is
// acted on. A helper that stays keeps the files by an earlier row.
func (t *trial) goes(user inventory.User) bool {
	isHelper := slices.ContainsFunc(t.traces.Helpers, func(h inventory.Helper) bool { return h.PID == user.PID })
	inContainer := firstOf(t, func(it *Item, c Container) bool { return c.ID == user.Container && it.Acts() }) != nil
	return isHelper || inContainer || t.inGoingTask(user.PID)
}

// migrating keeps what a migration is filling, or what may be the only copy of a sticky disk.
func (t *trial) migrating(*Item) *objection {
	for _, next := range t.successors[t.ID] {
		if next.KeepsDisk || next.Status == inventory.StatusPending {
			return &objection{why: "allocation " + inventory.Short(next.ID) + " replaces it, and may need its data", onPurpose: true}
		}
	}
	if i := slices.IndexFunc(t.unlinkedDisks, t.mayBeReplacedBy); i >= 0 {
		return &objection{why: "allocation " + inventory.Short(t.unlinkedDisks[i].ID) + " has a sticky disk, and may be its replacement", onPurpose: true}
	}
	return nil
}

// mayBeReplacedBy goes by names. A replacement that had to wait for a node, as after a loss of
// state, names no previous allocation. Without the servers' record, only the tasks' names are left,
// and the job if an earlier pass heard it from the servers.
func (t *trial) mayBeReplacedBy(next inventory.Allocation) bool {
	if old := t.Record; old.ID != "" {
		return sameName(old, next)
	}
	if noted := t.Jobs[t.ID]; noted.FromServers && noted.ID != next.Job.ID {
		return false
	}
	tasks := t.traces.Contents.Tasks
	return len(tasks) > 0 && !slices.ContainsFunc(tasks, func(name string) bool {
		_, has := next.Tasks[name]
		return !has
	})
}

// stillOccupied counts a stopped container too: it binds the directory, and may be started again.
func (t *trial) stillOccupied(it *Item) *objection {
	occupant := t.first(func(other *Item) bool {
		return !other.Acts() && (other.Kind == KindContainer || other.Kind == KindProcess || other.Kind == KindHelper)
	})
	if occupant == nil {
		return nil
	}
	o := follow(occupant)
	o.report, o.next = occupant.objection.report || t.missingSwitch(it.Kind) != "", occupant.objection.next
	return o
}

func (t *trial) foreignMount(*Item) *objection {
	var why string
	switch contents := t.traces.Contents; {
	case contents.Real == inventory.No:
		why = "it is a link or a mount point, and not a plain directory"
	case len(contents.ForeignMounts) > 0:
		why = "Nomad did not make the mounts at " + strings.Join(contents.ForeignMounts, ", ")
	default:
		return nil
	}
	return &objection{why: why, report: true, code: ForeignMountFound, next: "findmnt --list | grep " + string(t.ID)}
}

func (t *trial) retained(it *Item) *objection {
	if it.Kind == KindSecrets && t.RemoveSecrets || t.retentionOver() {
		return nil
	}
	wait, since := *t.RemoveDirsAfter, t.idleSince()
	o := &objection{why: fmt.Sprintf("nothing has run there for %s, and directories are kept for %s", t.ago(since), wait), until: since.Add(wait), onPurpose: true}
	if it.Kind == KindSecrets {
		o.report, o.next = true, t.sweep("--remove-secrets")
	}
	return o
}

// retentionOver reports whether --remove-dirs-after is set and has passed. A wait of 0 needs no stamp.
func (t *trial) retentionOver() bool {
	wait := t.RemoveDirsAfter
	return wait != nil && (*wait == 0 || !t.anythingRuns() && t.now.Sub(t.idleSince()) >= *wait)
}

// idleSince is the stamp of the directory, or now if it has none that can be true.
func (t *trial) idleSince() time.Time {
	if stamp := t.IdleSince[t.ID]; PlausibleStamp(stamp, t.traces.Contents, t.now) && !t.anythingRuns() {
		return stamp
	}
	return t.now
}

// PlausibleStamp reports whether a directory can have been found idle at that moment. One from the
// future, or from before the directory was made, was written under a wrong clock.
func PlausibleStamp(stamp time.Time, contents inventory.Contents, now time.Time) bool {
	return !stamp.IsZero() && !stamp.After(now) && !stamp.Before(contents.Created)
}

func (t *trial) anythingRuns() bool {
	runs := func(task inventory.ProcessTask) bool { return len(task.Members) > 0 }
	return t.hasContainer(func(c Container) bool { return c.State.Running() }) ||
		len(t.traces.Helpers) > 0 || slices.ContainsFunc(t.traces.Tasks, runs)
}

// idle says whether the wait of --remove-dirs-after is running.
func (t *trial) idle() inventory.Fact {
	allSeen := t.traces.TasksRead && !t.snapshot.EngineSilent()
	switch {
	case t.traces.Directory == "":
		return inventory.Unknown
	case t.anythingRuns() || t.verdict.Wanted || t.Witnesses.Tracked == inventory.Yes || t.migrating(nil) != nil:
		return inventory.No
	case allSeen && t.proposeFiles().Acts():
		return inventory.Yes
	}
	return inventory.Unknown
}

func (t *trial) provesOwner(*Item) *objection {
	if !t.snapshot.Answered(inventory.SourceCNI) || t.snapshot.Failed(inventory.SourceFirewall) {
		return &objection{why: "the CNI cache or the firewall could not be read, and may show a network of the allocation"}
	}
	// Rules of a network that is not this agent's never go, so they need no proof.
	wiring := t.first(func(it *Item) bool {
		rules, isRules := it.Subject.(Rules)
		return !it.Acts() && (it.Kind == KindNetwork || isRules && rules.AgentsNetwork)
	})
	if wiring == nil {
		return nil
	}
	o := follow(wiring)
	o.report = true
	return o
}
