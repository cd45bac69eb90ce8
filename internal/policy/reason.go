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
	Disconnected Reason = "lost-interface"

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
	Migrating      Reason = "migrating"
	ForeignMount   Reason = "foreign-mount"
	Unreleasable   Reason = "unreleasable"
	Unrepairable   Reason = "unrepairable"
	Busy           Reason = "busy"
	RetryLater     Reason = "retry-later"
)

// Rule describes a reason to people.
type Rule struct {
	Reason Reason
	// Acts reports that it is a reason to change the host.
	Acts bool
	// When states the rule, and Change what an operator can do to get another decision.
	When, Change string
}

// Catalogue lists every reason. The explain command, the metrics and the manual are built on it.
func Catalogue() []Rule {
	const toKeep = "`--keep`, or the label `reaper.keep=true`, keeps it."
	const never = "Nothing: reaper never touches it."
	return []Rule{
		{Finished, true, "The servers say complete or failed, and every task has been dead for longer than the grace.", toKeep},
		{Stuck, true, "Nomad waits on a task whose container exited, with the agent up, longer ago than `--stuck-after`. Only that container goes.", "A longer `--stuck-after` delays it. " + toKeep},
		{Forgotten, true, "The servers have ended, stopped, lost or forgotten the allocation, and the client does not track it.", toKeep},
		{Unwired, true, "Before the agent starts: a pause container that is stopped or has only loopback, and its network.", toKeep},
		{NoNamespace, true, "Before the agent starts: a network whose namespace no longer exists.", "`--keep` with the job's name keeps it."},
		{Untracked, true, "Before the agent starts: a stopped task container of an allocation that the client does not track.", toKeep},
		{Superseded, true, "The servers call the allocation unknown, on a node ID that this agent no longer has. The client does not track it, and the main tasks of its replacement have run on this node for the grace.", toKeep},
		{Disconnected, true, "The pause container of a live allocation has been restarted without its network, as after a restart of Docker. With `--repair-networks`, the network is put back.", toKeep},

		{Live, false, "The servers want the allocation, and call it pending, running or unknown.", "No setting: stop the allocation in Nomad."},
		{Tracked, false, "The client still tracks the allocation, so Nomad is on it.", "Once every task is dead, it goes after `--grace`."},
		{Unverified, false, "Evidence is missing.", "`reaper doctor` shows what to mend. If only the client's state is missing, `reaper sweep --force ALLOC` stands in for it."},
		{NotNomad, false, "Nothing about the container says that Nomad made it.", never},
		{Mismatch, false, "Its name, label, binds or network mode disagree.", never},
		{OtherAgent, false, "It binds an allocation directory outside this agent's `alloc_dir`.", "If that directory is this agent's, name it with `--alloc-dir`."},

		{Young, false, "It was made less than the grace ago. A repair waits up to 10 s after the pause container or the agent has started.", "A shorter `--grace`."},
		{KeepLabel, false, "The container has the label `reaper.keep=true`.", "No setting: remove it by hand."},
		{KeepPattern, false, "A `--keep` pattern matches its container, task or job name, or starts its or its allocation's ID.", "Take the pattern out of `--keep` and `REAPER_KEEP`."},
		{KeepExited, false, "The task container stopped less than `--keep-exited` ago.", "A shorter `--keep-exited`."},
		{InUse, false, "A process, container or mount that stays is using its namespaces or its files, or is among its processes.", "No setting: end the process or container that is named."},
		{TasksKept, false, "It serves a task that stays, or a task that may not be this agent's.", "It follows that task."},
		{PauseKept, false, "A network or firewall rules whose pause container stays.", "It follows the pause container."},
		{NetworkKept, false, "Its network stays for now, and must not be left alone: it is young, or with no directory here it would become `maybe-foreign`.", "It follows the network."},
		{MaybeForeign, false, "A lone pause container or network that is still wired up, or lone firewall rules, with no directory here and unknown to the servers. It may be another cluster's.", "If it is this agent's: `reaper sweep --force ALLOC`."},
		{CSIMounted, false, "A running CSI plugin that has volumes mounted.", "No setting: unmount the volumes."},
		{NetworkBlocked, false, "The allocation's network cannot be released. Removing its containers alone would leave its ports dead.", "Install the missing plugins or set `--cni-path`; see the finding."},
		{Brake, false, "Stopping the allocation's running tasks would exceed `--max-stops`.", "A higher `--max-stops`. For the daemon, `reaper release-brake`."},
		{Unconfirmed, false, "The daemon has not yet seen the running task orphaned for the whole grace.", "A shorter `--grace`, or `reaper sweep`."},
		{SwitchedOff, false, "It is a task process, secrets, a directory or a repair, and its switch is off.", "`--stop-processes`, `--remove-secrets`, `--remove-dirs-after` or `--repair-networks`."},
		{Retained, false, "Less than `--remove-dirs-after` has passed since reaper first found the directory with nothing running.", "A shorter `--remove-dirs-after`. For the secrets alone, `--remove-secrets`."},
		{Migrating, false, "A live allocation here replaces this one, and is pending or has a sticky or migrating disk. A replacement with such a disk that names no previous allocation is known by its own name, or, without the servers' record, by its tasks' names. The directory may be the only copy of its data.", "No setting: it goes once that allocation has ended."},
		{ForeignMount, false, "The directory is a link or a mount point, or something that Nomad did not mount is mounted below it.", "No setting: unmount what is named."},
		{Unreleasable, false, "The firewall rules are in a native nftables table, or the CNI plugins that delete them are missing.", "Install the plugins, or delete the rules by hand."},
		{Unrepairable, false, "A condition of a safe repair is not met. The evidence says which.", "No setting: replace the allocation, as the finding advises."},
		{Busy, false, "Another pass is still working on the allocation, such as waiting for a task to stop.", "No setting: that pass finishes the work."},
		{RetryLater, false, "The daemon's last attempts on the allocation failed, and it waits longer after each.", "`reaper sweep ALLOC` tries at once."},
		{Paused, false, "reaper is paused on this host.", "Remove the file `/etc/reaper/paused`, the node metadata `reaper.paused` or the Nomad variable `reaper/paused`."},
	}
}

// Rule describes the reason.
func (r Reason) Rule() Rule {
	for _, rule := range Catalogue() {
		if rule.Reason == r {
			return rule
		}
	}
	return Rule{Reason: r}
}
