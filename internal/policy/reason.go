package policy

// Reason is the stable code of a decision. Tables, JSON, logs and metric labels all carry it.
type Reason string

// The reasons. Catalogue describes each.
const (
	Finished     Reason = "finished"
	Stuck        Reason = "stuck"
	Forgotten    Reason = "forgotten"
	Unwired      Reason = "unwired"
	NoNamespace  Reason = "no-namespace"
	Untracked    Reason = "untracked"
	Superseded   Reason = "superseded"
	StateLost    Reason = "state-lost"
	Unleased     Reason = "unleased"
	Disconnected Reason = "lost-interface"
	LostPath     Reason = "lost-path"

	Live       Reason = "live"
	Tracked    Reason = "tracked"
	Unverified Reason = "unverified"
	NotNomad   Reason = "not-nomad"
	Mismatch   Reason = "mismatch"
	OtherAgent Reason = "other-agent"

	Young          Reason = "young"
	KeepLabel      Reason = "keep-label"
	KeepPattern    Reason = "keep-pattern"
	KeepExited     Reason = "keep-exited"
	InUse          Reason = "in-use"
	TasksKept      Reason = "tasks-kept"
	PauseKept      Reason = "pause-kept"
	NetworkKept    Reason = "network-kept"
	MaybeForeign   Reason = "maybe-foreign"
	CSIMounted     Reason = "csi-mounted"
	NetworkBlocked Reason = "network-blocked"
	Brake          Reason = "brake"
	Unconfirmed    Reason = "unconfirmed"
	Paused         Reason = "paused"
	SwitchedOff    Reason = "switched-off"
	Retained       Reason = "retained"
	Registered     Reason = "registered"
	Migrating      Reason = "migrating"
	StickyDisk     Reason = "sticky-disk"
	MaybeVolume    Reason = "maybe-volume"
	UnknownJob     Reason = "unknown-job"
	ForeignMount   Reason = "foreign-mount"
	Unreleasable   Reason = "unreleasable"
	Unrepairable   Reason = "unrepairable"
	Unguarded      Reason = "unguarded"
	Busy           Reason = "busy"
	RetryLater     Reason = "retry-later"
)

// ReasonInfo describes a reason to people.
type ReasonInfo struct {
	Reason Reason
	// Acts reports that it is a reason to change the host.
	Acts bool
	// When states the rule, and Change what an operator can do to get another decision.
	When, Change string
}

// Catalogue lists every reason. The explain command, the metrics and the manual are built on it.
func Catalogue() []ReasonInfo {
	const toKeep = "To keep it, use `--keep` or the label `reaper.keep=true`."
	const toLeave = "To leave it as it is, use `--repair-networks=false` or the pause."
	const never = "Nothing: reaper never touches it."
	return []ReasonInfo{
		{Finished, true, "The servers say complete or failed, and every task has been dead for longer than the grace.", toKeep},
		{Stuck, true, "A task's container has exited, and the running agent has not noticed for longer than `--stuck-after`. Only that container goes.", "A longer `--stuck-after` delays it. " + toKeep},
		{Forgotten, true, "The servers have ended, stopped, lost or forgotten the allocation, and the client does not track it.", toKeep},
		{Unwired, true, "Before the agent starts: a pause container that is stopped or has only loopback, and its network.", toKeep},
		{NoNamespace, true, "Before the agent starts: a network whose namespace no longer exists.", "To keep it, use `--keep` with the job's name."},
		{Untracked, true, "Before the agent starts: a stopped task container of an allocation that the client does not track.", toKeep},
		{Superseded, true, "The servers call the allocation unknown, on a node ID that this agent no longer has; or it is a system job's, pending on such a node, and they have missed that node. The client does not track it, and the main tasks of its replacement have run on this node for the grace.", toKeep},
		{StateLost, true, "Before the agent starts: its `client-id` or `state.db` is gone, and the allocation's disk has `migrate = true`. The directory is moved to `reaper-saved` in `alloc_dir`, where Nomad does not delete it.", "Only `--dry-run`. No pattern or pause prevents it, since the data would be lost."},
		{Unleased, true, "The `firewall` plugin's accept rules name an address of the agent's networks that has neither a lease nor a CNI cache entry. Or UDP flows lead from a live allocation's port to an address that no rule and no cache entry gives that port to. Those are deleted.", "Only the pause."},
		{Disconnected, true, "The pause container of a live allocation has been restarted without its network, as after a restart of Docker. The network is put back.", toLeave},
		{LostPath, true, "A task of a live allocation runs, and the host has lost the bridge or firewall rules of its network. What is missing is put back.", toLeave},

		{Live, false, "The servers want the allocation, and call it pending, running or unknown.", "No setting: stop the allocation in Nomad."},
		{Tracked, false, "The client still has the allocation in its state, so Nomad should clean it up.", "Its containers go once every task has been dead for `--grace`. Nomad deletes the directory."},
		{Unverified, false, "Something that the decision needs could not be read. The evidence says what.", "`reaper doctor` shows what to mend. If only the client's state is missing, `reaper sweep --force ALLOC` stands in for it."},
		{NotNomad, false, "Nothing about the container says that Nomad made it.", never},
		{Mismatch, false, "The container looks partly like Nomad's, but its name, label, binds and network mode do not agree, or the job has no Docker or Podman task of that name.", never},
		{OtherAgent, false, "It binds an allocation directory outside this agent's `alloc_dir`. Or its allocation has not finished, and is on a node that is ready and was never this agent's.", "If that directory is this agent's, name it with `--alloc-dir`. If that node is, it goes once the servers call the node down."},

		{Young, false, "It was made less than the grace ago. A repair waits up to 10 s after the pause container or the agent has started.", "A shorter `--grace`."},
		{KeepLabel, false, "The container has the label `reaper.keep=true`.", "`reaper sweep --ignore-keep ALLOC`."},
		{KeepPattern, false, "A `--keep` pattern matches the name of the container, the task or the job. Or it is the ID of the container or the allocation, or at least its first 8 characters.", "Take the pattern out of `--keep` and `REAPER_KEEP`, or run `reaper sweep --ignore-keep ALLOC`."},
		{KeepExited, false, "The task container stopped less than `--keep-exited` ago.", "A shorter `--keep-exited`."},
		{InUse, false, "A process, container or mount that stays is using its namespaces or its files. Or it is a process task, and something that must go on running is among its processes.", "No setting: end the process or container that is named."},
		{TasksKept, false, "A task that needs it stays, or may not be this agent's.", "It goes when that task does."},
		{PauseKept, false, "It is a network, firewall rules or a namespace, and the allocation's pause container stays.", "It goes when the pause container does."},
		{NetworkKept, false, "The allocation's network or firewall rules stay for now. Either the network may still be in the making, or this item is the proof that they are this agent's.", "It goes when the network does."},
		{MaybeForeign, false, "It is a pause container or a network that still has its interface, firewall rules, a namespace or an empty cgroup. The allocation has no task or directory here, and neither reaper's notes nor the servers know it, so it may be another cluster's. If another Nomad client on the host has the allocation's directory, or cannot be read, it is also any of those, wired or not, of an unfinished allocation that is not known to be this agent's. Or it is a service registration that only its node's name and address tie to this host.", "If it is this agent's: `reaper sweep --force ALLOC`."},
		{CSIMounted, false, "It is a running CSI plugin that has volumes mounted.", "No setting: unmount the volumes."},
		{NetworkBlocked, false, "The allocation's network cannot be released. Removing its containers alone would leave its ports dead.", "Install the missing plugins or set `--cni-path`; see the finding."},
		{Brake, false, "Stopping the allocation's running tasks would exceed `--max-stops`.", "A higher `--max-stops`. For the daemon, `reaper release-brake`."},
		{Unconfirmed, false, "The daemon has not yet seen the running task orphaned for the whole grace.", "A shorter `--grace`, or `reaper sweep`."},
		{SwitchedOff, false, "It is a process task, secrets, a directory, a registration or a repair, and its switch is off.", "`--stop-processes`, `--remove-secrets`, `--remove-dirs-after`, `--deregister-services` or `--repair-networks`."},
		{Retained, false, "Less than `--remove-dirs-after` has passed since reaper found that nothing runs in the directory or uses it.", "A shorter `--remove-dirs-after`. For the secrets alone, `--remove-secrets`."},
		{Registered, false, "It is a task of a `superseded` copy that answers at a registered address, and holds no port of a live allocation.", "Delete the registration as the finding says, or set `--deregister-services`."},
		{Migrating, false, "A pending allocation here replaces this one, and may be taking over its data.", "No setting: it ends when that allocation has started."},
		{StickyDisk, false, "The disk is `sticky` or `migrate`, and `alloc/data` or a task's `local` has a file that is no template's. Or nothing says whether it is, and `alloc/data` has a file.", "No wait ends it. Once the data is safe: `reaper sweep --force --remove-dirs-after 0 ALLOC`."},
		{MaybeVolume, false, "The directory is in the agent's `host_volumes_dir`. Or no allocation of its name is known, and it does not look like an allocation's.", "If it is an allocation's: `reaper sweep --force --remove-dirs-after 0 ALLOC`."},
		{UnknownJob, false, "`--keep` is set, and nothing names the directory's job any more.", "`reaper sweep --force --remove-dirs-after 0 ALLOC`."},
		{ForeignMount, false, "The directory is a link or a mount point, or something that Nomad did not mount is mounted below it.", "No setting: unmount what is named."},
		{Unreleasable, false, "The CNI plugins that delete the firewall rules are missing.", "Install the plugins, or delete the rules by hand."},
		{Unrepairable, false, "A condition of a safe repair is not met. The evidence says which.", "No setting: do as the finding advises."},
		{Unguarded, false, "The operator's own rules in `NOMAD-ADMIN` or another admin chain, or their drops ahead of the plugins' rules in `FORWARD`, have gone along with the allocation's. A repair would open what they closed.", "Put those rules back. To do without them: `reaper sweep --repair-networks --force ALLOC`."},
		{Busy, false, "Another pass is still working on the allocation, such as waiting for a task to stop.", "No setting: that pass finishes the work."},
		{RetryLater, false, "The daemon's last attempts on the allocation failed, or something keeps undoing its repairs, and it waits longer after each.", "`reaper sweep ALLOC` tries at once."},
		{Paused, false, "reaper is paused on this host.", "Remove the file `/etc/reaper/paused`, the node metadata `reaper.paused` or the Nomad variable `reaper/paused`."},
	}
}

// Info describes the reason.
func (r Reason) Info() ReasonInfo {
	for _, rule := range Catalogue() {
		if rule.Reason == r {
			return rule
		}
	}
	return ReasonInfo{Reason: r}
}
