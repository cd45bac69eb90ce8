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
	// When says what it keeps, and Place why it stands where it does. Place is empty where the
	// reason is that of the row above.
	When, Place string
}

// hold is one row of the table.
type hold struct {
	Hold
	scope scope
	check func(*allocView, *Item) *keepCause
}

// scope says which items a hold is asked about.
type scope int

const (
	// actingItems are the items that are still to be acted on.
	actingItems scope = iota
	// actingOrUnasked adds those of an allocation that the servers were not asked about. Keeping them for
	// this reason spares the servers the question.
	actingOrUnasked
	// undecidedItems are all items but those that are plainly live or not this agent's. A hold with this
	// scope needs no witness, and has the last word.
	undecidedItems
	// actingAfterBrake are the items still to be acted on, after their stops have been taken off the
	// brake's budget. Such a hold only puts work off, so the plan shows what will happen after it.
	actingAfterBrake
)

// keepCause is a hold's reason to keep an item.
type keepCause struct {
	why string
	// until is when it ends by itself, if it does.
	until time.Time
	// onPurpose marks what a setting keeps, or what is not proved to be ours. Neither is an orphan.
	onPurpose bool
	// report says that the item is left for the operator to deal with, and so is a finding.
	report bool
	// next is that finding's command, if a better one than "reaper explain" is known.
	next string
	// caveat ends that finding's evidence, with what the operator should know first.
	caveat string
	// code replaces the finding that the item's kind would have.
	code Code
	// lift is the flags with which a sweep of the allocation passes this hold, if there are any.
	lift string
	// awaitsDeregistration marks a task that stays only because a registration leads to it.
	awaitsDeregistration bool
	// awaitsDeletion marks a directory that stays only for want of a switch or of time.
	awaitsDeletion bool
	// held is what the plan is to say of the whole pass.
	held Held
	// needs is the evidence for want of which the item is kept, if the observer can read it on demand.
	needs Need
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
		containers    = []Kind{KindContainer}
		tasks         = []Kind{KindContainer, KindProcess}
		wiring        = []Kind{KindContainer, KindNetwork, KindRules, KindNamespace}
		attached      = []Kind{KindNetwork, KindRules, KindNamespace}
		running       = []Kind{KindContainer, KindProcess, KindNetwork, KindRules, KindHelper}
		helpers       = []Kind{KindHelper}
		files         = []Kind{KindSecrets, KindDirectory}
		directory     = []Kind{KindDirectory}
		repairs       = []Kind{KindRepair}
		switched      []Kind // Files and registrations have rows of their own.
		registrations = []Kind{KindRegistration}
		removals      []Kind
	)
	for _, kind := range Kinds() {
		if kind.Switch != "" && !slices.Contains(append(files, registrations...), kind.Kind) {
			switched = append(switched, kind.Kind)
		}
		if kind.Action != Reconnect && kind.Kind != KindAddress {
			removals = append(removals, kind.Kind)
		}
	}
	const likeAbove = ""
	const free = "These come first because they need no answer from Nomad, so what they keep costs no request."
	const wiringOnly = " Of the containers, this keeps only the pause container."
	return []hold{
		{Hold{KeepLabel, containers, "The container has the label `reaper.keep=true`.", free}, undecidedItems, (*allocView).keptByLabel},
		{Hold{KeepPattern, removals, "A `--keep` pattern matches.", likeAbove}, undecidedItems, (*allocView).keptByPattern},
		{Hold{Unverified, removals, "`--keep` is set, and a source that could name the job did not answer.", likeAbove}, undecidedItems, (*allocView).jobUnnamed},
		{Hold{Unverified, containers, "The engine did not describe the container.", likeAbove}, undecidedItems, (*allocView).undescribed},
		{Hold{Unrepairable, repairs, "A condition of a safe repair is not met.", likeAbove}, undecidedItems, (*allocView).unrepairable},
		{Hold{Unguarded, repairs, "The operator's rules in an admin chain, or their drops in `FORWARD`, have gone, and `--force` is not given.", likeAbove}, undecidedItems, (*allocView).unguarded},
		{Hold{Young, nil, "It was made less than `--grace` ago, unless prestart finds it to be from before the boot, or a pause container that has lost its network. A repair waits until the agent has been up for 10 s, and for an interface the pause container too.", likeAbove}, undecidedItems, (*allocView).young},
		{Hold{KeepExited, containers, "A task's container stopped less than `--keep-exited` ago, and is not `stuck`.", likeAbove}, undecidedItems, (*allocView).exitedLately},

		{Hold{SwitchedOff, switched, "The switch for its kind is off.", "These come before the brake, so that a task which stays anyway does not count against `--max-stops`."}, actingItems, (*allocView).switchedOff},
		{Hold{InUse, []Kind{KindProcess}, "The task's processes include reaper, the agent, an engine or another allocation's work.", likeAbove}, actingItems, (*allocView).includesProtected},
		{Hold{CSIMounted, containers, "A running CSI plugin has volumes mounted.", likeAbove}, actingItems, (*allocView).servesVolumes},
		{Hold{InUse, containers, "A container from outside the allocation has joined its namespaces.", likeAbove}, actingItems, (*allocView).joinedFromOutside},
		{Hold{Unverified, containers, "It runs, and a container that may have joined its namespaces could not be inspected.", likeAbove}, actingItems, (*allocView).linksUnread},
		{Hold{Unverified, tasks, "It is a `superseded` copy whose service registrations could not be read.", likeAbove}, actingItems, (*allocView).registrationsUnread},
		{Hold{Registered, tasks, "It is a `superseded` copy with a registration that reaper may not delete, and it holds no live allocation's port.", likeAbove}, actingItems, (*allocView).stillRegistered},
		{Hold{Unconfirmed, tasks, "The daemon has not yet seen the running task orphaned for the whole grace.", likeAbove}, actingItems, (*allocView).unconfirmed},
		{Hold{Brake, tasks, "The allocation's running tasks do not all fit in what is left of `--max-stops`.", "A task that the brake keeps may depend on another task, which the next row then keeps."}, actingItems, (*allocView).braked},
		{Hold{InUse, containers, "A task of the same allocation stays, and has joined this task's namespaces.", "This is the last hold on a single task."}, actingItems, (*allocView).joinedBySibling},

		{Hold{TasksKept, wiring, "A running task container of the allocation stays, or a task may not be this agent's." + wiringOnly, "The network is decided after the tasks, because a task that stays needs it."}, actingOrUnasked, (*allocView).taskNeedsNetwork},
		{Hold{Unverified, wiring, "The network namespace, the host's processes or the pause container could not be seen." + wiringOnly, "The next two rows need that evidence."}, actingItems, (*allocView).namespaceUnseen},
		{Hold{InUse, wiring, "A process that stays may be using the network namespace." + wiringOnly, "A process that is known to use the namespace is a clearer reason than a doubt about its owner."}, actingItems, (*allocView).namespaceInUse},
		{Hold{MaybeForeign, append(wiring, KindProcess), "Nothing shows that it belongs to this agent or its cluster. Of the containers and process tasks, this keeps only the pause container and empty cgroups.", likeAbove}, actingItems, (*allocView).maybeForeign},
		{Hold{PauseKept, attached, "The pause container stays.", "This comes after every hold that can keep the pause container by itself."}, actingOrUnasked, (*allocView).pauseStays},
		{Hold{Unreleasable, []Kind{KindRules}, "The agent's CNI plugins cannot delete the rules.", "This raises a finding, which is of use only for firewall rules that would otherwise go."}, actingItems, (*allocView).unreleasable},
		{Hold{Unverified, running, "The CNI cache could not be read.", "These keep the whole allocation. If only its firewall rules stayed, they would swallow its replacement's traffic."}, actingItems, (*allocView).cacheUnread},
		{Hold{NetworkBlocked, running, "A network of the allocation cannot be released.", likeAbove}, actingItems, (*allocView).networkBlocked},
		{Hold{NetworkKept, running, "A network of the allocation is `young`. Or it stays for another reason, and the tasks are the only proof that it is this agent's.", likeAbove}, actingItems, (*allocView).networkStays},

		{Hold{TasksKept, []Kind{KindProcess, KindHelper}, "A running task of the allocation stays. Of the process tasks, this keeps only those that are an empty cgroup.", "Helpers are decided after the tasks, because a task that stays needs them."}, actingOrUnasked, (*allocView).taskNeedsHelper},
		{Hold{TasksKept, registrations, "A running task of the allocation stays, or could not be seen.", "A registration is stale only once nothing answers for it."}, actingItems, (*allocView).taskNeedsRegistration},
		{Hold{SwitchedOff, registrations, "`--deregister-services` is off.", likeAbove}, actingItems, (*allocView).switchedOff},
		{Hold{MaybeForeign, registrations, "Only the name and address of its node say that the allocation ran here.", "This matters only for a registration that would otherwise be deleted."}, actingItems, (*allocView).rowOfNamesake},
		{Hold{Unverified, helpers, "The processes, or an engine's containers, could not all be read.", "The next row needs that evidence."}, actingItems, (*allocView).usersUnread},
		{Hold{InUse, helpers, "A process that stays has one of the allocation's output FIFOs open.", "A process that is about to be stopped does not count as a user, so the tasks are decided first."}, actingItems, (*allocView).usedByOthers},

		{Hold{MaybeVolume, files, "It may be a dynamic host volume, and not an allocation's directory.", "The holds that protect data come before the switch, so that no finding advises deleting that data."}, actingItems, (*allocView).maybeVolume},
		{Hold{Migrating, directory, "A pending allocation here replaces this one, and may be taking over its data.", likeAbove}, actingItems, (*allocView).migrating},
		{Hold{TasksKept, files, "A container, task or helper of the allocation stays.", "Files are decided last, because whatever stays may need them."}, actingItems, (*allocView).stillOccupied},
		{Hold{StickyDisk, directory, "It may hold the only copy of a sticky disk's data.", "Data is stranded only once its tasks have gone."}, actingItems, (*allocView).stickyDisk},
		{Hold{ForeignMount, directory, "It is a link or a mount point, or something that Nomad did not mount is mounted below it.", "This comes before the switch, so that the mount is reported even while the switch is off."}, actingItems, (*allocView).foreignMount},
		{Hold{SwitchedOff, files, "`--remove-secrets` or `--remove-dirs-after` is off.", "This comes before the rows that cost a request to Nomad or a look at every process."}, actingItems, (*allocView).switchedOff},
		{Hold{Unverified, files, "The processes, mounts or containers could not all be read.", "The next two rows need that evidence."}, actingItems, (*allocView).usersUnread},
		{Hold{InUse, files, "A process, mount or container that stays uses files there.", "What is about to be removed does not count as a user, so all of that is decided first."}, actingItems, (*allocView).usedByOthers},
		{Hold{Retained, files, "Nothing runs there or uses it, but not yet for as long as `--remove-dirs-after`.", likeAbove}, actingItems, (*allocView).retained},
		{Hold{NetworkKept, directory, "A network, firewall rules or the namespace of the allocation stay.", "The directory is the last proof that those are this agent's."}, actingItems, (*allocView).provesOwner},
		{Hold{Unverified, files, "The servers were not asked.", "They are asked only about files that are due to go."}, actingItems, (*allocView).serversUnasked},
		{Hold{UnknownJob, directory, "`--keep` is set, and nothing names the job.", "The servers might have named it."}, actingItems, (*allocView).jobUnknown},
		{Hold{SwitchedOff, []Kind{KindSecrets}, "`--remove-secrets` is off, and the directory stays.", "This comes after every hold that can keep the directory."}, actingItems, (*allocView).secretsStayWithDirectory},

		{Hold{Busy, nil, "Another pass is still working on the allocation.", "These keep all of an allocation's items at once, so that nothing is left half done."}, actingAfterBrake, (*allocView).busy},
		{Hold{RetryLater, nil, "The daemon's last attempts on the allocation failed, and the next is not yet due.", likeAbove}, actingAfterBrake, (*allocView).backingOff},
		{Hold{RetryLater, repairs, "The daemon has repaired the allocation five times in five minutes, and the next repair is not yet due.", likeAbove}, actingAfterBrake, (*allocView).keepsBreaking},
		{Hold{Paused, nil, "reaper is paused.", "These come last, so that the evidence shows what reaper would do if it were not paused."}, actingAfterBrake, (*allocView).paused},
		{Hold{Unverified, nil, "reaper could not find out whether it is paused.", likeAbove}, actingAfterBrake, (*allocView).pauseUnread},
	}
}

// apply asks one row about every item. The row sees the decisions as they were before it, and is
// asked again for as long as it keeps more, since one kept item may need the next.
func (v *allocView) apply(row *hold) {
	type keeping struct {
		item  *Item
		cause *keepCause
	}
	for again := true; again; {
		again = false
		var kept []keeping
		for i := range v.Items {
			if it := &v.Items[i]; v.inScope(row, it) {
				if o := row.check(v, it); o != nil {
					kept = append(kept, keeping{it, o})
				}
			}
		}
		for _, k := range kept {
			again = again || k.item.Acts()
			k.item.keepFor(row, *k.cause)
		}
	}
}

func (h *hold) covers(kind Kind) bool { return h.Kinds == nil || slices.Contains(h.Kinds, kind) }

func (v *allocView) inScope(row *hold, it *Item) bool {
	open := it.Acts() || row.scope == undecidedItems || row.scope == actingOrUnasked && !v.asked()
	return open && !it.settled && row.covers(it.Kind)
}

// keepFor turns the decision into a keep. Where that holds an action back, the evidence goes on
// showing the verdict.
func (it *Item) keepFor(row *hold, o keepCause) {
	d := Decision{Action: Keep, Reason: row.Reason, Evidence: o.why, Until: o.until, Unsure: row.Reason == Unverified}
	d.Orphan = it.Orphan && !o.onPurpose
	if it.Acts() && row.scope != undecidedItems && row.scope != actingOrUnasked {
		d.Evidence += "; otherwise " + string(it.Reason) + ": " + it.Evidence
	}
	it.Decision, it.cause, it.settled = d, o, row.scope == undecidedItems
}
