package inventory

import (
	"maps"
	"slices"
	"time"
)

// Notes is what reaper remembers of this host across restarts.
type Notes struct {
	Allocations map[AllocID]Note `json:"allocations,omitempty"`
	// NodeIDs lists, by alloc_dir, the node IDs that were read from that agent's client-id.
	NodeIDs map[string][]string `json:"node_ids,omitempty"`
	// Namesakes lists, by alloc_dir, the other nodes that were found to have the name, datacenter and HTTP address of that agent's.
	Namesakes map[string][]string `json:"namesakes,omitempty"`
	Clock     Clock               `json:"clock,omitzero"`
	Firewall  FirewallNotes       `json:"firewall,omitzero"`
	// ScanDue reports that an allocation may have ended before its services' names were noted, so that
	// only a reading of the whole catalogue can find its rows.
	ScanDue bool `json:"scan_due,omitempty"`
	// Lost is when notes were last found damaged. Whatever is older may have had one.
	Lost time.Time `json:"lost,omitzero"`
	// Unsaved reports that they are to be written even if nothing in them changes. They were read from
	// files that are damaged or of an older format, or that a full disk has left in memory.
	Unsaved bool `json:"-"`
}

// FirewallNotes is what a reload of the firewall would take the evidence of.
type FirewallNotes struct {
	// AdminRules is Firewall.AdminRules, for the chains that had any.
	AdminRules map[string][]string `json:"admin_rules,omitempty"`
	// Calm has Firewall.Calm under the ID of the boot.
	Calm map[string]uint32 `json:"calm,omitempty"`
	// NativeMasquerade is Path.NativeMasquerade, by the network's name.
	NativeMasquerade map[string]Fact `json:"native_masquerade,omitempty"`
}

// NodeIDsOf lists the node IDs that the agent has had.
func (n Notes) NodeIDsOf(agent Agent) []string { return idsOf(agent, n.NodeIDs) }

// NamesakesOf lists the agent's namesakes. Each is an ID that it had between two passes, or else another host's.
func (n Notes) NamesakesOf(agent Agent) []string { return idsOf(agent, n.Namesakes) }

func idsOf(agent Agent, byAllocDir map[string][]string) (ids []string) {
	for _, dir := range agent.AllocDirs {
		ids = append(ids, byAllocDir[dir]...)
	}
	return ids
}

// OwnNode reports whether the agent has, or has had, that node ID.
func (n Notes) OwnNode(agent Agent, nodeID string) bool {
	return nodeID == agent.NodeID || slices.Contains(n.NodeIDsOf(agent), nodeID)
}

// Note is what reaper remembers of one allocation, for when the servers have forgotten it.
type Note struct {
	// AllocDir is the alloc_dir in which it was seen, or empty in a note from before that was kept.
	AllocDir string `json:"alloc_dir,omitempty"`
	Job      Job    `json:"job,omitzero"`
	// Tasks is empty unless the servers have described the group. KeepsDisk and Migrates then hold too.
	Tasks     map[string]Task `json:"tasks,omitempty"`
	KeepsDisk bool            `json:"keeps_disk,omitempty"`
	Migrates  bool            `json:"migrates,omitempty"`
	// Ports are those of the host on which its tasks themselves listen.
	Ports    []int    `json:"ports,omitempty"`
	Services Services `json:"services,omitzero"`
	Failure  Failure  `json:"failure,omitzero"`
	// Asked reports that the servers have answered about it, if only that they do not know it.
	Asked bool `json:"asked,omitempty"`
	// Forgotten is when they were first found not to know it, while the client still tracked it.
	Forgotten time.Time `json:"forgotten,omitzero"`
	// Tied reports that it has had a directory in that alloc_dir, however empty, or that the client has tracked it.
	Tied bool `json:"tied,omitempty"`
	// Proved reports that its directory has been shown to be an allocation's, and no volume.
	Proved bool `json:"proved,omitempty"`
	// Used reports that something outside the allocation has been seen to use its directory.
	Used bool `json:"used,omitempty"`
	// Idle is since when nothing has run in its directory or used it.
	Idle Moment `json:"idle,omitzero"`
	// Missing is since when the host has shown nothing of it.
	Missing Moment `json:"missing,omitzero"`
}

// Services is what is known of an allocation's rows in Nomad's service catalogue.
type Services struct {
	// Declared reports that its job has such services.
	Declared bool `json:"declared,omitempty"`
	// Names are those under which it was seen to be registered. NamedFor is the job's version at the time.
	Names    []string    `json:"names,omitempty"`
	NamedFor *JobVersion `json:"named_for_job,omitempty"`
	// Cleared reports that it was seen to have no row, after it had stopped being live here.
	Cleared bool `json:"cleared,omitempty"`
}

// MayRemain reports whether the catalogue may still have rows of it.
func (s Services) MayRemain() bool { return s.Declared && !s.Cleared }

// Failure is the end of a system job's allocation that failed or was lost.
type Failure struct {
	At time.Time `json:"at"`
	// Name, CreateIndex and JobVersion are the allocation's.
	Name        string     `json:"name"`
	CreateIndex uint64     `json:"create_index"`
	JobVersion  JobVersion `json:"job"`
	// Settled reports that another has followed it, that its job has been stopped or changed, or that the
	// node took no work. Nomad evaluates the job by itself when the node takes work again.
	Settled bool `json:"settled,omitempty"`
}

// Open reports whether the job may still be down here.
func (f Failure) Open() bool { return !f.At.IsZero() && !f.Settled }

// With returns the note with what the servers' record says. A zero record adds nothing.
func (n Note) With(a Allocation) Note {
	if a.ID == "" {
		return n
	}
	n.Job, n.Asked, n.Proved = a.Job, true, true
	n.Job.FromServers = true
	n.Services.Declared = n.Services.Declared || a.HasServices
	if !a.Attached {
		n.Ports = a.Ports
	}
	if a.JobType == "system" && (a.Status == StatusFailed || a.Status == StatusLost) {
		n.Failure = Failure{At: a.Modified, Name: a.Name, CreateIndex: a.CreateIndex, JobVersion: a.JobVersion, Settled: n.Failure.Settled}
	} else {
		n.Failure = Failure{}
	}
	tasks := map[string]Task{}
	for name, task := range a.Tasks {
		if task.Driver != "" {
			tasks[name] = Task{
				Driver: task.Driver, Hook: task.Hook, Templates: task.Templates,
				KillSignal: task.KillSignal, KillTimeout: task.KillTimeout, ShutdownDelay: task.ShutdownDelay,
			}
		}
	}
	if len(tasks) > 0 {
		n.Tasks, n.KeepsDisk, n.Migrates = tasks, a.KeepsDisk, a.Migrates
	}
	return n
}

// Adopt adds what releases before the notes kept: since when each directory was idle, and its job.
// It leaves the notes that are already there alone.
func (n *Notes) Adopt(idleSince map[AllocID]time.Time, jobs map[AllocID]Job) {
	for _, id := range slices.Concat(slices.Collect(maps.Keys(idleSince)), slices.Collect(maps.Keys(jobs))) {
		if n.Allocations == nil {
			n.Allocations = map[AllocID]Note{}
		}
		if _, noted := n.Allocations[id]; !noted {
			n.Allocations[id] = Note{Job: jobs[id], Proved: jobs[id] != Job{}, Idle: Moment{Date: idleSince[id]}}
		}
	}
}
