package observe_test

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"reaper/internal/inventory"
	"reaper/internal/inventory/sample"
	"reaper/internal/observe"
	"reaper/internal/policy"
)

// world is every source at once. It logs its calls, and fails those named in faults.
type world struct {
	agent       inventory.Agent
	containers  []inventory.Container
	attachments []inventory.Network
	listed      map[inventory.AllocID]inventory.Allocation
	tracked     map[inventory.AllocID]bool
	meta        map[string]string
	pauseFile   inventory.Fact
	mounts      []string
	stamp       string
	// elsewhere is an allocation that only a look-up finds.
	elsewhere      inventory.Allocation
	otherNodeReady bool
	volumes        []inventory.Volume
	rows           []inventory.Registration
	node           inventory.Node
	hostVolumes    []inventory.HostVolume

	directories       map[inventory.AllocID]string
	contents          map[string]inventory.Contents // by path
	rules             map[inventory.AllocID][]inventory.RuleSet
	running           map[inventory.AllocID]inventory.Running
	unleased          []inventory.Unleased
	measuring         []string
	variable          inventory.Fact
	stateChanged      time.Time
	whileClientIsRead func()

	mu     sync.Mutex
	faults map[string]error
	calls  []string
}

// newWorld has one exited Docker task, which both witnesses have forgotten.
func newWorld() *world {
	return &world{
		agent: sample.Agent(), pauseFile: inventory.No, faults: map[string]error{}, listed: map[inventory.AllocID]inventory.Allocation{},
		containers: []inventory.Container{sample.Task(sample.ID(1), "web", inventory.Docker, inventory.StateExited)},
	}
}

func (w *world) sources() observe.Sources {
	return observe.Sources{
		Agent: w, Servers: w, Host: w, Leftovers: w, Networks: networks{w}, Stamp: w.stamp,
		Engines: []observe.Engine{engine{w, inventory.Docker, "docker"}, engine{w, inventory.Podman, "podman"}},
	}
}

func inputs() policy.Inputs {
	return policy.Inputs{Settings: policy.Settings{Grace: time.Minute, StuckAfter: time.Minute, MaxStops: 5}}
}

// call hangs for ten seconds if its fault is a timeout, as the real sources do.
func (w *world) call(name string) error {
	w.mu.Lock()
	w.calls = append(w.calls, name)
	err := w.faults[name]
	w.mu.Unlock()
	if err == context.DeadlineExceeded { //nolint:errorlint // The test sets this very value.
		time.Sleep(10 * time.Second)
	}
	return err
}

func (w *world) setFault(name string, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.faults[name] = err
}

// drain returns those of the calls so far that are among names, and forgets them all.
func (w *world) drain(names ...string) string {
	w.mu.Lock()
	defer w.mu.Unlock()
	calls := slices.DeleteFunc(w.calls, func(call string) bool { return !slices.Contains(names, call) })
	w.calls = nil
	return strings.Join(calls, " ")
}

func (w *world) Describe(context.Context) (inventory.Agent, error) { return w.agent, w.call("agent") }
func (w *world) StateFile() string                                 { return "state.db" }
func (w *world) Neighbours() (func(inventory.AllocID) bool, error) {
	return func(inventory.AllocID) bool { return false }, nil
}
func (w *world) PauseFile() (inventory.Fact, string) { return w.pauseFile, "paused" }

func (w *world) Client(context.Context, inventory.Agent) (map[inventory.AllocID]bool, map[string]string, error) {
	if w.whileClientIsRead != nil {
		w.whileClientIsRead()
	}
	return w.tracked, w.meta, w.call("state")
}

func (w *world) Address() string { return "nomad" }

func (w *world) NodeAllocations(context.Context, string) (map[inventory.AllocID]inventory.Allocation, error) {
	return w.listed, w.call("list")
}

func (w *world) ConfirmNode(context.Context, string) (string, error) { return "1.11.3", w.call("node") }

func (w *world) NodeReady(context.Context, string) (bool, error) {
	return w.otherNodeReady, w.call("other node")
}

func (w *world) Lookup(_ context.Context, id inventory.AllocID) (inventory.Answer, inventory.Allocation, error) {
	if w.elsewhere.ID == id {
		return inventory.Found, w.elsewhere, w.call("lookup")
	}
	if a, ok := w.listed[id]; ok {
		return inventory.Found, a, w.call("lookup")
	}
	return inventory.Gone, inventory.Allocation{}, w.call("lookup")
}

func (w *world) NodeMeta(_ context.Context, _, key string) (string, error) {
	return w.meta[key], w.call("meta")
}

func (w *world) Namespace(string) inventory.Namespace { return sample.Wired() }
func (w *world) Wired(string) inventory.Fact          { return inventory.FactOf(w.call("wired") == nil) }
func (w *world) Locate(*inventory.Container)          {}

func (w *world) Processes(map[uint64][]inventory.AllocID, bool, []inventory.Container) (map[inventory.AllocID][]inventory.Process, error) {
	return nil, w.call("processes")
}

func (w *world) Directories(string) (map[inventory.AllocID]string, error) {
	return w.directories, nil
}

func (w *world) Mounts() (func(string) []string, error) {
	return func(string) []string { return w.mounts }, w.call("mounts")
}

func (w *world) StateChanged() time.Time                             { return w.stateChanged }
func (w *world) Uptime() inventory.Uptime                            { return inventory.Uptime{} }
func (w *world) Booted() time.Time                                   { return time.Time{} }
func (w *world) NamespaceFiles() (map[inventory.AllocID]bool, error) { return nil, nil }

func (w *world) Measure(dirs []string, _ time.Duration) map[string]inventory.Size {
	w.measuring = dirs
	return nil
}

func (w *world) PauseVariable(context.Context) (inventory.Fact, error) {
	return w.variable, w.call("variable")
}

func (w *world) Contents(dirs map[inventory.AllocID]string) (map[inventory.AllocID]inventory.Contents, error) {
	if err := w.call("contents"); err != nil {
		return nil, err
	}
	all := map[inventory.AllocID]inventory.Contents{}
	for id, dir := range dirs {
		contents, given := w.contents[dir]
		if !given {
			contents = inventory.Contents{Real: inventory.Yes, LikeAllocation: true}
		}
		all[id] = contents
	}
	return all, nil
}

func (w *world) Users(_ map[inventory.AllocID]string, _ []inventory.Container, volumes ...inventory.Volume) (map[inventory.AllocID][]inventory.User, error) {
	users := map[inventory.AllocID][]inventory.User{}
	for _, volume := range volumes {
		users[sample.ID(1)] = append(users[sample.ID(1)], inventory.User{Use: inventory.UsesFiles, Who: volume.Name})
	}
	return users, w.call("users")
}

func (w *world) Running(inventory.Agent, func(inventory.AllocID) bool) (inventory.Processes, error) {
	return inventory.Processes{Leftovers: w.running}, w.call("running")
}

func (w *world) VolumeMounts(string) (map[inventory.AllocID][]string, error) { return nil, nil }
func (w *world) HostVolumes(string) ([]inventory.HostVolume, error)          { return w.hostVolumes, nil }
func (w *world) Disk(string) (inventory.Disk, error)                         { return inventory.Disk{}, nil }
func (w *world) LogPipes(string) ([]string, error)                           { return nil, nil }
func (w *world) Node(context.Context, string) (inventory.Node, error) {
	return w.node, w.call("record")
}

func (w *world) Job(context.Context, inventory.Job) (inventory.JobState, error) {
	return inventory.JobState{Wanted: inventory.No}, w.call("job")
}

func (w *world) Registrations(_ context.Context, _ inventory.AllocID, _ string, names []string) ([]inventory.Registration, error) {
	return w.rows, w.call(strings.Join(append([]string{"rows"}, names...), ":"))
}

func (w *world) Namesakes(context.Context, string) ([]string, error) {
	return nil, w.call("namesakes")
}

func (w *world) HostRegistrations(_ context.Context, _ []string, _ []inventory.AllocID) ([]inventory.Registration, error) {
	return w.rows, w.call("scan")
}

type networks struct{ *world }

func (n networks) List() ([]inventory.Network, error) {
	return slices.Clone(n.attachments), n.call("cni")
}

func (networks) CheckRepair(n *inventory.Network) { n.Leased = inventory.Yes }

func (n networks) Firewall(context.Context, []inventory.Network, uint32) (inventory.Firewall, error) {
	return inventory.Firewall{Rules: n.rules, Unleased: n.unleased}, n.call("firewall")
}

// engine serves the world's containers of its kind.
type engine struct {
	*world
	kind    inventory.Engine
	address string
}

func (e engine) Address() string                      { return e.address }
func (e engine) Identity() (inventory.Engine, string) { return e.kind, "1" }

func (e engine) List(context.Context) ([]inventory.Container, error) {
	if err := e.call(e.address); err != nil {
		return nil, err
	}
	var listed []inventory.Container
	for _, c := range e.containers {
		if c.Engine == e.kind {
			listed = append(listed, inventory.Container{ID: c.ID, Name: c.Name, Engine: c.Engine, Socket: e.address, State: c.State, AllocLabel: c.AllocLabel})
		}
	}
	return listed, nil
}

func (e engine) Inspect(_ context.Context, id string) (inventory.Container, bool, error) {
	_ = e.call("inspect")
	c := e.containers[slices.IndexFunc(e.containers, func(c inventory.Container) bool { return c.ID == id })]
	return c, c.Image != "vanishes", e.call("inspect " + id)
}

func (e engine) Volumes(context.Context) ([]inventory.Volume, error) {
	return e.volumes, e.call("volumes")
}

func (e engine) Reclaimable(context.Context) (int64, error) { return 0, nil }

func (e engine) StorageRecords(context.Context) ([]inventory.Container, error) { return nil, nil }

func (e engine) Probe(ctx context.Context, id string) (err error) {
	if id == "" {
		_, err = e.List(ctx)
	} else {
		_, _, err = e.Inspect(ctx, id)
	}
	return err
}
