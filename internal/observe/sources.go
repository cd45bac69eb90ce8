package observe

import (
	"context"
	"time"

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
	Servers   Servers
	Networks  Networks
	Host      Host
	Leftovers Leftovers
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
	// Neighbours returns a function that reports whether another Nomad client of this host may have an allocation.
	Neighbours() (mayHave func(inventory.AllocID) bool, err error)
	// StateFile is where Client reads from.
	StateFile() string
	// StateChanged is when that was last written to, or zero.
	StateChanged() time.Time
	// PauseFile reports whether the file that pauses reaper exists, and its path.
	PauseFile() (inventory.Fact, string)
}

// Engine is a container engine.
type Engine interface {
	Address() string
	Identity() (kind inventory.Engine, version string)
	List(ctx context.Context) ([]inventory.Container, error)
	Inspect(ctx context.Context, id string) (described inventory.Container, found bool, err error)
	Volumes(ctx context.Context) ([]inventory.Volume, error)
	Reclaimable(ctx context.Context) (bytes int64, err error)
	// StorageRecords lists the containers with a name of Nomad's making that only Podman's storage holds.
	StorageRecords(ctx context.Context) ([]inventory.Container, error)
	// Probe repeats Inspect, or List if id is empty, on a connection that may outlive the pass.
	Probe(ctx context.Context, id string) error
}

// Servers is Nomad's API.
type Servers interface {
	Catalogue
	Address() string
	NodeAllocations(ctx context.Context, nodeID string) (map[inventory.AllocID]inventory.Allocation, error)
	ConfirmNode(ctx context.Context, nodeID string) (version string, err error)
	NodeReady(ctx context.Context, nodeID string) (bool, error)
	Lookup(ctx context.Context, id inventory.AllocID) (inventory.Answer, inventory.Allocation, error)
	NodeMeta(ctx context.Context, nodeID, key string) (string, error)
	// PauseVariable is unknown, with no error, if the token may not read the variable.
	PauseVariable(ctx context.Context) (inventory.Fact, error)
}

// Catalogue is the part of Nomad's API that says what should work here, and where it is published.
type Catalogue interface {
	Node(ctx context.Context, nodeID string) (inventory.Node, error)
	Job(ctx context.Context, job inventory.Job) (inventory.JobState, error)
	// Registrations asks by the allocation's ID if there are no names.
	Registrations(ctx context.Context, id inventory.AllocID, namespace string, names []string) ([]inventory.Registration, error)
	// Namesakes lists the other nodes that have this node's name, datacenter and HTTP address.
	Namesakes(ctx context.Context, nodeID string) ([]string, error)
	// HostRegistrations returns the rows of the nodes, and those of the allocations.
	HostRegistrations(ctx context.Context, nodeIDs []string, allocs []inventory.AllocID) ([]inventory.Registration, error)
}

// PauseWatcher is Servers that also follow the pause variable, and so can tell without a request.
type PauseWatcher interface{ RememberedPause() inventory.Fact }

// Networks is the CNI cache, and the firewall rules that its plugins have made.
type Networks interface {
	Address() string
	List() ([]inventory.Network, error)
	CheckRepair(n *inventory.Network)
	// Firewall also fills in the path of each of the networks.
	Firewall(ctx context.Context, networks []inventory.Network, calm uint32) (inventory.Firewall, error)
}

// Host is the machine.
type Host interface {
	Booted() time.Time
	Uptime() inventory.Uptime
	Namespace(path string) inventory.Namespace
	NamespaceFiles() (map[inventory.AllocID]bool, error)
	Wired(path string) inventory.Fact
	Locate(c *inventory.Container)
	Processes(namespaces map[uint64][]inventory.AllocID, bearers bool, containers []inventory.Container) (map[inventory.AllocID][]inventory.Process, error)
	// Directories returns nil if allocDir is missing.
	Directories(allocDir string) (map[inventory.AllocID]string, error)
	Contents(dirs map[inventory.AllocID]string) (map[inventory.AllocID]inventory.Contents, error)
	Users(dirs map[inventory.AllocID]string, containers []inventory.Container, volumes ...inventory.Volume) (map[inventory.AllocID][]inventory.User, error)
	Mounts() (below func(dir string) []string, err error)
	VolumeMounts(stateDir string) (map[inventory.AllocID][]string, error)
	HostVolumes(dir string) ([]inventory.HostVolume, error)
	Disk(dir string) (inventory.Disk, error)
	LogPipes(dir string) (tasks []string, err error)
}

// Leftovers are the readings of the machine that remember what they have seen.
type Leftovers interface {
	// Running finds the agent's helpers and process tasks. Of the live allocations it finds only the helpers.
	Running(agent inventory.Agent, live func(inventory.AllocID) bool) (inventory.Processes, error)
	// Measure returns the sizes that are known after at most wait, and goes on measuring the rest.
	Measure(dirs []string, wait time.Duration) map[string]inventory.Size
}
