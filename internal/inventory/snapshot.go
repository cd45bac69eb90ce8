package inventory

import (
	"slices"
	"time"
)

// Snapshot is all that one pass observed. The policy decides from it alone.
type Snapshot struct {
	// Taken is the moment before the containers were listed.
	Taken      time.Time   `json:"taken"`
	Agent      Agent       `json:"agent"`
	Sources    []Source    `json:"sources"`
	Containers []Container `json:"containers"`
	Networks   []Network   `json:"networks"`
	// Listed is the node's allocation list, or nil if there was none to be had. It may be cached
	// or filtered by the token, so it can protect an allocation but never condemn one.
	Listed    map[AllocID]Allocation `json:"listed"`
	Witnesses map[AllocID]Witnesses  `json:"witnesses"`
	Traces    map[AllocID]Traces     `json:"traces"`

	// Paused is unknown when nothing needed the answer, or when it could not be read.
	Paused   Fact   `json:"paused,omitempty"`
	PausedBy string `json:"paused_by,omitempty"`
	// DockerIsPodman is the endpoint of Nomad's Docker driver, if Podman answers there.
	DockerIsPodman string `json:"docker_is_podman,omitempty"`
}

// Agent is what is known of the local Nomad agent.
type Agent struct {
	NodeID string `json:"node_id,omitempty"`
	// AllocDirs holds alloc_dir as configured, and then with symlinks resolved if that differs.
	AllocDirs []string  `json:"alloc_dirs"`
	Running   Fact      `json:"running,omitempty"`
	Started   time.Time `json:"started,omitzero"`
	// KeepsExited lists the drivers configured with gc { container = false }.
	KeepsExited []Engine `json:"keeps_exited,omitempty"`
}

// SourceName names something that a pass asks. An engine's source is named after the engine.
type SourceName string

// The sources.
const (
	SourceDocker            = SourceName(Docker)
	SourcePodman            = SourceName(Podman)
	SourceNomad  SourceName = "nomad"
	SourceState  SourceName = "state"
	SourceCNI    SourceName = "cni"
	SourceHost   SourceName = "host"
)

// Source records how one source answered. One that a pass had no need of is not recorded.
type Source struct {
	Name    SourceName `json:"name"`
	Address string     `json:"address,omitempty"`
	Version string     `json:"version,omitempty"`
	Error   string     `json:"error,omitempty"`
	Seconds float64    `json:"seconds"`
}

// Answered reports whether the source was asked and never failed.
func (s *Snapshot) Answered(name SourceName) bool {
	return !s.Failed(name) && slices.ContainsFunc(s.Sources, func(src Source) bool { return src.Name == name })
}

// Failed reports whether any of the named sources failed.
func (s *Snapshot) Failed(names ...SourceName) bool {
	return slices.ContainsFunc(s.Sources, func(src Source) bool { return src.Error != "" && slices.Contains(names, src.Name) })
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

	Tracked     Fact   `json:"tracked,omitempty"`
	ClientError string `json:"client_error,omitempty"`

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

// Traces is what the host shows of an allocation, apart from containers and attachments.
type Traces struct {
	Directory     string   `json:"directory,omitempty"`
	SecretsMounts []string `json:"secrets_mounts,omitempty"`
	FirewallRules int      `json:"firewall_rules,omitempty"`
	// Scanned reports that every process was looked at, so that Processes is whole.
	Scanned   bool      `json:"scanned,omitempty"`
	Processes []Process `json:"processes,omitempty"`
}

// Process is a process that is in an allocation's network namespace, or bears its ID.
type Process struct {
	PID     int    `json:"pid"`
	Command string `json:"command"`
	MountNS uint64 `json:"mount_ns"`
	// InNamespace is false for a process that only bears the ID, in its cgroup or environment.
	InNamespace bool `json:"in_namespace,omitempty"`
}
