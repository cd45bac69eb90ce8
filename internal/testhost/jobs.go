package testhost

import (
	"context"
	"fmt"
	"slices"

	"github.com/hashicorp/nomad/api"
)

// Submit registers a job, and does not wait for it.
func (h *Host) Submit(ctx context.Context, job *api.Job) error {
	if _, _, err := h.Server().Jobs().Register(job, write(ctx)); err != nil {
		return fmt.Errorf("register job %s: %w", *job.ID, err)
	}
	return nil
}

// RunJob submits a job, and returns the ID of an allocation of it once that runs.
func (h *Host) RunJob(ctx context.Context, job *api.Job) (string, error) {
	if err := h.Submit(ctx, job); err != nil {
		return "", err
	}
	return h.AwaitRunning(ctx, *job.ID)
}

// StopJob stops a job of the default namespace, and does not wait for its allocations.
func (h *Host) StopJob(ctx context.Context, id string) error {
	if _, _, err := h.Server().Jobs().Deregister(id, false, write(ctx)); err != nil {
		return fmt.Errorf("stop job %s: %w", id, err)
	}
	return nil
}

// Allocations lists what the server knows, in every namespace and on every node.
func (h *Host) Allocations(ctx context.Context) ([]*api.AllocationListStub, error) {
	options := query(ctx)
	options.Namespace = api.AllNamespacesNamespace
	allocs, _, err := h.Server().Allocations().List(options)
	if err != nil {
		return nil, fmt.Errorf("list allocations: %w", err)
	}
	return allocs, nil
}

// Allocation asks the server for one allocation.
func (h *Host) Allocation(ctx context.Context, id string) (*api.Allocation, error) {
	alloc, _, err := h.Server().Allocations().Info(id, query(ctx))
	if err != nil {
		return nil, fmt.Errorf("look allocation %s up: %w", id, err)
	}
	return alloc, nil
}

// AwaitRunning returns the ID of a wanted allocation of the job, once it runs and none of its tasks,
// apart from poststop ones, has yet to start.
func (h *Host) AwaitRunning(ctx context.Context, jobID string) (id string, err error) {
	err = Await(ctx, "job "+jobID+" to run", func() error {
		allocs, err := h.Allocations(ctx)
		if err != nil {
			return err
		}
		last := fmt.Errorf("job %s has no allocation", jobID)
		for _, stub := range allocs {
			if stub.JobID != jobID || stub.DesiredStatus != api.AllocDesiredStatusRun {
				continue
			}
			alloc, err := h.Allocation(ctx, stub.ID)
			if err != nil {
				return err
			}
			if started(alloc) {
				id = alloc.ID
				return nil
			}
			last = describe(alloc)
		}
		return last
	})
	return id, err
}

// AwaitAllocation waits until the server's copy of an allocation meets the condition.
func (h *Host) AwaitAllocation(ctx context.Context, id, what string, condition func(*api.Allocation) bool) error {
	return Await(ctx, what, func() error {
		alloc, err := h.Allocation(ctx, id)
		if err == nil && !condition(alloc) {
			return describe(alloc)
		}
		return err
	})
}

// AwaitStatus waits until an allocation has the desired status and the client status.
func (h *Host) AwaitStatus(ctx context.Context, id, desired, client string) error {
	return h.AwaitAllocation(ctx, id, "status "+desired+"/"+client, func(alloc *api.Allocation) bool {
		return alloc.DesiredStatus == desired && alloc.ClientStatus == client
	})
}

func started(alloc *api.Allocation) bool {
	waiting := func(task *api.Task) bool {
		if task.Lifecycle != nil && task.Lifecycle.Hook == api.TaskLifecycleHookPoststop {
			return false
		}
		state := alloc.TaskStates[task.Name]
		return state == nil || state.State == "pending"
	}
	return alloc.ClientStatus == api.AllocClientStatusRunning && !slices.ContainsFunc(alloc.GetTaskGroup().Tasks, waiting)
}

// describe says where an allocation stands, as the reason for waiting on.
func describe(alloc *api.Allocation) error {
	var tasks []string
	for name, state := range alloc.TaskStates {
		task := name + " " + state.State
		for _, event := range state.Events[max(0, len(state.Events)-3):] {
			task += ", " + event.Type + ": " + event.DisplayMessage
		}
		tasks = append(tasks, task)
	}
	return fmt.Errorf("allocation %s is %s/%s %q", alloc.ID, alloc.DesiredStatus, alloc.ClientStatus, tasks)
}
