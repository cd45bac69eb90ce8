package observe

import (
	"context"

	"reaper/internal/inventory"
)

// Sources is everything that a snapshot is taken from. None of it can change anything.
type Sources struct {
	Agent   Agent
	Engines []Engine
	// Absent lists the default endpoints at which no engine seems to be installed.
	Absent map[inventory.Engine]string
	// DockerDriver is the endpoint that Nomad's Docker driver uses, if it is enabled.
	DockerDriver string
	// Servers is nil if they are not to be asked.
	Servers  Servers
	Networks Networks
	Host     Host
	// Stamp changes when the address or the credentials do, which outdates remembered answers.
	Stamp string
}

// Agent is the local Nomad agent, as its process and its files show it.
type Agent interface {
	// Describe returns what it could learn even with an error, which means that NodeID is missing.
	Describe(ctx context.Context) (inventory.Agent, error)
	// Client reads the allocations that the client tracks, and the node's metadata. With an
	// error, the metadata is that of the configuration alone.
	Client(ctx context.Context, agent inventory.Agent) (tracked map[inventory.AllocID]bool, meta map[string]string, err error)
	// StateFile is where Client reads from.
	StateFile() string
	// PauseFile reports whether the file that pauses reaper exists, and its path.
	PauseFile() (inventory.Fact, string)
}

// Engine is a container engine.
type Engine interface {
	Address() string
	Identity() (kind inventory.Engine, version string)
	List(ctx context.Context) ([]inventory.Container, error)
	Inspect(ctx context.Context, id string) (described inventory.Container, found bool, err error)
	// Probe repeats Inspect, or List if id is empty, on a connection that may outlive the pass.
	Probe(ctx context.Context, id string) error
}

// Servers is Nomad's API.
type Servers interface {
	Address() string
	NodeAllocations(ctx context.Context, nodeID string) (map[inventory.AllocID]inventory.Allocation, error)
	ConfirmNode(ctx context.Context, nodeID string) (version string, err error)
	Lookup(ctx context.Context, id inventory.AllocID) (inventory.Answer, inventory.Allocation, error)
	NodeMeta(ctx context.Context, nodeID, key string) (string, error)
}

// Networks is the CNI cache.
type Networks interface {
	Address() string
	List() ([]inventory.Network, error)
}

// Host is the machine.
type Host interface {
	Namespace(path string) inventory.Namespace
	Wired(path string) inventory.Fact
	Locate(c *inventory.Container)
	Processes(namespaces map[uint64][]inventory.AllocID, bearers bool) (map[inventory.AllocID][]inventory.Process, error)
	Directories(allocDir string) (map[inventory.AllocID]string, error)
	Mounts() (below func(dir string) []string, err error)
	FirewallRules(ctx context.Context) map[inventory.AllocID]int
}
