package sample

import (
	"time"

	"reaper/internal/inventory"
)

// AddLeftovers adds what an allocation that both witnesses have forgotten leaves outside containers:
// a running process task "worker", its two helpers, firewall rules, secrets and a directory.
func AddLeftovers(s *inventory.Snapshot, id inventory.AllocID) {
	dir := AllocDir + "/" + string(id)
	s.Witnesses[id] = inventory.Witnesses{Servers: inventory.Gone, Tracked: inventory.No}
	s.Traces[id] = inventory.Traces{
		Directory: dir, Scanned: true, TasksRead: true, UsersRead: true, NamespaceFile: inventory.No,
		Contents: inventory.Contents{
			Real: inventory.Yes, LikeAllocation: true, Created: Ago(time.Hour), Tasks: []string{"worker"}, Secrets: []string{dir + "/worker/secrets"},
			Size: inventory.Size{Bytes: 3 << 20, Measured: true},
		},
		Tasks:   []inventory.ProcessTask{ProcessTask("worker", 101)},
		Helpers: []inventory.Helper{Helper(inventory.Logmon, 99), Helper(inventory.Executor, 100)},
		Rules:   []inventory.RuleSet{{Network: "overlay", Count: 3, Addresses: []string{"10.0.0.2"}, AgentsNetwork: true}},
	}
}

// AddLive adds a healthy allocation with a Docker task "web" on the host's network.
func AddLive(s *inventory.Snapshot, id inventory.AllocID) {
	s.Containers = append(s.Containers, Task(id, "web", inventory.Docker, inventory.StateRunning))
	s.Listed[id] = Allocation(id, inventory.DesiredRun, inventory.StatusRunning, inventory.TaskRunning)
}

// AddLostNetwork adds a live allocation whose pause container was restarted ten minutes ago, without its network.
func AddLostNetwork(s *inventory.Snapshot, id inventory.AllocID) {
	pause, task, network := Pause(id), Task(id, "web", inventory.Docker, inventory.StateRunning), Network(id)
	pause.Started, pause.Namespace.Wired = Ago(10*time.Minute), inventory.No
	task.NetworkMode, task.DependsOn, task.Namespace = "container:"+pause.ID, []string{pause.ID}, pause.Namespace
	network.Namespace, network.Leased = inventory.Namespace{Exists: inventory.No}, inventory.Yes
	a := Allocation(id, inventory.DesiredRun, inventory.StatusRunning, inventory.TaskRunning)
	a.Attached = true
	s.Booted, s.Containers, s.Networks = Ago(48*time.Hour), append(s.Containers, task, pause), append(s.Networks, network)
	s.Listed[id] = a
	s.Witnesses[id] = inventory.Witnesses{Servers: inventory.Found, Allocation: a, Tracked: inventory.Yes}
	s.Traces[id] = inventory.Traces{Scanned: true}
}

// Registration is an allocation's row of the service "shop".
func Registration(id inventory.AllocID) inventory.Registration {
	return inventory.Registration{ID: "_nomad-task-web", Service: "shop", Namespace: "default", Alloc: id, NodeID: NodeID, Address: "192.0.2.1", Port: 20001}
}

// AddRegistration adds the row of an allocation that both witnesses have forgotten.
func AddRegistration(s *inventory.Snapshot, id inventory.AllocID) {
	traces := s.Traces[id]
	traces.TasksRead, traces.RegistrationsRead, traces.Registrations = true, true, []inventory.Registration{Registration(id)}
	s.Traces[id], s.Witnesses[id] = traces, inventory.Witnesses{Servers: inventory.Gone, Tracked: inventory.No}
}

// LoseState stops the agent and takes its node ID, and leaves the directory of an allocation whose
// disk migrates. It returns the notes from before, with which prestart saves that disk.
func LoseState(s *inventory.Snapshot, id inventory.AllocID) inventory.Notes {
	s.Agent.NodeID, s.Agent.Running, s.Listed = "", inventory.No, nil
	s.Traces[id] = inventory.Traces{Directory: AllocDir + "/" + string(id)}
	a := Allocation(id, inventory.DesiredRun, inventory.StatusRunning, inventory.TaskRunning)
	a.KeepsDisk, a.Migrates = true, true
	return inventory.Notes{
		NodeIDs: map[string][]string{AllocDir: {NodeID}}, Allocations: map[inventory.AllocID]inventory.Note{id: inventory.Note{}.With(a)},
	}
}

// AddUnleased adds accept rules for an address that nobody has. They belong to no allocation.
func AddUnleased(s *inventory.Snapshot, _ inventory.AllocID) {
	s.Firewall.Unleased = append(s.Firewall.Unleased, inventory.Unleased{Network: "nomad", Address: "172.26.64.9", Count: 2})
}

// AddBareNamespace adds the namespace of an allocation that has ended and has no network.
func AddBareNamespace(s *inventory.Snapshot, id inventory.AllocID) {
	s.Traces[id] = inventory.Traces{Scanned: true, TasksRead: true, NamespaceFile: inventory.Yes, BareNamespace: inventory.Namespace{Exists: inventory.Yes, Inode: 77}}
	s.Witnesses[id] = inventory.Witnesses{
		Servers: inventory.Found, Allocation: Allocation(id, inventory.DesiredStop, inventory.StatusLost, inventory.TaskRunning), Tracked: inventory.No,
	}
}

// Incidents each add at most one allocation. Between them and LoseState they have something to do for every
// kind of item, once every switch is on.
func Incidents() []func(*inventory.Snapshot, inventory.AllocID) {
	orphan := func(s *inventory.Snapshot, id inventory.AllocID) { AddOrphan(s, id, inventory.StateRunning) }
	return []func(*inventory.Snapshot, inventory.AllocID){orphan, AddLeftovers, AddLostNetwork, AddUnleased, AddRegistration, AddBareNamespace}
}

// EveryKind is a host with all the Incidents.
func EveryKind() *inventory.Snapshot {
	s := Snapshot()
	for i, add := range Incidents() {
		add(s, ID(i+1))
	}
	return s
}
