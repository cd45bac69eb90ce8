package inventory

import (
	"cmp"
	"slices"
	"time"

	"golang.org/x/mod/semver"
)

// Snapshot is all that one pass observed. The policy decides from it alone.
type Snapshot struct {
	// Taken is the moment before the containers were listed.
	Taken      time.Time   `json:"taken"`
	Booted     time.Time   `json:"booted,omitzero"`
	Uptime     Uptime      `json:"uptime,omitzero"`
	Agent      Agent       `json:"agent"`
	Sources    Sources     `json:"sources"`
	Containers []Container `json:"containers"`
	Networks   []Network   `json:"networks"`
	Firewall   Firewall    `json:"firewall,omitzero"`
	// Listed is the node's allocation list, or nil if there was none to be had. It may be cached
	// or filtered by the token, so no allocation is condemned for being absent from it.
	Listed    map[AllocID]Allocation `json:"listed"`
	Witnesses map[AllocID]Witnesses  `json:"witnesses"`
	Traces    map[AllocID]Traces     `json:"traces"`

	// ServicesScanned reports that Traces has every registration of this host's node IDs.
	ServicesScanned bool `json:"services_scanned,omitempty"`
	// Namesakes are the nodes with this node's name, datacenter and HTTP address whose IDs no pass has read here.
	// They are read along with the catalogue.
	Namesakes []string `json:"namesakes,omitempty"`
	// AllocDirRead reports that alloc_dir was there, so that Traces has every directory in it.
	AllocDirRead bool `json:"alloc_dir_read,omitempty"`
	// StateMissing reports that the client has no state.db. Only prestart looks.
	StateMissing bool `json:"state_missing,omitempty"`
	// LiveHelpersRead reports that Traces has the helpers of every live allocation.
	LiveHelpersRead bool         `json:"live_helpers_read,omitempty"`
	Node            Node         `json:"node,omitzero"`
	Disk            Disk         `json:"disk,omitzero"`
	HostVolumes     []HostVolume `json:"host_volumes,omitempty"`
	// PauseVariable is what Nomad said of the variable that pauses the fleet.
	PauseVariable Fact `json:"pause_variable,omitempty"`
	// Paused is unknown when nothing needed the answer, or when it could not be read.
	Paused   Fact   `json:"paused,omitempty"`
	PausedBy string `json:"paused_by,omitempty"`
	// StorageRecords are the containers with a name of Nomad's making that only Podman's storage holds.
	StorageRecords []Container `json:"storage_records,omitempty"`
	// DockerIsPodman is the endpoint of Nomad's Docker driver, if Podman answers there.
	DockerIsPodman string `json:"docker_is_podman,omitempty"`
}

// Agent is what is known of the local Nomad agent.
type Agent struct {
	NodeID   string `json:"node_id,omitempty"`
	NodeName string `json:"node_name,omitempty"`
	// AllocDirs holds alloc_dir as configured, and then with symlinks resolved if that differs.
	AllocDirs      []string `json:"alloc_dirs"`
	StateDir       string   `json:"state_dir,omitempty"`
	HostVolumesDir string   `json:"host_volumes_dir,omitempty"`
	// DiskThreshold is its gc_disk_usage_threshold, in percent.
	DiskThreshold float64 `json:"disk_threshold,omitempty"`
	// VolumesInAllocDir reports that alloc_dir is its host_volumes_dir too.
	VolumesInAllocDir bool      `json:"volumes_in_alloc_dir,omitempty"`
	Running           Fact      `json:"running,omitempty"`
	Started           time.Time `json:"started,omitzero"`
	// KeepsExited lists the drivers configured with gc { container = false }.
	KeepsExited []Engine `json:"keeps_exited,omitempty"`
	// UID is the user that it runs as.
	UID int `json:"uid,omitempty"`
	// CgroupParent is its cgroup_parent, or empty if it uses Nomad's default.
	CgroupParent string `json:"cgroup_parent,omitempty"`
	// MaxKillTimeout is the longest that it lets a task take to stop.
	MaxKillTimeout time.Duration `json:"max_kill_timeout_ns,omitempty"`
}

// Up reports whether the agent is known to run, and since when.
func (a Agent) Up() bool { return a.Running == Yes && !a.Started.IsZero() }

// SourceName names something that a pass asks. An engine's source is named after the engine.
type SourceName string

// The sources.
const (
	SourceDocker              = SourceName(Docker)
	SourcePodman              = SourceName(Podman)
	SourceNomad    SourceName = "nomad"
	SourceState    SourceName = "state"
	SourceCNI      SourceName = "cni"
	SourceHost     SourceName = "host"
	SourceFirewall SourceName = "firewall"
)

// Source records how one source answered. One that a pass had no need of is not recorded.
type Source struct {
	Name    SourceName `json:"name"`
	Address string     `json:"address,omitempty"`
	Version string     `json:"version,omitempty"`
	Error   string     `json:"error,omitempty"`
	Seconds float64    `json:"seconds"`
}

// Sources lists how each source answered.
type Sources []Source

// With returns the list with one more answer taken in. A source keeps its first error, and its
// times add up. The receiver is not changed.
func (all Sources) With(answer Source) Sources {
	i := slices.IndexFunc(all, func(known Source) bool { return known.Name == answer.Name && known.Address == answer.Address })
	if i < 0 {
		return append(slices.Clip(all), answer)
	}
	all = slices.Clone(all)
	all[i].Seconds += answer.Seconds
	all[i].Version = cmp.Or(answer.Version, all[i].Version)
	all[i].Error = cmp.Or(all[i].Error, answer.Error)
	return all
}

// Failed reports whether any of the named sources failed.
func (all Sources) Failed(names ...SourceName) bool {
	return slices.ContainsFunc(all, func(src Source) bool { return src.Error != "" && slices.Contains(names, src.Name) })
}

// Answered reports whether the source was asked and never failed.
func (s *Snapshot) Answered(name SourceName) bool {
	return !s.Failed(name) && slices.ContainsFunc(s.Sources, func(src Source) bool { return src.Name == name })
}

// Failed reports whether any of the named sources failed.
func (s *Snapshot) Failed(names ...SourceName) bool { return s.Sources.Failed(names...) }

// NomadBefore reports whether the node is known to run an earlier version of Nomad.
func (s *Snapshot) NomadBefore(version string) bool {
	return slices.ContainsFunc(s.Sources, func(src Source) bool {
		return src.Name == SourceNomad && semver.IsValid("v"+src.Version) && semver.Compare("v"+src.Version, "v"+version) < 0
	})
}

// EngineSilent reports whether the host may have containers that the snapshot lacks.
func (s *Snapshot) EngineSilent() bool { return s.Failed(SourceDocker, SourcePodman) }

// Answer is the kind of reply that the servers gave to a look-up by ID.
type Answer string

// The servers' answers.
const (
	NoAnswer Answer = ""
	Found    Answer = "found"
	// Gone is the leader's word that it has no such allocation.
	Gone Answer = "gone"
	// Hidden is an allocation that exists in a namespace which the token cannot read.
	Hidden Answer = "hidden"
)

// Witnesses is what the servers and the local client said of one allocation.
type Witnesses struct {
	Servers      Answer     `json:"servers,omitempty"`
	Allocation   Allocation `json:"allocation,omitzero"`
	ServersError string     `json:"servers_error,omitempty"`

	// NodeReady says whether the allocation's node is ready. It is asked only where a verdict rests on it.
	NodeReady   Fact   `json:"node_ready,omitempty"`
	Tracked     Fact   `json:"tracked,omitempty"`
	ClientError string `json:"client_error,omitempty"`

	// ClientOnly reports that the servers were spared the question, because nothing would be acted on.
	ClientOnly bool `json:"client_only,omitempty"`
	// Remembered marks answers carried over from an earlier pass. Nothing is removed on them.
	Remembered bool `json:"remembered,omitempty"`
}

// ServersSay puts the servers' answer in words.
func (w Witnesses) ServersSay() string {
	switch {
	case w.Servers == Found:
		return "the servers say " + w.Allocation.String()
	case w.Servers == Gone:
		return "the servers have no such allocation"
	case w.Servers == Hidden:
		return "the token may not read this allocation"
	case w.ServersError != "":
		return "the servers gave no answer (" + w.ServersError + ")"
	}
	return "the servers were not asked"
}

// BothSay puts both answers in words.
func (w Witnesses) BothSay() string { return w.ServersSay() + ", and " + w.ClientSays() }

// ClientSays puts the client's answer in words.
func (w Witnesses) ClientSays() string {
	switch {
	case w.Tracked == Yes:
		return "the client tracks it"
	case w.Tracked == No:
		return "the client does not track it"
	case w.ClientError != "":
		return "the client's state is unknown (" + w.ClientError + ")"
	}
	return "the client was not asked"
}
