package testhost

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/hashicorp/nomad/api"

	"reaper/internal/testhost/internal/netns"
)

func (h *Host) createServerNet() (err error) {
	if h.serverNet, err = netns.New(); err == nil {
		h.onClose(h.serverNet.Close)
	}
	return err
}

func (h *Host) startCluster(ctx context.Context) error {
	if h.opts.Dev {
		return nil
	}
	if err := h.StartServer(ctx); err != nil || !h.opts.ACL {
		return err
	}
	token, _, err := h.Server().ACLTokens().Bootstrap(write(ctx))
	if err != nil {
		return fmt.Errorf("bootstrap ACLs: %w", err)
	}
	h.token = token.SecretID
	h.serverAPI.SetSecretID(h.token)
	h.agentAPI.SetSecretID(h.token)
	return nil
}

// StartServer starts a stopped server, and waits until it leads.
func (h *Host) StartServer(ctx context.Context) error {
	return h.startServer(ctx, h.opts.HeartbeatGrace+15*time.Second)
}

// startServer takes the time within which every known node must report to the new leader.
func (h *Host) startServer(ctx context.Context, failoverTTL time.Duration) error {
	if h.opts.Dev || h.server.Load() != nil {
		return errors.New("a server is already running")
	}
	text, err := render("server.hcl", settings{Options: h.opts, Role: "server", TLSDir: h.DiskPath(TLSDir), FailoverTTL: failoverTTL})
	if err != nil {
		return err
	}
	config := filepath.Join(h.dir, "server.hcl")
	if err := os.WriteFile(config, []byte(text), 0o600); err != nil {
		return err
	}
	server, err := spawn(h.serverNet, 0, h.ServerLog(),
		h.tools.nomad, "agent", "-config", config, "-data-dir", filepath.Join(h.dir, "server"))
	if err != nil {
		return err
	}
	h.server.Store(server)
	err = Await(ctx, "the server to lead", func() error {
		if h.ServerHasExited() {
			return GiveUp(errors.New("it exited"))
		}
		// Any read is held until the leader has caught up. Before ACLs have a token, a refusal
		// says as much.
		_, _, err := h.Server().Nodes().List(query(ctx))
		if refusal, ok := errors.AsType[api.UnexpectedResponseError](err); ok && refusal.StatusCode() == 403 && h.token == "" {
			return nil
		}
		return err
	})
	return errors.Join(err, h.relink())
}

// ServerHasExited reports whether the server has ended without StopServer, which must come before its next start.
func (h *Host) ServerHasExited() bool {
	server := h.server.Load()
	if server == nil {
		return false
	}
	select {
	case <-server.exited:
		return true
	default:
		return false
	}
}

// ServerLog is the path of the server's output, on the machine.
func (h *Host) ServerLog() string { return filepath.Join(h.dir, "server.log") }

// StopServer kills the server. Its state stays, and it marks nothing lost for the time it was away.
func (h *Host) StopServer() error {
	server := h.server.Swap(nil)
	if server == nil {
		return nil
	}
	if err := server.kill(); err != nil {
		return err
	}
	<-server.exited
	h.transport.CloseIdleConnections()
	return h.relink()
}

// ExpireNode makes the server miss a node's heartbeat now, whatever Options.HeartbeatGrace, and
// waits until its allocations are lost or unknown. The node's agent must be stopped or cut off.
func (h *Host) ExpireNode(ctx context.Context, nodeID string) error {
	if err := h.MissHeartbeat(ctx, nodeID, time.Second); err != nil {
		return err
	}
	return Await(ctx, "the server to give the allocations of node "+nodeID+" up", func() error {
		allocs, _, err := h.Server().Nodes().Allocations(nodeID, query(ctx))
		for _, alloc := range allocs {
			if alloc.ClientStatus == api.AllocClientStatusRunning || alloc.ClientStatus == api.AllocClientStatusPending {
				return fmt.Errorf("allocation %s is %s", alloc.ID, alloc.ClientStatus)
			}
		}
		return err
	})
}

// CollectGarbage is "nomad system gc". The server collects in the background.
func (h *Host) CollectGarbage(ctx context.Context) error {
	if _, err := h.Server().Raw().Write("/v1/system/gc", nil, nil, write(ctx)); err != nil {
		return fmt.Errorf("collect garbage: %w", err)
	}
	return nil
}

// Forget collects garbage until the server no longer knows the allocations, whose jobs must have
// been stopped.
func (h *Host) Forget(ctx context.Context, allocIDs ...string) error {
	return Await(ctx, "the server to forget allocations", func() error {
		if err := h.CollectGarbage(ctx); err != nil {
			return err
		}
		for _, id := range allocIDs {
			_, err := h.Allocation(ctx, id)
			if answer, ok := errors.AsType[api.UnexpectedResponseError](err); !ok || answer.StatusCode() != 404 {
				return errors.Join(fmt.Errorf("allocation %s is not gone", id), err)
			}
		}
		return nil
	})
}

// MissHeartbeat is ExpireNode, without the wait for the node's allocations. An agent that runs has that
// long to find the server again, or its node is missed too.
func (h *Host) MissHeartbeat(ctx context.Context, nodeID string, within time.Duration) error {
	if err := h.StopServer(); err != nil {
		return err
	}
	if err := h.startServer(ctx, within); err != nil {
		return err
	}
	return Await(ctx, "the server to give node "+nodeID+" up", func() error {
		node, _, err := h.Server().Nodes().Info(nodeID, query(ctx))
		if err == nil && node.Status == api.NodeStatusReady {
			return errors.New("it is ready")
		}
		return err
	})
}
