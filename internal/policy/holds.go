package policy

import (
	"slices"
	"time"
)

// Hold describes one row of the table of holds to people.
type Hold struct {
	Reason Reason
	// Kinds are the kinds of item that it can keep. Nil means every kind.
	Kinds []Kind
	// When says what it keeps, and Place why it stands where it does.
	When, Place string
}

// hold is one row of the table.
type hold struct {
	Hold
	reach reach
	check func(*trial, *Item) *objection
}

// reach says which items a hold is asked about.
type reach int

const (
	// actions are the items that are still to be acted on.
	actions reach = iota
	// unasked adds those of an allocation that the servers were not asked about. Keeping them for
	// this reason spares the servers the question.
	unasked
	// doubts are all items but those that are plainly live or not this agent's. A hold with this
	// reach needs no witness, and has the last word.
	doubts
	// remainder are the items still to be acted on, after their stops have been taken off the
	// brake's budget. Such a hold only puts work off, so the plan shows what will happen after it.
	remainder
)

// objection is a hold's reason to keep an item.
type objection struct {
	why string
	// until is when it ends by itself, if it does.
	until time.Time
	// onPurpose marks what a setting keeps, or what is not proved to be ours. Neither is an orphan.
	onPurpose bool
	// report says that the item is left for the operator to deal with, and so is a finding.
	report bool
	// next is that finding's command, if a better one than "reaper explain" is known.
	next string
	// code replaces the finding that the item's kind would have.
	code Code
}

// Holds describes the table, in order.
func Holds() []Hold {
	var all []Hold
	for _, row := range holds() {
		all = append(all, row.Hold)
	}
	return all
}

// holds is the table. A row sees the decisions of all the rows above it, so whatever others depend
// on must be settled first: tasks, then networks, then helpers, then files.
func holds() []hold {
	var (
		containers = []Kind{KindContainer}
		tasks      = []Kind{KindContainer, KindProcess}
		wiring     = []Kind{KindContainer, KindNetwork, KindRules}
		attached   = []Kind{KindNetwork, KindRules}
		running    = []Kind{KindContainer, KindProcess, KindNetwork, KindRules, KindHelper}
		helpers    = []Kind{KindHelper}
		files      = []Kind{KindSecrets, KindDirectory}
		directory  = []Kind{KindDirectory}
		repairs    = []Kind{KindRepair}
	)
	const free = "It needs no witness, so what it keeps costs Nomad nothing."
	const followsTasks = "It comes after every hold on a single task, because a task that stays needs its network."
	return []hold{
		{Hold{KeepLabel, []Kind{KindContainer, KindRepair}, "The container, or for a repair any container of the allocation, has the label `reaper.keep=true`.", free}, doubts, (*trial).keptByLabel},
		{Hold{KeepPattern, nil, "A `--keep` pattern matches.", free}, doubts, (*trial).keptByPattern},
		{Hold{Unverified, nil, "`--keep` is set, and a source that could name the job did not answer.", free}, doubts, (*trial).jobUnnamed},
		{Hold{Unverified, containers, "The engine did not describe the container.", free}, doubts, (*trial).undescribed},
		{Hold{Unrepairable, repairs, "A condition of a safe repair is not met.", free}, doubts, (*trial).unrepairable},
		{Hold{Young, nil, "It was made less than `--grace` ago. A repair waits 10 s for the pause container and the agent.", free}, doubts, (*trial).young},
		{Hold{KeepExited, containers, "A task container that is not stuck stopped less than `--keep-exited` ago.", free}, doubts, (*trial).exitedLately},

		{Hold{SwitchedOff, []Kind{KindProcess, KindRepair}, "`--stop-processes` or `--repair-networks` is not set.", "A task that nothing will stop must not use up the brake."}, actions, (*trial).switchedOff},
		{Hold{InUse, []Kind{KindProcess}, "The task's processes include reaper, the agent, an engine or another allocation's work.", "The same."}, actions, (*trial).shelters},
		{Hold{CSIMounted, containers, "A running CSI plugin has volumes mounted.", "The same."}, actions, (*trial).servesVolumes},
		{Hold{InUse, containers, "A container from outside the allocation has joined its namespaces.", "The same."}, actions, (*trial).joinedFromOutside},
		{Hold{Unverified, containers, "It runs, and a container that may have joined its namespaces could not be inspected.", "The same."}, actions, (*trial).linksUnread},
		{Hold{Unconfirmed, tasks, "The daemon has not yet seen the running task orphaned for the whole grace.", "The same."}, actions, (*trial).unconfirmed},
		{Hold{Brake, tasks, "The allocation's running tasks do not all fit in what is left of `--max-stops`.", "It comes before the next row, because a task that it keeps may depend on another."}, actions, (*trial).braked},
		{Hold{InUse, containers, "A task of the same allocation stays, and has joined this task's namespaces.", "It comes before the next row, because the task that it keeps needs its network."}, actions, (*trial).joinedBySibling},

		{Hold{TasksKept, wiring, "For a pause container, network or rules: a running task container stays, or a task may not be this agent's.", followsTasks}, unasked, (*trial).taskNeedsNetwork},
		{Hold{Unverified, wiring, "For the same: the namespace, the processes or the pause container could not be seen.", "The next two rows need that evidence."}, actions, (*trial).namespaceUnseen},
		{Hold{InUse, wiring, "For the same: a process that stays may be using the namespace.", followsTasks}, actions, (*trial).namespaceInUse},
		{Hold{MaybeForeign, wiring, "For the same: nothing ties it to this agent or its cluster.", "A known user is the better reason, so that comes first."}, actions, (*trial).maybeForeign},
		{Hold{PauseKept, attached, "The pause container stays.", "It follows every hold on the pause container."}, unasked, (*trial).pauseStays},
		{Hold{Unreleasable, []Kind{KindRules}, "The agent's CNI plugins cannot delete the rules.", "Only rules that would otherwise go are worth this finding."}, actions, (*trial).unreleasable},
		{Hold{Unverified, running, "The CNI cache could not be read.", "This and the next two rows keep the whole allocation, since its rules alone would swallow its replacement's traffic."}, actions, (*trial).cacheUnread},
		{Hold{NetworkBlocked, running, "A network of the allocation cannot be released.", "The same."}, actions, (*trial).networkBlocked},
		{Hold{NetworkKept, running, "A network of the allocation is young, or stays while only the tasks show whose it is.", "The same."}, actions, (*trial).networkStays},

		{Hold{TasksKept, []Kind{KindProcess, KindHelper}, "For a helper or an empty cgroup: a running task of the allocation stays.", "Every task's fate is known by now."}, unasked, (*trial).taskNeedsHelper},
		{Hold{Unverified, helpers, "The processes, or an engine's containers, could not all be read.", "The next row needs that evidence."}, actions, (*trial).usersUnread},
		{Hold{InUse, helpers, "A process that stays has one of the allocation's output FIFOs open.", "It leaves out the tasks that go."}, actions, (*trial).usedByOthers},

		{Hold{Migrating, directory, "A live allocation here replaces this one, and may be taking over its data.", "It comes first, so that no finding advises deleting that data."}, actions, (*trial).migrating},
		{Hold{TasksKept, files, "A container, task or helper of the allocation stays.", "Their fates are known by now."}, actions, (*trial).stillOccupied},
		{Hold{ForeignMount, directory, "It is a link or a mount point, or something that Nomad did not mount is mounted below it.", "It is a finding whether or not the switch is on."}, actions, (*trial).foreignMount},
		{Hold{SwitchedOff, files, "`--remove-secrets` or `--remove-dirs-after` is not set.", "It comes before the rows that cost a request or a look at every process."}, actions, (*trial).switchedOff},
		{Hold{Retained, files, "`--remove-dirs-after` has not passed since nothing was left running.", "The same."}, actions, (*trial).retained},
		{Hold{NetworkKept, directory, "A network or rules of the allocation stay.", "The directory is the last proof of whose they are."}, actions, (*trial).provesOwner},
		{Hold{Unverified, files, "The servers were not asked, or the processes, mounts or containers could not all be read.", "The next row needs that evidence."}, actions, (*trial).usersUnread},
		{Hold{InUse, files, "A process, mount or container that stays uses files there.", "It leaves out what goes."}, actions, (*trial).usedByOthers},

		{Hold{Busy, nil, "Another pass is still working on the allocation.", "This and the rows below keep everything at once, so nothing can be left half done."}, remainder, (*trial).busy},
		{Hold{RetryLater, nil, "The daemon's last attempts on the allocation failed, and the next is not yet due.", "The same."}, remainder, (*trial).backingOff},
		{Hold{Paused, nil, "reaper is paused.", "It comes last, so that the plan shows what would happen otherwise."}, remainder, (*trial).paused},
		{Hold{Unverified, nil, "It could not be read whether reaper is paused.", "The same."}, remainder, (*trial).pauseUnread},
	}
}

// apply asks one row about every item. The row sees the decisions as they were before it, and is
// asked again for as long as it keeps more, since one kept item may need the next.
func (t *trial) apply(row hold) {
	for again := true; again; {
		again = false
		var objections map[*Item]*objection
		for i := range t.Items {
			it := &t.Items[i]
			if !t.reaches(row, it) {
				continue
			}
			if o := row.check(t, it); o != nil {
				if objections == nil {
					objections = map[*Item]*objection{}
				}
				objections[it] = o
			}
		}
		for it, o := range objections {
			again = again || it.Acts()
			it.keepFor(row, *o)
		}
	}
}

func (h Hold) covers(kind Kind) bool { return h.Kinds == nil || slices.Contains(h.Kinds, kind) }

func (t *trial) reaches(row hold, it *Item) bool {
	if it.settled || !row.covers(it.Kind) {
		return false
	}
	return it.Acts() || row.reach == doubts || row.reach == unasked && !t.asked()
}

// keepFor turns the decision into a keep. Where that holds an action back, the evidence goes on
// showing the verdict.
func (it *Item) keepFor(row hold, o objection) {
	d := Decision{Action: Keep, Reason: row.Reason, Evidence: o.why, Until: o.until, Unsure: row.Reason == Unverified}
	d.Orphan = it.Orphan && !o.onPurpose
	if it.Acts() && row.reach != doubts && row.reach != unasked {
		d.Evidence += "; otherwise " + string(it.Reason) + ": " + it.Evidence
	}
	it.Decision, it.objection, it.settled = d, o, row.reach == doubts
}
