package main

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"slices"
	"time"

	"github.com/hashicorp/nomad/api"
)

func newServerClient() (*api.Client, error) {
	transport := &http.Transport{
		DisableKeepAlives: true, // No connection survives a power cut.
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", serverSocket)
		},
	}
	return api.NewClient(&api.Config{Address: "http://guest", HttpClient: &http.Client{Transport: transport, Timeout: time.Minute}})
}

func query(ctx context.Context) *api.QueryOptions { return new(api.QueryOptions).WithContext(ctx) }

// awaitNode returns the ID of the only node, once it is ready with every driver.
func (g *guest) awaitNode(ctx context.Context) (id string, err error) {
	err = g.await(ctx, "the node to be ready", func() error {
		nodes, _, err := g.server.Nodes().List(query(ctx))
		if err != nil {
			return err
		}
		if len(nodes) != 1 {
			return fmt.Errorf("there are %d nodes", len(nodes))
		}
		node := nodes[0]
		if node.Status != api.NodeStatusReady {
			return fmt.Errorf("it is %s", node.Status)
		}
		for _, name := range drivers() {
			if driver := node.Drivers[name]; driver == nil || !driver.Healthy {
				return fmt.Errorf("the %s driver is not healthy", name)
			}
		}
		id = node.ID
		return nil
	})
	return id, err
}

// awaitAllocations returns the services, each with a wanted allocation that meets the condition.
func (g *guest) awaitAllocations(ctx context.Context, services []service, condition func(*api.AllocationListStub) bool) ([]service, error) {
	services = slices.Clone(services)
	for i, s := range services {
		err := g.await(ctx, "an allocation of "+s.name, func() error {
			allocs, _, err := g.server.Jobs().Allocations(s.name, false, query(ctx))
			if err != nil {
				return err
			}
			var others []string
			for _, alloc := range allocs {
				if alloc.DesiredStatus == api.AllocDesiredStatusRun && condition(alloc) {
					services[i].alloc = alloc.ID
					return nil
				}
				others = append(others, describe(alloc))
			}
			return fmt.Errorf("it has %q", others)
		})
		if err != nil {
			return nil, err
		}
	}
	return services, nil
}

func isRunning(alloc *api.AllocationListStub) bool {
	return alloc.ClientStatus == api.AllocClientStatusRunning
}

// hasStarted reports whether the allocation's task has been started, whether or not it still runs.
func hasStarted(alloc *api.AllocationListStub) bool {
	for _, task := range alloc.TaskStates {
		if !task.StartedAt.IsZero() {
			return true
		}
	}
	return false
}

func describe(alloc *api.AllocationListStub) string {
	text := fmt.Sprintf("%.8s %s/%s", alloc.ID, alloc.DesiredStatus, alloc.ClientStatus)
	for _, task := range alloc.TaskStates {
		for _, event := range task.Events[max(0, len(task.Events)-3):] {
			text += ", " + event.Type + ": " + event.DisplayMessage
		}
	}
	return text
}

// restartAgent returns once the new agent has restored its allocations, which it does before it listens.
func (g *guest) restartAgent(ctx context.Context) error {
	g.say("restarting the agent")
	if _, err := g.run(ctx, "systemctl restart nomad"); err != nil {
		return err
	}
	return g.await(ctx, "the agent to answer", func() error {
		_, err := g.run(ctx, "curl --silent --show-error --fail http://127.0.0.1:4646/v1/agent/health")
		return err
	})
}

// loseState restarts the agent without its state, and so as a new node. The old node is purged, which
// makes its allocations lost with no wait for a heartbeat. It returns the services' replacements.
func (g *guest) loseState(ctx context.Context, services []service) ([]service, error) {
	old, err := g.awaitNode(ctx)
	if err != nil {
		return nil, err
	}
	g.say("the agent loses its state")
	if _, err := g.run(ctx, "systemctl stop nomad; rm -r /opt/nomad/data/client"); err != nil {
		return nil, err
	}
	if _, _, err := g.server.Nodes().Purge(old, query(ctx)); err != nil {
		return nil, fmt.Errorf("purge the old node: %w", err)
	}
	if _, err := g.run(ctx, "systemctl start nomad"); err != nil {
		return nil, err
	}
	node, err := g.awaitNode(ctx)
	if err != nil {
		return nil, err
	}
	return g.awaitAllocations(ctx, services, func(alloc *api.AllocationListStub) bool {
		return alloc.NodeID == node && hasStarted(alloc)
	})
}
