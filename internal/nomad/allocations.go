package nomad

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"

	"reaper/internal/inventory"
)

var errNoLeader = errors.New("the answer is not the leader's; the agent is stopping, or the servers have no leader")

// List is a node's allocations, as far as the token may see them.
type List struct {
	Allocations map[inventory.AllocID]inventory.Allocation
	// Index is what a blocking query waits to see passed.
	Index uint64
}

// NodeAllocations lists a node's allocations.
func (c *Client) NodeAllocations(ctx context.Context, nodeID string) (map[inventory.AllocID]inventory.Allocation, error) {
	list, err := c.AwaitAllocations(ctx, nodeID, 0, 0)
	return list.Allocations, err
}

// AwaitAllocations lists a node's allocations once their index passes the given one, or the wait
// is over. With index 0 it answers at once.
func (c *Client) AwaitAllocations(ctx context.Context, nodeID string, index uint64, wait time.Duration) (List, error) {
	allocations := map[inventory.AllocID]inventory.Allocation{}
	r, err := c.get(ctx, "/v1/node/"+nodeID+"/allocations", blocking(index, wait), func(body io.Reader) error {
		// Each entry carries its whole job, so they are decoded one at a time.
		decoder := json.NewDecoder(body)
		if token, err := decoder.Token(); err != nil || token != json.Delim('[') {
			return errors.New("it is not a list of allocations")
		}
		for decoder.More() {
			var a allocation
			if err := decoder.Decode(&a); err != nil {
				return err
			}
			allocations[a.ID] = a.plain()
		}
		_, err := decoder.Token()
		return err
	})
	if err != nil {
		return List{}, err
	}
	if !r.leader || r.index == 0 {
		return List{}, errNoLeader
	}
	return List{Allocations: allocations, Index: r.index}, nil
}

// Lookup asks the leader about one allocation.
func (c *Client) Lookup(ctx context.Context, id inventory.AllocID) (inventory.Answer, inventory.Allocation, error) {
	var a allocation
	r, err := c.get(ctx, "/v1/allocation/"+string(id), api.QueryOptions{}, into(&a))
	// The exact body rules out a proxy's 404.
	notFound := r.status == http.StatusNotFound && r.refusal == "alloc not found"
	switch {
	case r.status == http.StatusInternalServerError && strings.Contains(r.refusal, "Unknown allocation"):
		return inventory.Hidden, inventory.Allocation{}, nil
	case err != nil && !notFound:
		return inventory.NoAnswer, inventory.Allocation{}, err
	case !r.leader:
		return inventory.NoAnswer, inventory.Allocation{}, errNoLeader
	case notFound:
		return inventory.Gone, inventory.Allocation{}, nil
	case a.ID != id:
		return inventory.NoAnswer, inventory.Allocation{}, errors.New("the reply is about another allocation")
	}
	plain := a.plain()
	if a.refused() && c.hasNoRunner(ctx, id) {
		for name, task := range plain.Tasks {
			if task.Started.IsZero() {
				task.State = inventory.TaskDead
				plain.Tasks[name] = task
			}
		}
	}
	return inventory.Found, plain, nil
}

// hasNoRunner reports whether the allocation's client says that it is not working on it. A client that has refused
// one may take it on at a second attempt, and tells the servers nothing until its set-up has ended.
func (c *Client) hasNoRunner(ctx context.Context, id inventory.AllocID) bool {
	r, _ := c.get(ctx, "/v1/client/allocation/"+string(id)+"/stats", api.QueryOptions{}, func(io.Reader) error { return nil })
	return r.status == http.StatusNotFound && strings.Contains(r.refusal, "Unknown allocation")
}

func into[T allocation | node | []nodeStub | nodeMeta | agentSelf | job | []registration | []namespaceServices | api.HostVolume | []api.HostVolumeStub](target *T) func(io.Reader) error {
	return func(body io.Reader) error { return json.NewDecoder(body).Decode(target) }
}

// allocation names the only fields that are decoded. The rest holds variables and templates.
type allocation struct {
	ID                     inventory.AllocID
	Name                   string
	NodeID                 string
	CreateIndex            uint64
	PreviousAllocation     string
	AllocatedResources     resources
	Namespace              string
	JobID                  string
	TaskGroup              string
	DesiredStatus          inventory.Desired
	ClientStatus           inventory.Status
	ClientDescription      string
	CreateTime, ModifyTime int64
	TaskStates             map[string]struct {
		State                 inventory.TaskState
		StartedAt, FinishedAt time.Time
		Events                []taskEvent
	}
	Job struct {
		Name, Type           string
		Version, CreateIndex uint64
		TaskGroups           []struct {
			Name          string
			Networks      []struct{ Mode string }
			EphemeralDisk struct{ Sticky, Migrate bool }
			Services      []service
			ShutdownDelay time.Duration
			Tasks         []struct {
				Name, Driver  string
				KillSignal    string
				KillTimeout   time.Duration
				ShutdownDelay time.Duration
				Templates     []struct{ DestPath string }
				LogConfig     struct{ Disabled bool }
				Services      []service
				Lifecycle     struct {
					Hook    string
					Sidecar bool
				}
			}
		}
	}
}

type taskEvent struct{ Type string }

type service struct{ Provider string }

func anyNative(services []service) bool { return slices.Contains(services, service{"nomad"}) }

// resources holds an allocation's ports. A job that has its network block in a task, as old ones
// do, has them under that task.
type resources struct {
	Shared struct {
		Ports    []port
		Networks []network
	}
	Tasks map[string]struct{ Networks []network }
}

type network struct{ ReservedPorts, DynamicPorts []port }

type port struct{ Value int }

func (r resources) ports() []int {
	all, networks := r.Shared.Ports, r.Shared.Networks
	for _, task := range r.Tasks {
		networks = append(networks, task.Networks...)
	}
	for _, n := range networks {
		all = slices.Concat(all, n.ReservedPorts, n.DynamicPorts)
	}
	var numbers []int
	for _, p := range all {
		if p.Value > 0 {
			numbers = append(numbers, p.Value)
		}
	}
	slices.Sort(numbers)
	return slices.Compact(numbers)
}

// inAllocDir names a template's destination from the allocation's directory.
func inAllocDir(task, destination string) string {
	return path.Join(task, strings.NewReplacer("${NOMAD_TASK_DIR}", "local", "${NOMAD_ALLOC_DIR}", "../alloc").Replace(destination))
}

// refused reports whether the client has failed to take the allocation on, as when a driver is down. Unless it
// tries again, it starts no task of it and cleans nothing up, but goes on tracking it and never calls the tasks dead.
func (a allocation) refused() bool {
	return a.ClientStatus == inventory.StatusFailed && strings.HasPrefix(a.ClientDescription, "Unable to add allocation")
}

func (a allocation) plain() inventory.Allocation {
	plain := inventory.Allocation{
		ID: a.ID, NodeID: a.NodeID, Desired: a.DesiredStatus, Status: a.ClientStatus, JobType: a.Job.Type,
		Job:   inventory.Job{ID: a.JobID, Name: a.Job.Name, Namespace: a.Namespace},
		Tasks: map[string]inventory.Task{},
		Name:  a.Name, CreateIndex: a.CreateIndex, Ports: a.AllocatedResources.ports(), JobVersion: inventory.JobVersion{CreateIndex: a.Job.CreateIndex, Version: a.Job.Version},
	}
	plain.Previous, _ = inventory.ParseAllocID(a.PreviousAllocation)
	if a.CreateTime > 0 {
		plain.Created = time.Unix(0, a.CreateTime).UTC()
	}
	if a.ModifyTime > 0 {
		plain.Modified = time.Unix(0, a.ModifyTime).UTC()
	}
	for _, group := range a.Job.TaskGroups {
		if group.Name != a.TaskGroup {
			continue
		}
		plain.KeepsDisk = group.EphemeralDisk.Sticky || group.EphemeralDisk.Migrate
		plain.Migrates, plain.HasServices = group.EphemeralDisk.Migrate, anyNative(group.Services)
		for _, network := range group.Networks {
			plain.Attached = plain.Attached || network.Mode == "bridge" || strings.HasPrefix(network.Mode, "cni/")
		}
		for _, task := range group.Tasks {
			plain.HasServices = plain.HasServices || anyNative(task.Services)
			var templates []string
			for _, template := range task.Templates {
				templates = append(templates, inAllocDir(task.Name, template.DestPath))
			}
			plain.Tasks[task.Name] = inventory.Task{
				Driver: task.Driver, Hook: task.Lifecycle.Hook, Sidecar: task.Lifecycle.Sidecar, ShutdownDelay: group.ShutdownDelay + task.ShutdownDelay,
				KillSignal: task.KillSignal, KillTimeout: task.KillTimeout, Templates: templates, LogsOff: task.LogConfig.Disabled,
			}
		}
	}
	for name, state := range a.TaskStates {
		task := plain.Tasks[name]
		task.State, task.Started, task.Finished = state.State, state.StartedAt, state.FinishedAt
		task.Killing = slices.Contains(state.Events, taskEvent{api.TaskKilling})
		for _, event := range state.Events {
			task.Readopted = event.Type == api.TaskReceived && !task.Started.IsZero() || task.Readopted && event.Type != api.TaskStarted
		}
		plain.Tasks[name] = task
	}
	return plain
}
