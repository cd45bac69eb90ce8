package observe

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"reaper/internal/inventory"
	"reaper/internal/policy"
)

// reportDelay outlasts the 200 ms for which a Nomad client batches its reports to the servers.
const reportDelay = time.Second

func (ob *observation) serversSource() inventory.Source {
	return inventory.Source{Name: inventory.SourceNomad, Address: ob.Servers.Address()}
}

func (ob *observation) listAllocations(ctx context.Context) {
	ctx, cancel := ob.withPatience(ctx)
	defer cancel()
	s := ob.snapshot
	var agentErr error
	switch s.Agent, agentErr = ob.Agent.Describe(ctx); {
	case ob.Servers == nil:
	case agentErr != nil && ob.Inputs.Force: // With no node ID there is no list, and the operator vouches for the cluster.
	case agentErr != nil && ob.Inputs.Prestart: // A first boot, or a wiped one.
	case agentErr != nil:
		ob.record(ob.serversSource(), time.Now(), agentErr)
	default:
		start := time.Now()
		listed, err := ob.Servers.NodeAllocations(ctx, s.Agent.NodeID)
		ob.record(ob.serversSource(), start, err)
		if err == nil {
			s.Listed = listed
		}
		ob.expectEngines()
	}
}

// client is what the local client's state said, if it was read.
type client struct {
	read    bool
	tracked map[inventory.AllocID]bool
	meta    map[string]string
	err     error
}

// newAnswers is what one snapshot has newly learnt from the witnesses.
type newAnswers struct {
	// asked are the suspects whose answers are not remembered ones, and askedServers reports that
	// the servers were among those asked.
	asked        []policy.Suspect
	askedServers bool
	client       *client
}

func (ob *observation) askWitnesses(ctx context.Context, suspects []policy.Suspect) newAnswers {
	s := ob.snapshot
	unknown := ob.recall(suspects)
	answers := make([]inventory.Witnesses, len(unknown))
	for i, suspect := range unknown {
		answers[i].ClientOnly = suspect.ClientOnly
	}
	local := new(client)
	askServers := slices.ContainsFunc(unknown, func(suspect policy.Suspect) bool { return !suspect.ClientOnly })
	if askServers {
		ob.askServers(ctx, unknown, answers)
	}
	if len(unknown) > 0 {
		ob.readClient(ctx, local)
	}
	for i, suspect := range unknown {
		if local.err != nil {
			answers[i].ClientError = local.err.Error()
		} else {
			answers[i].Tracked = inventory.FactOf(local.tracked[suspect.ID])
		}
		s.Witnesses[suspect.ID] = answers[i]
	}
	ob.remember(unknown)
	return newAnswers{unknown, askServers, local}
}

// serversReachable reports whether the servers have answered, or could not be asked for a list
// only because the agent has no node ID.
func (ob *observation) serversReachable() bool {
	s := ob.snapshot
	return s.Listed != nil || ob.Servers != nil && ob.Inputs.Force && s.Agent.NodeID == ""
}

func (ob *observation) askServers(ctx context.Context, suspects []policy.Suspect, answers []inventory.Witnesses) {
	ctx, cancel := ob.withPatience(ctx)
	defer cancel()
	s := ob.snapshot
	if !ob.serversReachable() {
		if s.Failed(inventory.SourceNomad) {
			for i := range answers {
				answers[i].ServersError = "the node's allocations could not be listed"
			}
		}
		return
	}
	if !ob.Inputs.Prestart && slices.ContainsFunc(suspects, func(suspect policy.Suspect) bool { return suspect.Lacking }) {
		time.Sleep(reportDelay)
	}

	start, source := time.Now(), ob.serversSource()
	var err error
	if s.Agent.NodeID != "" {
		source.Version, err = ob.Servers.ConfirmNode(ctx, s.Agent.NodeID)
	}
	if err == nil {
		err = ob.lookUp(ctx, suspects, answers)
	}
	if err == nil {
		err = ob.askAboutNodes(ctx, answers)
	}
	ob.record(source, start, err)
	for i := range answers {
		if answers[i].Servers == inventory.NoAnswer && !answers[i].ClientOnly && err != nil {
			answers[i].ServersError = err.Error()
		}
	}
}

// lookUp gives up once as many look-ups have failed as run at once: the servers are in trouble.
func (ob *observation) lookUp(ctx context.Context, suspects []policy.Suspect, answers []inventory.Witnesses) error {
	var workers errgroup.Group
	workers.SetLimit(parallel)
	var failures atomic.Int32
	for i, suspect := range suspects {
		if suspect.ClientOnly {
			continue
		}
		workers.Go(func() error {
			if failures.Load() >= parallel {
				return nil
			}
			answer, allocation, err := ob.Servers.Lookup(ctx, suspect.ID)
			if err != nil {
				failures.Add(1)
				return err
			}
			answers[i].Servers, answers[i].Allocation = answer, allocation
			return nil
		})
	}
	return workers.Wait()
}

// askAboutNodes finds out whether the allocations' nodes are ready, where a verdict rests on that.
func (ob *observation) askAboutNodes(ctx context.Context, answers []inventory.Witnesses) error {
	ready := map[string]inventory.Fact{}
	for i, w := range answers {
		node := w.Allocation.NodeID
		if w.Servers != inventory.Found || !policy.NodeMatters(w.Allocation, ob.snapshot.Agent, ob.Inputs.Notes) {
			continue
		}
		if ready[node] == inventory.Unknown {
			yes, err := ob.Servers.NodeReady(ctx, node)
			if err != nil {
				return err
			}
			ready[node] = inventory.FactOf(yes)
		}
		answers[i].NodeReady = ready[node]
	}
	return nil
}

// readClient reads the client's state, once.
func (ob *observation) readClient(ctx context.Context, local *client) {
	if local.read {
		return
	}
	start := time.Now()
	local.read = true
	local.tracked, local.meta, local.err = ob.Agent.Client(ctx, ob.snapshot.Agent)
	err := local.err
	// A missing file proves nothing, but it is no fault before an agent's first start.
	if ob.Inputs.Force || ob.Inputs.Prestart && errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	ob.record(ob.stateSource(), start, err)
}

func (ob *observation) stateSource() inventory.Source {
	return inventory.Source{Name: inventory.SourceState, Address: ob.Agent.StateFile()}
}
