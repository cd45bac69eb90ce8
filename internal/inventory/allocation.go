package inventory

import (
	"fmt"
	"time"
)

// AllocID is an allocation's full ID: a UUID in lower case.
type AllocID string

// AllocIDLength is the length of every AllocID.
const AllocIDLength = 36

// NamespaceFile is where Nomad mounts the network namespace of a group that has no Docker task.
func (id AllocID) NamespaceFile() string { return "/run/netns/" + string(id) }

// ParseAllocID accepts exactly the form in which Nomad writes an allocation ID.
func ParseAllocID(text string) (AllocID, bool) {
	if len(text) != AllocIDLength {
		return "", false
	}
	for i, c := range []byte(text) {
		wantDash := i == 8 || i == 13 || i == 18 || i == 23
		isHex := c >= '0' && c <= '9' || c >= 'a' && c <= 'f'
		if wantDash && c != '-' || !wantDash && !isHex {
			return "", false
		}
	}
	return AllocID(text), true
}

// Desired is what the servers want of an allocation.
type Desired string

// The desired statuses that Nomad defines.
const (
	DesiredRun   Desired = "run"
	DesiredStop  Desired = "stop"
	DesiredEvict Desired = "evict"
)

// Status is an allocation's client status, as the servers last recorded it.
type Status string

// The client statuses that Nomad defines.
const (
	StatusPending  Status = "pending"
	StatusRunning  Status = "running"
	StatusUnknown  Status = "unknown"
	StatusComplete Status = "complete"
	StatusFailed   Status = "failed"
	StatusLost     Status = "lost"
)

// TaskState is a task's state, as the servers last recorded it.
type TaskState string

// The task states that Nomad defines.
const (
	TaskPending TaskState = "pending"
	TaskRunning TaskState = "running"
	TaskDead    TaskState = "dead"
)

// Job names a job. Any field may be empty.
type Job struct {
	ID        string `json:"id,omitempty"`
	Name      string `json:"name,omitempty"`
	Namespace string `json:"namespace,omitempty"`
	// FromServers is set in a Note, if the servers gave the names. A task's
	// environment gives them too, but a job can change that.
	FromServers bool `json:"from_servers,omitempty"`
}

// Allocation is the little that reaper keeps of the servers' record. The job's specification,
// which may hold secrets, is never decoded.
type Allocation struct {
	ID      AllocID `json:"id"`
	NodeID  string  `json:"node_id"`
	Job     Job     `json:"job"`
	JobType string  `json:"job_type,omitempty"`
	Desired Desired `json:"desired"`
	Status  Status  `json:"status"`
	// Attached reports that the group asks for a bridge or CNI network.
	Attached bool            `json:"attached,omitempty"`
	Modified time.Time       `json:"modified,omitzero"`
	Tasks    map[string]Task `json:"tasks,omitempty"`

	// Name is the job, the group and the index, as in "shop.web[0]". A replacement has the same.
	Name        string `json:"name,omitempty"`
	CreateIndex uint64 `json:"create_index,omitempty"`
	// Previous is the allocation that this one replaces. KeepsDisk reports that the group's disk is
	// sticky or migrates, so that the previous directory's data is wanted.
	Previous  AllocID `json:"previous,omitempty"`
	KeepsDisk bool    `json:"keeps_disk,omitempty"`
	// Migrates reports that Nomad copies that data, even from another node.
	Migrates bool `json:"migrates,omitempty"`
	// Ports are the host's ports that Nomad gave it.
	Ports      []int      `json:"ports,omitempty"`
	Created    time.Time  `json:"created,omitzero"`
	JobVersion JobVersion `json:"job_version,omitzero"`
	// HasServices reports that the group or a task has a service in Nomad's own catalogue.
	HasServices bool `json:"has_services,omitempty"`
}

// Task is one task of an Allocation. Driver is empty if the job does not describe the task.
type Task struct {
	Driver   string    `json:"driver,omitempty"`
	Hook     string    `json:"hook,omitempty"`
	Sidecar  bool      `json:"sidecar,omitempty"`
	State    TaskState `json:"state,omitempty"`
	Started  time.Time `json:"started,omitzero"`
	Finished time.Time `json:"finished,omitzero"`
	// Killing reports that the client has begun to stop the task for good.
	Killing bool `json:"killing,omitempty"`
	// Readopted reports that the client has received the task again since it last started it, as after a loss of state.db.
	Readopted bool `json:"readopted,omitempty"`
	// LogsOff reports that the job has Nomad collect none of its output.
	LogsOff bool `json:"logs_off,omitempty"`
	// KillSignal and KillTimeout are how the job asks to be stopped.
	KillSignal  string        `json:"kill_signal,omitempty"`
	KillTimeout time.Duration `json:"kill_timeout_ns,omitempty"`
	// ShutdownDelay is how long the client waits before that: its own delay, and its group's.
	ShutdownDelay time.Duration `json:"shutdown_delay_ns,omitempty"`
	// Templates are the files that its templates render, named from the allocation's directory.
	Templates []string `json:"templates,omitempty"`
}

// Poststop reports whether the task starts only once the others have ended.
func (t Task) Poststop() bool { return t.Hook == "poststop" }

// Live reports whether the servers want the allocation and have not seen it end.
func (a Allocation) Live() bool {
	return a.Desired == DesiredRun && (a.Active() || a.Status == StatusUnknown)
}

// Active reports whether the client is in touch and has not ended the allocation.
func (a Allocation) Active() bool { return a.Status == StatusPending || a.Status == StatusRunning }

// Stopping reports whether the servers have told the allocation to stop.
func (a Allocation) Stopping() bool { return a.Desired == DesiredStop || a.Desired == DesiredEvict }

// Ended reports whether the client has called the allocation complete or failed. Tasks may still
// run: Nomad reports failure while siblings stop, and before poststop tasks start.
func (a Allocation) Ended() bool { return a.Status == StatusComplete || a.Status == StatusFailed }

// String gives the two statuses, as in "stop/running".
func (a Allocation) String() string { return fmt.Sprintf("%s/%s", a.Desired, a.Status) }
