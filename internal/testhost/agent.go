package testhost

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/hashicorp/nomad/api"
)

// StartAgent starts nomad.service, and waits until the node can take jobs. With the server out of
// reach, use Systemctl instead, and AwaitAgent later.
func (h *Host) StartAgent(ctx context.Context) error {
	if err := h.Systemctl(ctx, "start", "nomad"); err != nil {
		return err
	}
	return h.AwaitAgent(ctx)
}

// AwaitAgent waits until the agent reaches the server, and the node is ready with its drivers.
func (h *Host) AwaitAgent(ctx context.Context) error {
	return Await(ctx, "the node to be ready", func() error {
		id, err := h.NodeID(ctx)
		if err != nil {
			return err
		}
		node, _, err := h.Agent().Nodes().Info(id, query(ctx))
		if err != nil {
			return err
		}
		if node.Status != api.NodeStatusReady {
			return fmt.Errorf("it is %s", node.Status)
		}
		for _, name := range h.drivers() {
			if driver := node.Drivers[name]; driver == nil || !driver.Healthy {
				return fmt.Errorf("its %s driver is not healthy: %+v", name, driver)
			}
		}
		return nil
	})
}

func (h *Host) drivers() []string {
	drivers := []string{Docker.driver()}
	if h.tools.podmanDriver != "" {
		drivers = append(drivers, Podman.driver())
	}
	if h.opts.ProcessDrivers {
		drivers = append(drivers, RawExec, Exec)
	}
	return drivers
}

// StopAgent stops nomad.service in good order. Tasks go on running.
func (h *Host) StopAgent(ctx context.Context) error { return h.Systemctl(ctx, "stop", "nomad") }

// KillAgent ends the agent with SIGKILL. Tasks go on running.
func (h *Host) KillAgent(ctx context.Context) error {
	if err := h.Systemctl(ctx, "kill", "--kill-who=main", "--signal=KILL", "nomad"); err != nil {
		return err
	}
	return h.StopAgent(ctx)
}

// NodeID asks the running agent for its node's ID.
func (h *Host) NodeID(ctx context.Context) (string, error) {
	var self api.AgentSelf
	if _, err := h.Agent().Raw().Query("/v1/agent/self", &self, query(ctx)); err != nil {
		return "", fmt.Errorf("ask the agent about itself: %w", err)
	}
	if id := self.Stats["client"]["node_id"]; id != "" {
		return id, nil
	}
	return "", errors.New("the agent reports no node ID")
}

// LoseState kills the agent, deletes its state, and starts it as a new node. All that it ran goes on
// running, in allocations that the server calls lost. The jobs named are stopped while the agent is
// away; the others get replacements.
func (h *Host) LoseState(ctx context.Context, stopJobs ...string) error {
	old, err := h.NodeID(ctx)
	if err != nil {
		return err
	}
	if err := h.KillAgent(ctx); err != nil {
		return err
	}
	for _, id := range stopJobs {
		if err := h.StopJob(ctx, id); err != nil {
			return err
		}
	}
	if err := os.RemoveAll(h.DiskPath(StateDir)); err != nil {
		return err
	}
	if err := h.ExpireNode(ctx, old); err != nil {
		return err
	}
	return h.StartAgent(ctx)
}

// RebootWiped crashes the host, deletes data_dir, and boots it again, with the server having given
// the old node up. The agent waits for StartAgent.
func (h *Host) RebootWiped(ctx context.Context) error {
	old, err := h.NodeID(ctx)
	if err != nil {
		return err
	}
	if err := h.Crash(); err != nil {
		return err
	}
	if err := os.RemoveAll(h.DiskPath(DataDir)); err != nil {
		return err
	}
	if err := h.PowerOn(ctx); err != nil {
		return err
	}
	return h.ExpireNode(ctx, old)
}
