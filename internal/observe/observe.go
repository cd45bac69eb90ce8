// Package observe takes a snapshot of the host and of Nomad, through read-only interfaces.
//
// The order matters: containers first, look-ups second, the client's state last. Nomad records
// an allocation before it makes a container, so whatever was listed is known to a later witness.
// A source that fails is recorded as failed, and the rest of the snapshot is still taken.
package observe

import (
	"context"
	"slices"
	"sync"
	"time"

	"reaper/internal/inventory"
	"reaper/internal/policy"
)

// parallel is how many requests one source gets at a time.
const parallel = 8

// Request says what to observe.
type Request struct {
	Rules policy.Rules
	// Thorough inspects and asks about everything, not only what the decisions need.
	Thorough bool
	// Fresh asks again, whatever is remembered.
	Fresh bool
	// Patience, unless zero, is how long the engines get to come up, and the servers to answer.
	Patience time.Duration
}

// Observer takes snapshots. Its zero value is ready to use, and serves one caller at a time.
type Observer struct {
	// Backoff, unless zero, makes the Observer spare its sources: it repeats a question whose
	// circumstances have not changed only after this long, and then at ever longer intervals.
	Backoff time.Duration

	gate   gate
	memory memory
}

// observation is one snapshot in the making.
type observation struct {
	*Observer
	Sources
	Request
	snapshot *inventory.Snapshot
	mu       sync.Mutex
}

// Observe takes a snapshot.
func (o *Observer) Observe(ctx context.Context, sources Sources, request Request) *inventory.Snapshot {
	s := &inventory.Snapshot{
		Taken:     time.Now(),
		Witnesses: map[inventory.AllocID]inventory.Witnesses{},
		Traces:    map[inventory.AllocID]inventory.Traces{},
	}
	ob := &observation{Observer: o, Sources: sources, Request: request, snapshot: s}

	var listings sync.WaitGroup
	listings.Go(func() { ob.listContainers(ctx) })
	listings.Go(func() { ob.listNetworks(ctx) })
	// The node's list can only protect, so it may be older than the containers'.
	listings.Go(func() { ob.listAllocations(ctx) })
	listings.Wait()
	ob.listDirectories()
	ob.inspect(ctx)

	suspects := policy.Suspects(s, request.Rules, s.Taken)
	if request.Thorough {
		suspects = policy.Everyone(s, request.Rules, s.Taken)
	}
	ob.traceSuspects(suspects)
	ob.askWitnesses(ctx, suspects)

	order := []inventory.SourceName{inventory.SourceDocker, inventory.SourcePodman, inventory.SourceNomad, inventory.SourceState, inventory.SourceCNI, inventory.SourceHost}
	slices.SortStableFunc(s.Sources, func(a, b inventory.Source) int { return slices.Index(order, a.Name) - slices.Index(order, b.Name) })
	return s
}

func (ob *observation) withPatience(ctx context.Context) (context.Context, context.CancelFunc) {
	if ob.Patience == 0 {
		return context.WithCancel(ctx)
	}
	return context.WithTimeout(ctx, ob.Patience)
}

// record adds the time since start to a source's account, and keeps its first error.
func (ob *observation) record(source inventory.Source, start time.Time, err error) {
	ob.mu.Lock()
	defer ob.mu.Unlock()
	s := ob.snapshot
	i := slices.IndexFunc(s.Sources, func(known inventory.Source) bool { return known.Name == source.Name && known.Address == source.Address })
	if i < 0 {
		i, s.Sources = len(s.Sources), append(s.Sources, source)
	}
	s.Sources[i].Seconds += time.Since(start).Seconds()
	if source.Version != "" {
		s.Sources[i].Version = source.Version
	}
	if err != nil && s.Sources[i].Error == "" {
		s.Sources[i].Error = err.Error()
	}
}

// trace changes an allocation's traces.
func (ob *observation) trace(id inventory.AllocID, change func(*inventory.Traces)) {
	traces := ob.snapshot.Traces[id]
	change(&traces)
	ob.snapshot.Traces[id] = traces
}
