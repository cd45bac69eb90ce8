package policy

import (
	"cmp"
	"slices"
	"time"

	"reaper/internal/inventory"
)

// Code is the stable name of a kind of finding.
type Code string

// The findings.
const (
	NetworkLost          Code = "network-lost"
	PathBroken           Code = "path-broken"
	TaskOutsideNetwork   Code = "task-outside-network"
	ContainerMissing     Code = "container-missing"
	StuckTask            Code = "stuck-task"
	DisconnectedCopy     Code = "disconnected-copy"
	PortHeld             Code = "port-held"
	StorageRecord        Code = "storage-record"
	StaleRegistration    Code = "stale-registration"
	RegisteredCopy       Code = "registered-copy"
	SystemJobDown        Code = "system-job-down"
	ReplacementWaits     Code = "replacement-waits"
	UnmanagedTask        Code = "unmanaged-task"
	NotStopped           Code = "not-stopped"
	LogsLost             Code = "logs-lost"
	StrandedVolume       Code = "stranded-volume"
	DiskFilling          Code = "disk-filling"
	DiskFull             Code = "disk-full"
	NotEmpty             Code = "not-empty"
	ResistsRemoval       Code = "resists-removal"
	ContainerInUse       Code = "container-in-use"
	StaleClientState     Code = "stale-client-state"
	UnreadableAllocation Code = "unreadable-allocation"
	DockerIsPodman       Code = "docker-is-podman"
	LeftoverProcess      Code = "leftover-process"
	LeftoverHelpers      Code = "leftover-helpers"
	LeftoverDirectory    Code = "leftover-directory"
	LeftoverSecrets      Code = "leftover-secrets"
	LeftoverFirewall     Code = "leftover-firewall"
	MaybeForeignFound    Code = "maybe-foreign"
	StickyDiskFound      Code = "sticky-disk"
	ForeignMountFound    Code = "foreign-mount"
	UnreleasableRules    Code = "unreleasable-rules"
	CNIPluginMissing     Code = "cni-plugin-missing"
	CNICacheDamaged      Code = "cni-cache-damaged"
)

// Alert is one of the rules in contrib/prometheus/alerts.yml, with the findings that raise it.
// Each finding has a section in docs/runbook.md, whose anchor is its code.
type Alert struct {
	Name string
	// WorkIsDown makes the alert critical: its findings mean that a wanted allocation may not work.
	WorkIsDown bool
	Codes      []Code
}

// Alerts describes every finding, the most urgent first.
func Alerts() []Alert {
	return []Alert{
		{"ReaperAllocationWithoutNetwork", true, []Code{NetworkLost, PathBroken, TaskOutsideNetwork}},
		{"ReaperTaskNotRunning", true, []Code{ContainerMissing, StuckTask, SystemJobDown}},
		{"ReaperReplacementBlocked", true, []Code{PortHeld, StorageRecord, ReplacementWaits, DiskFull}},
		{"ReaperDeadAddressPublished", true, []Code{StaleRegistration}},
		{"ReaperTaskUnmanaged", false, []Code{DisconnectedCopy, LeftoverProcess, UnmanagedTask, NotStopped, LogsLost, RegisteredCopy}},
		{"ReaperDataStranded", false, []Code{StickyDiskFound, StrandedVolume}},
		{"ReaperDiskFilling", false, []Code{DiskFilling}},
		{"ReaperCleanupBlocked", false, []Code{
			ResistsRemoval, ContainerInUse, StaleClientState, UnreadableAllocation, ForeignMountFound, UnreleasableRules, CNIPluginMissing, CNICacheDamaged,
		}},
		{"ReaperDockerIsPodman", false, []Code{DockerIsPodman}},
		{"ReaperLeftovers", false, []Code{LeftoverHelpers, LeftoverDirectory, LeftoverSecrets, LeftoverFirewall, MaybeForeignFound, NotEmpty}},
	}
}

// Codes lists every finding's code, the most urgent first.
func Codes() (all []Code) {
	for _, alert := range Alerts() {
		all = append(all, alert.Codes...)
	}
	return all
}

// WorkIsDown reports whether a finding of this code means that a wanted allocation may not work.
func (c Code) WorkIsDown() bool {
	return slices.ContainsFunc(Alerts(), func(a Alert) bool { return a.WorkIsDown && slices.Contains(a.Codes, c) })
}

// Finding is trouble that reaper leaves to the operator.
type Finding struct {
	Code      Code              `json:"code"`
	Alloc     inventory.AllocID `json:"alloc_id"`
	Job       string            `json:"job"`
	Namespace string            `json:"namespace"`
	Evidence  string            `json:"evidence"`
	// Next is the shell command that an operator would run next, and Needs the capabilities that
	// its Nomad token must have, if any.
	Next  string `json:"next"`
	Needs string `json:"needs,omitempty"`
	// Caveat is what to know before running Next. Evidence ends with it too.
	Caveat string `json:"-"`
	// LastSeen is set in a finding that stays up because it could not be checked again.
	LastSeen time.Time `json:"last_seen,omitzero"`
	// EndsWith holds the keys of the items whose going ends the trouble, if any does.
	EndsWith []string `json:"-"`
}

// unchecked returns the earlier findings that a pass with a failed source has not found again. Losing
// evidence never takes a finding away.
func (h *hostView) unchecked(found []Finding) []Finding {
	if !slices.ContainsFunc(h.snapshot.Sources, func(source inventory.Source) bool { return source.Error != "" }) {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(h.Findings), func(old Finding) bool {
		return h.seenToEnd(old) || slices.ContainsFunc(found, func(f Finding) bool { return f.Code == old.Code && f.Alloc == old.Alloc })
	})
}

// seenToEnd reports whether the sources that did answer are enough to show that a finding is over.
func (h *hostView) seenToEnd(f Finding) bool {
	s := h.snapshot
	if s.Listed == nil || s.Failed(inventory.SourceNomad, inventory.SourceState, inventory.SourceHost) {
		return false
	}
	switch f.Code {
	case DiskFull, DiskFilling, SystemJobDown, ReplacementWaits, UnmanagedTask, LogsLost, UnreadableAllocation:
		return true
	case LeftoverDirectory, LeftoverSecrets, StickyDiskFound, ForeignMountFound:
		return s.Traces[f.Alloc].Directory == ""
	case StaleRegistration, RegisteredCopy:
		return len(s.Traces[f.Alloc].Registrations) == 0
	case NetworkLost, PathBroken, TaskOutsideNetwork, ContainerMissing, StuckTask:
		return !s.Listed[f.Alloc].Active()
	}
	return false
}

// SortFindings groups findings by code, in the order of Codes, and then by job.
func SortFindings(findings []Finding) {
	codes := Codes()
	slices.SortStableFunc(findings, func(a, b Finding) int {
		if a.Code != b.Code {
			return slices.Index(codes, a.Code) - slices.Index(codes, b.Code)
		}
		return cmp.Or(cmp.Compare(a.Job, b.Job), cmp.Compare(a.Alloc, b.Alloc))
	})
}

// finding makes a finding about the allocation. With no command to advise, it points to the evidence.
func (a Allocation) finding(code Code, evidence string, advised advice) Finding {
	if advised.caveat != "" {
		evidence += "; " + advised.caveat
	}
	if advised.next == "" {
		advised = advice{next: cmp.Or(command("reaper explain", string(a.ID)), "reaper doctor")}
	}
	return Finding{Code: code, Alloc: a.ID, Job: a.Job.Name, Namespace: a.Job.Namespace, Evidence: evidence, Next: advised.next, Needs: advised.needs, Caveat: advised.caveat}
}

// Resists is the finding for an item that could not be stopped or removed.
func Resists(a Allocation, it Item, cause string) Finding {
	var advised advice
	if c, ok := it.Subject.(Container); ok {
		advised.next = inspect(c.Container)
	}
	return a.finding(ResistsRemoval, string(it.Kind)+" "+it.Name+" is still there: "+cause, advised)
}
