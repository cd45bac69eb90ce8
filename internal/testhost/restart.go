package testhost

import (
	"context"
	"errors"
	"time"

	"github.com/hashicorp/nomad/api"
)

// RestartDocker restarts docker.service, as an upgrade does, and waits until Nomad has started the
// allocations' Docker tasks again. Their pause containers come back with only loopback.
//
// The agent is frozen meanwhile. The jobs here restart after a second, not after Nomad's usual
// fifteen, and a task that is tried before Docker is back fails its allocation.
func (h *Host) RestartDocker(ctx context.Context, allocIDs ...string) error {
	began := time.Now()
	if err := h.Systemctl(ctx, "kill", "--kill-who=main", "--signal=STOP", "nomad"); err != nil {
		return err
	}
	err := h.Systemctl(ctx, "restart", "docker")
	if err := errors.Join(err, h.Systemctl(ctx, "kill", "--kill-who=main", "--signal=CONT", "nomad")); err != nil {
		return err
	}
	return h.AwaitRestarted(ctx, began, allocIDs...)
}

// AwaitRestarted waits until the allocations run, and each of their Docker tasks has been started
// since that moment.
func (h *Host) AwaitRestarted(ctx context.Context, since time.Time, allocIDs ...string) error {
	restarted := func(alloc *api.Allocation) bool {
		for _, task := range alloc.GetTaskGroup().Tasks {
			if task.Driver == Docker.driver() && !LastStart(alloc, task.Name).After(since) {
				return false
			}
		}
		return started(alloc)
	}
	for _, id := range allocIDs {
		if err := h.AwaitAllocation(ctx, id, "Nomad to start the tasks again", restarted); err != nil {
			return err
		}
	}
	return nil
}

// LastStart is when the agent last started the task, or zero.
func LastStart(alloc *api.Allocation, task string) (last time.Time) {
	if state := alloc.TaskStates[task]; state != nil {
		for _, event := range state.Events {
			if event.Type == api.TaskStarted {
				last = time.Unix(0, event.Time)
			}
		}
	}
	return last
}
