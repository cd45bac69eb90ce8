// Package sample builds inventory values for tests.
package sample

import (
	"fmt"
	"time"

	"reaper/internal/inventory"
)

// The host that every sample is on.
const (
	AllocDir = "/opt/nomad/alloc"
	NodeID   = "99999999-0000-0000-0000-000000000000"
)

// Now is the moment of every sample snapshot. It is where the clock of testing/synctest starts.
func Now() time.Time { return time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC) }

// Ago is a moment before Now.
func Ago(d time.Duration) time.Time { return Now().Add(-d) }

// ID is the nth allocation ID.
func ID(n int) inventory.AllocID {
	return inventory.AllocID(fmt.Sprintf("%08x-0000-4000-8000-00000000000a", n))
}

// Task is an inspected task container of the job "shop", an hour old. If it has exited, it did so
// half an hour ago. Its ID is "<name>@<short allocation ID>".
func Task(id inventory.AllocID, name string, engine inventory.Engine, state inventory.State) inventory.Container {
	c := inventory.Container{
		ID: name + "@" + inventory.Short(id), Name: name + "-" + string(id), Engine: engine, Socket: string(engine), Image: "shop:1",
		State: state, Created: Ago(time.Hour), Inspected: true, Job: inventory.Job{Name: "shop", Namespace: "default"},
		AllocBinds: []string{AllocDir + "/" + string(id) + "/alloc"},
	}
	if engine == inventory.Docker {
		c.AllocLabel = string(id)
	}
	if state.Exited() {
		c.Finished = Ago(30 * time.Minute)
	}
	return c
}

// Wired is a working network namespace.
func Wired() inventory.Namespace {
	return inventory.Namespace{Exists: inventory.Yes, Inode: 40, Wired: inventory.Yes}
}

// Pause is a running, wired pause container, an hour old. Its ID is "pause@<short allocation ID>".
func Pause(id inventory.AllocID) inventory.Container {
	return inventory.Container{
		ID: "pause@" + inventory.Short(id), Name: "nomad_init_" + string(id), Engine: inventory.Docker, Socket: string(inventory.Docker),
		Image: "pause:3", State: inventory.StateRunning, Created: Ago(time.Hour), Inspected: true,
		AllocLabel: string(id), NetworkMode: "none", Namespace: Wired(), MountNS: 1,
	}
}

// Network is a wired bridge attachment. Its file is "network@<short allocation ID>".
func Network(id inventory.AllocID) inventory.Network {
	return inventory.Network{
		Alloc: id, File: "network@" + inventory.Short(id), Name: "nomad", Interface: "eth0", Addresses: []string{"172.26.64.2"},
		Created: Ago(time.Hour), NamespacePath: "/run/netns/" + string(id), Namespace: Wired(),
	}
}

// ProcessTask is a task of a process driver, an hour old, whose one process listens on port 8080.
// Its executor has the process ID before that one's.
func ProcessTask(name string, pid int) inventory.ProcessTask {
	return inventory.ProcessTask{
		Name: name, Executor: inventory.ProcessID{PID: pid - 1}, Cgroup: "/nomad/" + name, Started: Ago(time.Hour), Ports: []int{8080},
		Members: []inventory.Member{{ProcessID: inventory.ProcessID{PID: pid}, Command: "httpd", Main: true}},
	}
}

// Helper is a helper of the task "web", an hour old, with 26 MiB of memory.
func Helper(program inventory.Program, pid int) inventory.Helper {
	return inventory.Helper{ProcessID: inventory.ProcessID{PID: pid}, Program: program, Task: "web", Started: Ago(time.Hour), Bytes: 26 << 20}
}

// Allocation is a service on this node with the one Docker task "web", last changed half an hour ago.
func Allocation(id inventory.AllocID, desired inventory.Desired, status inventory.Status, task inventory.TaskState) inventory.Allocation {
	return inventory.Allocation{
		ID: id, NodeID: NodeID, Job: inventory.Job{ID: "shop", Name: "shop", Namespace: "default"}, JobType: "service",
		Desired: desired, Status: status, Modified: Ago(30 * time.Minute),
		Tasks: map[string]inventory.Task{"web": {Driver: "docker", State: task, Started: Ago(time.Hour)}},
	}
}

// Agent is an agent that has been up for a day.
func Agent() inventory.Agent {
	return inventory.Agent{NodeID: NodeID, AllocDirs: []string{AllocDir}, Running: inventory.Yes, Started: Ago(24 * time.Hour)}
}

// Snapshot is an empty host on which every source has answered.
func Snapshot() *inventory.Snapshot {
	return &inventory.Snapshot{
		Taken: Now(), Agent: Agent(), Paused: inventory.No, AllocDirRead: true,
		Sources: []inventory.Source{
			{Name: inventory.SourceDocker}, {Name: inventory.SourcePodman}, {Name: inventory.SourceNomad},
			{Name: inventory.SourceCNI}, {Name: inventory.SourceHost},
		},
		Listed:    map[inventory.AllocID]inventory.Allocation{},
		Witnesses: map[inventory.AllocID]inventory.Witnesses{},
		Traces:    map[inventory.AllocID]inventory.Traces{},
	}
}

// AddOrphan adds an allocation that both witnesses have forgotten: a Docker task "web" in the
// given state, a pause container and a network.
func AddOrphan(s *inventory.Snapshot, id inventory.AllocID, state inventory.State) {
	s.Containers = append(s.Containers, Task(id, "web", inventory.Docker, state), Pause(id))
	s.Networks = append(s.Networks, Network(id))
	s.Witnesses[id] = inventory.Witnesses{Servers: inventory.Gone, Tracked: inventory.No}
	s.Traces[id] = inventory.Traces{Scanned: true}
}

// Fail makes a source of the snapshot fail.
func Fail(s *inventory.Snapshot, name inventory.SourceName) {
	s.Sources = append(s.Sources, inventory.Source{Name: name, Address: "elsewhere", Error: "no answer"})
}
