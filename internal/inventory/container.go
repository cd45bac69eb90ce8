package inventory

import (
	"errors"
	"slices"
	"strings"
	"time"
)

// Engine is a kind of container engine. Its value is also the name of Nomad's driver for it.
type Engine string

// The engines that reaper speaks to.
const (
	Docker Engine = "docker"
	Podman Engine = "podman"
)

// State is a container's state, in the engine's own word.
type State string

// The states that reaper tells apart.
const (
	StateCreated State = "created"
	StateRunning State = "running"
	StatePaused  State = "paused"
	StateExited  State = "exited"
	// StateStopping is Podman's word for a container that it has begun to stop.
	StateStopping State = "stopping"
	// StateStorage is Podman's word for a record that only its storage holds.
	StateStorage State = "storage"
	// StateDead is Docker's word for a container whose removal failed.
	StateDead State = "dead"
)

// Exited reports whether the container ran and ended. Podman says "stopped" until it has cleaned up.
func (s State) Exited() bool { return s == StateExited || s == "stopped" }

// Running reports whether the container may hold processes. A state that reaper has never heard
// of counts as running, which is the careful reading.
func (s State) Running() bool {
	return !s.Exited() && !slices.Contains([]State{StateCreated, "configured", "initialized", StateDead, "removing"}, s)
}

// ErrNoStorage is an engine's answer about a container whose files it has lost.
var ErrNoStorage = errors.New("its storage is gone")

// Container is one container on one engine. It holds no label, variable or mount that reaper
// does not judge by, so that a snapshot is safe to share.
type Container struct {
	ID      string    `json:"id"`
	Name    string    `json:"name"`
	Engine  Engine    `json:"engine"`
	Socket  string    `json:"socket"`
	Image   string    `json:"image"`
	State   State     `json:"state"`
	Created time.Time `json:"created"`

	AllocLabel  string `json:"alloc_label,omitempty"`
	KeepLabel   bool   `json:"keep_label,omitempty"`
	NetworkMode string `json:"network_mode,omitempty"`
	PID         int    `json:"pid,omitempty"`

	// NoStorage reports that Podman lists it but has lost its files, so that it cannot be inspected or started.
	NoStorage bool `json:"no_storage,omitempty"`

	// Inspected reports that the fields below were read. A listing alone never leads to a removal.
	Inspected bool      `json:"inspected,omitempty"`
	Job       Job       `json:"job,omitzero"`
	ExitCode  int       `json:"exit_code,omitempty"`
	Started   time.Time `json:"started,omitzero"`
	Finished  time.Time `json:"finished,omitzero"`
	// AllocBinds are the bind sources of the form <dir>/<allocation ID>/alloc.
	AllocBinds []string `json:"alloc_binds,omitempty"`
	// CSIRoots are the binds that look like the directory under which a CSI plugin mounts volumes.
	CSIRoots []string `json:"csi_roots,omitempty"`
	Volumes  []string `json:"volumes,omitempty"`
	// DependsOn lists the containers whose namespaces this one has joined.
	DependsOn []string `json:"depends_on,omitempty"`
	// Binds are the sources of all its bind mounts. They stay out of a snapshot file.
	Binds []string `json:"-"`
	// LinksRead reports that DependsOn and Binds are whole although the container was not Inspected.
	LinksRead bool `json:"links_read,omitempty"`

	// The host, not the engine, supplies the rest, and only for a running container.
	Namespace  Namespace `json:"namespace,omitzero"`
	MountNS    uint64    `json:"mount_ns,omitempty"`
	CSIMounted Fact      `json:"csi_mounted,omitempty"`
	// CSIMounts are the mount points below its CSIRoots.
	CSIMounts []string `json:"csi_mounts,omitempty"`
}

// Volume is a volume of an engine's local driver, which may mount any path of the host when a
// container starts. Options may hold a password, so it is never shown or stored.
type Volume struct {
	Name string
	// Device and Options are what it gives to mount(8), if anything.
	Device, Options string
}

// The labels that reaper reads.
const (
	AllocLabel = "com.hashicorp.nomad.alloc_id"
	KeepLabel  = "reaper.keep"
)

// Switched reads the value of a protective label or node metadata key. Anything but a plain
// "no" turns the protection on, so that "True" or "yes" is not silently ignored.
func Switched(value string) bool {
	return !slices.Contains([]string{"", "false", "0", "no", "off"}, strings.ToLower(strings.TrimSpace(value)))
}

// ReadLabels keeps what reaper needs of the container's labels.
func (c *Container) ReadLabels(labels map[string]string) {
	c.AllocLabel = labels[AllocLabel]
	c.KeepLabel = Switched(labels[KeepLabel])
}

// ReadEnv keeps the job's name from the container's environment. It is the only record of it
// once the servers have forgotten the allocation.
func (c *Container) ReadEnv(env []string) {
	for _, entry := range env {
		switch name, value, _ := strings.Cut(entry, "="); name {
		case "NOMAD_JOB_ID":
			c.Job.ID = value
		case "NOMAD_JOB_NAME":
			c.Job.Name = value
		case "NOMAD_NAMESPACE":
			c.Job.Namespace = value
		}
	}
}

// ReadMount keeps what reaper needs of one of the container's mounts.
func (c *Container) ReadMount(kind, name, source string) {
	if kind == "bind" {
		c.Binds = append(c.Binds, source)
	}
	switch {
	case kind == "volume":
		c.Volumes = append(c.Volumes, name)
	case kind != "bind":
	case isCSIRoot(source):
		c.CSIRoots = append(c.CSIRoots, source)
	default:
		if _, _, ok := splitAllocBind(source); ok {
			c.AllocBinds = append(c.AllocBinds, source)
		}
	}
}

// ReadNamespaceModes notes the containers named by modes of the form "container:<ID>".
func (c *Container) ReadNamespaceModes(modes ...string) {
	for _, mode := range modes {
		if id, ok := strings.CutPrefix(mode, "container:"); ok && !slices.Contains(c.DependsOn, id) {
			c.DependsOn = append(c.DependsOn, id)
		}
	}
}

// Needs reports whether c has joined a namespace of other.
func (c Container) Needs(other Container) bool {
	return slices.Contains(c.DependsOn, other.ID) || c.Socket == other.Socket && slices.Contains(c.DependsOn, other.Name)
}

// LinksKnown reports whether it is known which containers it has joined, and what it binds.
func (c Container) LinksKnown() bool { return c.Inspected || c.LinksRead }

// IsCSIPlugin reports whether the container may be a CSI plugin.
func (c Container) IsCSIPlugin() bool { return len(c.CSIRoots) > 0 }

// isCSIRoot matches <state_dir>/csi/<type>/<plugin ID>, which Nomad binds into every CSI plugin.
// A task that only uses a volume binds a directory below that.
func isCSIRoot(source string) bool {
	has := func(part string) bool { return strings.Contains(source, part) }
	return slices.ContainsFunc([]string{"/csi/node/", "/csi/monolith/", "/csi/controller/"}, has) && !has("/per-alloc/")
}
