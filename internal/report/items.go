package report

import (
	"time"

	"reaper/internal/inventory"
	"reaper/internal/policy"
	"reaper/internal/sweep"
)

// Items is the part of the JSON report that has a list for each kind of item.
type Items struct {
	Containers  []Container `json:"containers"`
	Processes   []Process   `json:"processes"`
	Networks    []Network   `json:"networks"`
	Firewall    []Rules     `json:"firewall_rules"`
	Helpers     []Helper    `json:"helpers"`
	Secrets     []Secrets   `json:"secrets"`
	Directories []Directory `json:"directories"`
	Repairs     []Network   `json:"repairs"`
}

func noItems() Items {
	return Items{[]Container{}, []Process{}, []Network{}, []Rules{}, []Helper{}, []Secrets{}, []Directory{}, []Network{}}
}

// Entry is what items of every kind have in common.
type Entry struct {
	AllocID   inventory.AllocID `json:"alloc_id"`
	Job       string            `json:"job"`
	Namespace string            `json:"namespace"`
	Action    policy.Action     `json:"action"`
	Reason    policy.Reason     `json:"reason"`
	Evidence  string            `json:"evidence"`
	Orphan    bool              `json:"orphan"`
	Outcome   sweep.Status      `json:"outcome,omitempty"`
	Error     string            `json:"error,omitempty"`
	Note      string            `json:"note,omitempty"`
}

// Container is one container and its fate.
type Container struct {
	ID      string           `json:"id"`
	Name    string           `json:"name"`
	Engine  inventory.Engine `json:"engine"`
	Socket  string           `json:"socket"`
	Kind    inventory.Role   `json:"kind"`
	Task    string           `json:"task"`
	Image   string           `json:"image"`
	State   inventory.State  `json:"state"`
	Created time.Time        `json:"created"`
	Entry
}

// Process is one task that runs as plain processes, and its fate.
type Process struct {
	Task   string `json:"task"`
	PIDs   []int  `json:"pids"`
	Ports  []int  `json:"ports"`
	Cgroup string `json:"cgroup"`
	Entry
}

// Network is one network attachment, or its repair, and its fate.
type Network struct {
	Network   string   `json:"network"`
	Interface string   `json:"interface"`
	Addresses []string `json:"addresses"`
	Entry
}

// Rules is one set of firewall rules and its fate.
type Rules struct {
	Network   string   `json:"network"`
	Count     int      `json:"count"`
	Addresses []string `json:"addresses"`
	Ports     []int    `json:"ports"`
	Entry
}

// Helper is one helper process and its fate.
type Helper struct {
	Program inventory.Program `json:"program"`
	Task    string            `json:"task"`
	PID     int               `json:"pid"`
	Bytes   int64             `json:"memory_bytes"`
	Entry
}

// Secrets is the secrets of one allocation and their fate.
type Secrets struct {
	Paths []string `json:"paths"`
	Entry
}

// Directory is one allocation's directory and its fate. Bytes is a lower bound unless Measured.
type Directory struct {
	Path     string `json:"path"`
	Bytes    int64  `json:"bytes"`
	Measured bool   `json:"measured"`
	Entry
}

func (d *Document) add(a policy.Allocation, e sweep.Entry) {
	entry := Entry{
		AllocID: a.ID, Job: a.Job.Name, Namespace: a.Job.Namespace, Action: e.Action, Reason: e.Reason, Evidence: e.Evidence,
		Orphan: e.Orphan, Outcome: e.Status, Error: e.Error, Note: e.Note,
	}
	switch s := e.Subject.(type) {
	case policy.Container:
		d.Totals.Containers.add(e)
		d.Containers = append(d.Containers, Container{
			ID: s.ID, Name: s.Name, Engine: s.Engine, Socket: s.Socket, Kind: s.Identity.Role, Task: s.Identity.Task,
			Image: s.Image, State: s.State, Created: s.Created.UTC(), Entry: entry,
		})
	case policy.Process:
		pids := []int{}
		for _, member := range s.Members {
			pids = append(pids, member.PID)
		}
		d.Totals.Processes.add(e)
		d.Processes = append(d.Processes, Process{s.Name, pids, list(s.Ports), s.Cgroup, entry})
	case policy.Network:
		d.Totals.Networks.add(e)
		d.Networks = append(d.Networks, Network{s.Name, s.Interface, list(s.Addresses), entry})
	case policy.FirewallRules:
		d.Totals.Firewall.add(e)
		d.Firewall = append(d.Firewall, Rules{s.Network, s.Count, list(s.Addresses), list(s.Ports), entry})
	case policy.Helper:
		d.Totals.Helpers.add(e)
		d.Helpers = append(d.Helpers, Helper{s.Program, s.Task, s.PID, s.Bytes, entry})
	case policy.Secrets:
		d.Totals.Secrets.add(e)
		d.Secrets = append(d.Secrets, Secrets{list(s.Paths), entry})
	case policy.Directory:
		d.Totals.Directories.add(e)
		d.Directories = append(d.Directories, Directory{s.Path, s.Bytes, s.Measured, entry})
	case policy.Repair:
		d.Totals.Repairs.add(e)
		d.Repairs = append(d.Repairs, Network{s.Name, s.Interface, list(s.Addresses), entry})
	}
}

// KindEntry is an entry with the kind of its item.
type KindEntry struct {
	Kind policy.Kind
	Entry
}

// Entries lists the entries of every kind, for a reader of the report.
func (all Items) Entries() []KindEntry {
	entries := appendEntries(nil, policy.KindContainer, all.Containers)
	entries = appendEntries(entries, policy.KindProcess, all.Processes)
	entries = appendEntries(entries, policy.KindNetwork, all.Networks)
	entries = appendEntries(entries, policy.KindRules, all.Firewall)
	entries = appendEntries(entries, policy.KindHelper, all.Helpers)
	entries = appendEntries(entries, policy.KindSecrets, all.Secrets)
	entries = appendEntries(entries, policy.KindDirectory, all.Directories)
	return appendEntries(entries, policy.KindRepair, all.Repairs)
}

func (e Entry) entry() Entry { return e }

func appendEntries[T interface{ entry() Entry }](entries []KindEntry, kind policy.Kind, items []T) []KindEntry {
	for _, item := range items {
		entries = append(entries, KindEntry{kind, item.entry()})
	}
	return entries
}
