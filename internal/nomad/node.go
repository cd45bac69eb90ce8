package nomad

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"

	"github.com/hashicorp/nomad/api"
	"golang.org/x/mod/semver"

	"reaper/internal/inventory"
)

const oldestVersion = "1.5"

type node struct {
	ID, Status, HTTPAddr  string
	SchedulingEligibility string
	Drain                 bool
	HostVolumes           map[string]struct{ Path string }
	Attributes            struct {
		Version string `json:"nomad.version"`
	}
}

// ConfirmNode checks that these servers know the node, and returns its version of Nomad. Another
// cluster's servers would call every allocation here gone.
func (c *Client) ConfirmNode(ctx context.Context, nodeID string) (string, error) {
	var n node
	r, err := c.get(ctx, "/v1/node/"+nodeID, api.QueryOptions{}, into(&n))
	switch version := n.Attributes.Version; {
	case r.status == http.StatusNotFound && !r.leader:
		return "", errNoLeader
	case r.status == http.StatusNotFound || err == nil && n.ID != nodeID:
		return "", fmt.Errorf("these servers do not know node %s; check that the address is this host's cluster", inventory.Short(nodeID))
	case err != nil:
		return "", err
	case semver.IsValid("v"+version) && semver.Compare(semver.MajorMinor("v"+version), "v"+oldestVersion) < 0:
		return version, fmt.Errorf("this node's Nomad %s is too old; reaper needs %s or later", version, oldestVersion)
	}
	return n.Attributes.Version, nil
}

// NodeReady reports whether another node's client is in touch with the servers.
func (c *Client) NodeReady(ctx context.Context, nodeID string) (bool, error) {
	n, found, err := c.findNode(ctx, nodeID)
	return found && n.Status != api.NodeStatusDown && n.Status != api.NodeStatusDisconnected, err
}

// findNode reads the record of a node that the servers may have forgotten.
func (c *Client) findNode(ctx context.Context, nodeID string) (n node, found bool, err error) {
	r, err := c.get(ctx, "/v1/node/"+url.PathEscape(nodeID), api.QueryOptions{}, into(&n))
	notFound := r.status == http.StatusNotFound && r.refusal == "node not found"
	switch {
	case err != nil && !notFound:
		return node{}, false, fmt.Errorf("read node %s: %w", inventory.Short(nodeID), err)
	case !r.leader:
		return node{}, false, errNoLeader
	}
	return n, !notFound, nil
}

// Node reads the record of this node.
func (c *Client) Node(ctx context.Context, nodeID string) (inventory.Node, error) {
	var n node
	if _, err := c.get(ctx, "/v1/node/"+nodeID, api.QueryOptions{}, into(&n)); err != nil || n.ID != nodeID {
		return inventory.Node{}, fmt.Errorf("read node %s: %w", inventory.Short(nodeID), cmp.Or(err, errNoLeader))
	}
	described := inventory.Node{TakesWork: inventory.FactOf(n.Status == api.NodeStatusReady && n.SchedulingEligibility == api.NodeSchedulingEligible && !n.Drain)}
	for _, volume := range n.HostVolumes {
		described.VolumePaths = append(described.VolumePaths, volume.Path)
	}
	slices.Sort(described.VolumePaths)
	return described, nil
}

// nodeStub is an entry in the list of nodes. Its Address lacks the port, which tells two clients of one host apart.
type nodeStub struct{ ID, Name, Datacenter, Address string }

// Namesakes lists the other nodes that have this node's name, datacenter and HTTP address.
func (c *Client) Namesakes(ctx context.Context, nodeID string) (ids []string, err error) {
	var stubs []nodeStub
	r, err := c.get(ctx, "/v1/nodes", api.QueryOptions{}, into(&stubs))
	if err != nil || !r.leader {
		return nil, fmt.Errorf("list the nodes: %w", cmp.Or(err, errNoLeader))
	}
	own := slices.IndexFunc(stubs, func(stub nodeStub) bool { return stub.ID == nodeID })
	if own < 0 {
		return nil, fmt.Errorf("the servers do not list node %s; wait until the agent has registered", inventory.Short(nodeID))
	}
	byAddress, ownAddress := map[string][]string{}, ""
	for _, stub := range stubs {
		if stub != (nodeStub{stub.ID, stubs[own].Name, stubs[own].Datacenter, stubs[own].Address}) {
			continue
		}
		n, _, err := c.findNode(ctx, stub.ID)
		switch {
		case err != nil:
			return nil, err
		case stub.ID == nodeID:
			ownAddress = n.HTTPAddr
		case n.HTTPAddr != "":
			byAddress[n.HTTPAddr] = append(byAddress[n.HTTPAddr], stub.ID)
		}
	}
	return byAddress[ownAddress], nil
}

type nodeMeta struct{ Meta map[string]string }

// NodeMeta reads one key of the node's metadata, from the client itself.
func (c *Client) NodeMeta(ctx context.Context, nodeID, key string) (string, error) {
	var meta nodeMeta
	_, err := c.get(ctx, "/v1/client/metadata", api.QueryOptions{Params: map[string]string{"node_id": nodeID}}, into(&meta))
	return meta.Meta[key], err
}

type agentSelf struct {
	Stats struct {
		Client struct {
			NodeID string `json:"node_id"`
		}
	}
}

// NodeID asks the agent for its node ID. That is for a -dev agent only, which writes none to
// disk: behind a load balancer, the answer would be some other host's.
func (c *Client) NodeID(ctx context.Context) (string, error) {
	var self agentSelf
	if _, err := c.get(ctx, "/v1/agent/self", api.QueryOptions{}, into(&self)); err != nil {
		return "", err
	}
	if _, ok := inventory.ParseAllocID(self.Stats.Client.NodeID); !ok {
		return "", errors.New("the agent is not a client")
	}
	return self.Stats.Client.NodeID, nil
}
