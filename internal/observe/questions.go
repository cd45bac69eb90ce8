package observe

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"reaper/internal/inventory"
	"reaper/internal/policy"
)

// volumesStand is how long the node's record stands once it offers every volume on the disk.
const volumesStand = 24 * time.Hour

// scanTimeout bounds a reading of the catalogue that nobody has asked for.
const scanTimeout = 30 * time.Second

// answerQuestions reads what the policy asks in order to tell whether the work here is sound. Each
// question is asked once in a snapshot, and none of Nomad after it has failed to answer.
func (ob *observation) answerQuestions(ctx context.Context) {
	s := ob.snapshot
	ctx, cancel := ob.withPatience(ctx)
	defer cancel()
	askServers := func(ask func() error) {
		if start := time.Now(); !s.Failed(inventory.SourceNomad) {
			ob.record(ob.serversSource(), start, ask())
		}
	}
	for _, q := range policy.Questions(s, ob.Inputs) {
		if ob.answered[q] || ob.Fresh && !q.Topic.BearsOnActions() {
			continue
		}
		switch ob.answered[q] = true; q.Topic {
		case policy.AllRegistrations:
			askServers(func() error { return ob.scanRegistrations(ctx) })
		case policy.Registrations:
			askServers(func() error { return ob.readRegistrations(ctx, q) })
		case policy.JobState:
			askServers(func() error { return ob.readJob(ctx, q) })
		case policy.NodeRecord:
			askServers(func() error { return ob.readNode(ctx, q) })
		case policy.LogPipes:
			ob.readHost(func() error {
				tasks, err := ob.Host.LogPipes(s.Traces[q.Alloc].Directory)
				ob.trace(q.Alloc, func(t *inventory.Traces) { t.LogPipes = tasks })
				return err
			})
		case policy.Reclaimable:
			ob.readReclaimable(ctx)
		}
	}
}

func (ob *observation) scanRegistrations(ctx context.Context) error {
	s, notes := ob.snapshot, ob.Inputs.Notes
	namesakes, namesakesErr := ob.Servers.Namesakes(ctx, s.Agent.NodeID)
	s.Namesakes = slices.DeleteFunc(namesakes, func(id string) bool { return notes.OwnNode(s.Agent, id) })
	nodes := slices.Concat(notes.NodeIDsOf(s.Agent), []string{s.Agent.NodeID}, notes.NamesakesOf(s.Agent), s.Namesakes)
	rows, err := ob.Servers.HostRegistrations(ctx, nodes, policy.Unnamed(s, ob.Inputs))
	err = cmp.Or(err, namesakesErr)
	s.ServicesScanned = err == nil
	byAlloc := map[inventory.AllocID][]inventory.Registration{}
	for _, row := range rows {
		byAlloc[row.Alloc] = append(byAlloc[row.Alloc], row)
	}
	for id, its := range byAlloc {
		ob.trace(id, func(t *inventory.Traces) { t.RegistrationsRead, t.Registrations = true, its })
	}
	return err
}

// scanIfDue notes the rows for the next pass to judge. It takes a request for each of the cluster's services, so
// it waits for a pass with nothing to do. A failure fails no source, and the notes keep the scan due.
func (ob *observation) scanIfDue(ctx context.Context) {
	if !policy.ScanIsDue(ob.snapshot, ob.Inputs) || ob.snapshot.Failed(inventory.SourceNomad) || time.Now().Before(ob.memory.rescan) {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, scanTimeout)
	defer cancel()
	if ob.scanRegistrations(ctx) != nil {
		ob.memory.rescan = time.Now().Add(min(calmIntervals*ob.Backoff, maxBackoff))
	}
}

func (ob *observation) readRegistrations(ctx context.Context, q policy.Question) error {
	s := ob.snapshot
	if s.Traces[q.Alloc].RegistrationsRead {
		return nil
	}
	var names []string
	if _, listed := s.Listed[q.Alloc]; !listed {
		names = ob.Inputs.Notes.Allocations[q.Alloc].Services.Names
	}
	rows, err := ob.memory.registrations.get(q.Alloc, func() ([]inventory.Registration, time.Duration, error) {
		rows, err := ob.Servers.Registrations(ctx, q.Alloc, q.Job.Namespace, names)
		if len(rows) == 0 || s.Listed[q.Alloc].Live() || ob.Inputs.DeregisterServices {
			return rows, 0, err // Only what is left to the operator is asked about again and again.
		}
		return rows, ob.Backoff, err
	})
	ob.trace(q.Alloc, func(t *inventory.Traces) { t.RegistrationsRead, t.Registrations = err == nil, rows })
	return err
}

func (ob *observation) readJob(ctx context.Context, q policy.Question) error {
	state, err := ob.memory.jobs.get(q.Alloc, func() (inventory.JobState, time.Duration, error) {
		state, err := ob.Servers.Job(ctx, q.Job)
		return state, ob.Backoff, err
	})
	ob.trace(q.Alloc, func(t *inventory.Traces) { t.Job = state })
	return err
}

func (ob *observation) readNode(ctx context.Context, q policy.Question) (err error) {
	s := ob.snapshot
	key := fmt.Sprint(s.Agent.NodeID, s.Agent.Started.Unix(), s.HostVolumes, q.Alloc)
	s.Node, err = ob.memory.nodes.get(key, func() (inventory.Node, time.Duration, error) {
		node, err := ob.Servers.Node(ctx, s.Agent.NodeID)
		if q.Alloc == "" && len(policy.UnofferedVolumes(s, ob.Inputs, node)) == 0 {
			return node, volumesStand, err
		}
		return node, ob.Backoff, err
	})
	return err
}

// readReclaimable leaves out an engine that does not say. No decision rests on it.
func (ob *observation) readReclaimable(ctx context.Context) {
	s := ob.snapshot
	s.Disk.Reclaimable = map[inventory.Engine]int64{}
	for _, engine := range ob.Engines {
		if kind, _ := engine.Identity(); !s.Failed(inventory.SourceName(kind)) {
			bytes, _ := ob.memory.reclaimable.get(engine.Address(), func() (int64, time.Duration, error) {
				bytes, _ := engine.Reclaimable(ctx)
				return bytes, maxBackoff, nil
			})
			s.Disk.Reclaimable[kind] += bytes
		}
	}
}
