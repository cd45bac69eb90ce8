package policy

import (
	"cmp"
	"fmt"
	"time"

	"reaper/internal/inventory"
)

// Item is one thing on the host, with its fate.
type Item struct {
	// Key names it from pass to pass, Name names it to people, and Since is when it came to be, or zero.
	Key   string
	Kind  Kind
	Name  string
	Since time.Time
	Decision
	Subject Subject

	// settled marks a decision that no later hold may restate.
	settled bool
	// alone marks an item that goes although its allocation stays.
	alone bool
	// cause is that of the hold which keeps it.
	cause keepCause
}

// Kind is a kind of item. Tables, JSON, logs and metric labels all carry it.
type Kind string

// The kinds.
const (
	KindContainer Kind = "container"
	KindProcess   Kind = "process"
	KindNetwork   Kind = "network"
	KindRules     Kind = "rules"
	KindHelper    Kind = "helper"
	KindSecrets   Kind = "secrets"
	KindDirectory Kind = "directory"
	KindRepair    Kind = "repair"
)

// Kinds lists every kind, in the order in which an allocation's items are listed.
func Kinds() []Kind {
	return []Kind{KindContainer, KindProcess, KindNetwork, KindRules, KindHelper, KindSecrets, KindDirectory, KindRepair}
}

// Action is what a pass does with an item of this kind, unless it keeps it.
func (k Kind) Action() Action {
	switch k {
	case KindNetwork, KindRules:
		return Release
	case KindProcess, KindHelper:
		return Stop
	case KindRepair:
		return Reconnect
	}
	return Remove
}

// Noun is the object of the kind's action.
func (k Kind) Noun() string {
	switch k {
	case KindRules:
		return "firewall rules"
	case KindRepair:
		return "network"
	}
	return string(k)
}

// Subject is what an item is about. The linter fails a type switch that leaves one out.
//
//sumtype:decl
type Subject interface {
	// item fills in all but the decision.
	item(id inventory.AllocID) Item
}

// NewItem makes the item of a subject that belongs to the allocation.
func NewItem(id inventory.AllocID, subject Subject, d Decision) Item {
	item := subject.item(id)
	item.Subject, item.Decision = subject, d
	return item
}

// Container is a container, and whose it is.
type Container struct {
	inventory.Container
	Identity inventory.Identity
}

// Process is a task that runs as plain processes, together with its executor.
type Process struct {
	inventory.ProcessTask
	// ExecutorBytes is the executor's private memory.
	ExecutorBytes int64
}

// Network is a network attachment.
type Network struct{ inventory.Network }

// FirewallRules is a set of firewall rules that no attachment accounts for.
type FirewallRules struct{ inventory.RuleSet }

// Helper is a process that Nomad started to serve a task.
type Helper struct{ inventory.Helper }

// Secrets is the secrets of all the tasks in an allocation's directory.
type Secrets struct {
	Directory string
	Paths     []string
}

// Directory is an allocation's directory.
type Directory struct {
	Path string
	inventory.Contents
}

// Repair is a live allocation's network that its pause container has lost.
type Repair struct {
	inventory.Network
	Pause inventory.Container
}

func (c Container) item(inventory.AllocID) Item {
	return Item{Key: c.ID, Kind: KindContainer, Name: c.Name, Since: c.Created}
}

func (p Process) item(id inventory.AllocID) Item {
	return Item{Key: fmt.Sprintf("process %s %s %s", id, p.Name, p.Cgroup), Kind: KindProcess, Name: p.Name, Since: p.Started}
}

func (n Network) item(inventory.AllocID) Item {
	return Item{Key: n.File, Kind: KindNetwork, Name: n.Name, Since: n.Created}
}

func (r FirewallRules) item(id inventory.AllocID) Item {
	return Item{Key: fmt.Sprintf("rules %s %s %s", id, r.Network, r.NativeTable), Kind: KindRules, Name: cmp.Or(r.Network, "unnamed")}
}

func (h Helper) item(inventory.AllocID) Item {
	return Item{Key: fmt.Sprintf("helper %d %d", h.PID, h.StartTicks), Kind: KindHelper, Name: fmt.Sprintf("%s %d", h.Program, h.PID), Since: h.Started}
}

func (s Secrets) item(id inventory.AllocID) Item {
	return Item{Key: "secrets " + string(id), Kind: KindSecrets, Name: s.Directory}
}

func (d Directory) item(id inventory.AllocID) Item {
	return Item{Key: "directory " + string(id), Kind: KindDirectory, Name: d.Path, Since: d.Created}
}

func (r Repair) item(inventory.AllocID) Item {
	return Item{Key: "repair " + r.File, Kind: KindRepair, Name: r.Name, Since: r.Pause.Started}
}

// RunningTask reports whether the item is a task that may hold processes.
func (it Item) RunningTask() bool {
	if c, ok := it.Subject.(Container); ok {
		return c.RunningTask()
	}
	p, ok := it.Subject.(Process)
	return ok && len(p.Members) > 0
}

// Stops reports whether carrying out the decision stops a running task.
func (it Item) Stops() bool { return it.Acts() && it.RunningTask() }

// RunningTask reports whether the container is a task that may hold processes.
func (c Container) RunningTask() bool {
	return c.Identity.Role == inventory.RoleTask && c.State.Running()
}

// candidate reports whether the container is ours, or may turn out to be once inspected.
func (c Container) candidate() bool {
	return c.Identity.Owner == inventory.Ours || c.Identity.Owner == inventory.Presumed
}

// IsPause reports whether it is, or may turn out to be, a pause container of this agent's.
func (c Container) IsPause() bool { return c.candidate() && c.Identity.Role == inventory.RolePause }

func (c Container) isTask() bool { return c.candidate() && c.Identity.Role == inventory.RoleTask }
