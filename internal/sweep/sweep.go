// Package sweep runs a pass: observe, decide, act. It is the only caller of the interfaces that
// change the host, and a dry run ends before any of them is used.
package sweep

import (
	"context"
	"time"

	"reaper/internal/inventory"
	"reaper/internal/observe"
	"reaper/internal/policy"
)

// Engine is the part of a container engine that changes things.
type Engine interface {
	Stop(ctx context.Context, c inventory.Container, signal string, timeout time.Duration) (stopped inventory.Container, err error)
	Remove(ctx context.Context, c inventory.Container, volumes bool) error
}

// Networks changes attachments, their rules and their namespaces.
type Networks interface {
	// Release runs afterwards before the record of the attachment goes.
	Release(ctx context.Context, n inventory.Network, afterwards func() error) error
	ReleaseRules(ctx context.Context, id inventory.AllocID, rules inventory.RuleSet) error
	ReleaseUnleased(ctx context.Context, network string, addresses ...string) error
	// RemoveNamespace makes its change, if it has one to make, through audited.
	RemoveNamespace(id inventory.AllocID, audited func(path string, remove func() error) error) error
	// Repair leaves a note, which FinishRepair or UndoRepair drops.
	Repair(ctx context.Context, m inventory.Mend) error
	FinishRepair(n inventory.Network) error
	UndoRepair(ctx context.Context, n inventory.Network) (undone bool, err error)
	// Tidy drops the scratch files and the spent notes that a killed pass has left.
	Tidy() error
}

// Processes stops what runs outside containers.
type Processes interface {
	StopTask(ctx context.Context, id inventory.AllocID, task inventory.ProcessTask, signal string, timeout time.Duration) error
	StopHelper(ctx context.Context, helper inventory.Helper) error
}

// Directories deletes from allocations' directories.
type Directories interface {
	RemoveSecrets(ctx context.Context, dir string, secrets []string) error
	RemoveDirectory(ctx context.Context, dir string) (freed int64, err error)
	SaveDirectory(dir, saved string) error
}

// Registry is Nomad's service catalogue.
type Registry interface {
	Deregister(ctx context.Context, row inventory.Registration) error
}

// Changers is everything that can change the host, or write to Nomad.
type Changers struct {
	// Engines are keyed by socket.
	Engines  map[string]Engine
	Networks Networks
	// Processes is given the agent whose processes they are.
	Processes   func(inventory.Agent) Processes
	Directories Directories
	Registry    Registry
}

// Store is reaper's own files. Package store describes each method.
type Store interface {
	Lock(ctx context.Context) (release func(), waited bool, err error)
	Claim(id inventory.AllocID) (release func(), err error)
	Busy() map[inventory.AllocID]bool
	Charged(now time.Time) (map[string]time.Time, error)
	SaveCharged(stops map[string]time.Time) error
	Notes() (inventory.Notes, error)
	UpdateNotes(change func(inventory.Notes) inventory.Notes) error
	FleetPause() (path string)
	NoteFleetPause(paused bool) error
}

// Pass is one pass, ready to run.
type Pass struct {
	Observe func(context.Context, observe.Request) *inventory.Snapshot
	Request observe.Request
	// Paused is observe.Sources.Paused.
	Paused func(ctx context.Context, nodeID string, askNomad bool) bool
	// Disk says how full a directory's file system is now.
	Disk     func(dir string) (inventory.Disk, error)
	Changers Changers
	Store    Store

	DryRun bool
	// StopTimeout is the longest that a task gets to stop. A task whose own kill_timeout is known
	// and shorter gets that, unless StopTimeoutGiven.
	StopTimeout      time.Duration
	StopTimeoutGiven bool
	RemoveVolumes    bool
	// Record hears of each step before and after it is taken, from several goroutines at once.
	Record func(Step)
}

// Run runs the pass, and returns as soon as only slow steps are left. Those go on without the
// lock, and end on the result's Late. What went wrong is in the result's Problems.
func (p Pass) Run(ctx context.Context) Result {
	var faults []Problem
	p.Request.Inputs, faults = Recall(p.Store, p.Request.Inputs)
	p.Request.Inputs.KeepsNotes = !p.DryRun || p.Request.Inputs.Daemon
	result := Judge(p.Observe(ctx, p.Request), p.Request.Inputs)
	result.Observed, result.Faults = time.Now(), faults
	// A pause leaves no work but the saving of disks.
	result.DryRun = p.DryRun || result.Snapshot.Paused == inventory.Yes && result.Plan.Work() == 0
	if result.Inputs.KeepsNotes {
		p.noteAndAct(ctx, &result)
	}
	result.Duration = time.Since(result.Snapshot.Taken)
	return result
}

// noteAndAct writes the notes before it acts, so that they outlast a pass that is killed.
func (p Pass) noteAndAct(ctx context.Context, result *Result) {
	result.fail("pause", noteFleetPause(p.Store, *result))
	_, notesChange := policy.Remember(result.Inputs.Notes, result.Snapshot, result.Inputs, result.Plan)
	acts := !result.DryRun && result.Plan.Work() > 0
	if !notesChange && !acts {
		return
	}
	lock := &hostLock{store: p.Store}
	defer lock.release()
	if err := lock.take(ctx); err != nil {
		result.fail(acting, err)
		return
	}
	if notesChange {
		result.fail("notes", writeNotes(p.Store, *result))
	}
	if acts {
		p.act(ctx, result, lock)
	}
	if lock.held() {
		result.fail("notes", dropNotes(p.Store, result.Steps))
	}
}

// Finish is Run for a command that has no later pass. It waits for each slow step, and then goes
// on with that allocation.
func (p Pass) Finish(ctx context.Context) Result {
	result := p.Run(ctx)
	late := make(chan Late)
	open := 0
	follow := func(round Result) {
		for _, slow := range round.Late {
			open++
			go func() { late <- <-slow }()
		}
	}
	follow(result)
	for ; open > 0; open-- {
		ended := <-late
		result.Steps = append(result.Steps, ended.Steps...)
		if !ended.GoesOn || ctx.Err() != nil {
			continue
		}
		next := p
		next.Request.Fresh, next.Request.Inputs.Only = true, []inventory.AllocID{ended.Alloc}
		next.Request.Inputs.Stopped = StoppedTasks(result.Steps)
		next.Request.Inputs.MaxStops = 0 // What it stopped has been counted, and nothing else is in question.
		round := next.Run(ctx)
		result.Steps, result.Faults = append(result.Steps, round.Steps...), append(result.Faults, round.Faults...)
		result.noteSources(round.Snapshot.Sources)
		result.noteSources(round.LaterFailures)
		follow(round)
	}
	result.Late = nil
	result.interrupted(ctx)
	result.Duration = time.Since(result.Snapshot.Taken)
	return result
}

// Judge is the dry run of a snapshot, as of the moment that it was taken.
func Judge(s *inventory.Snapshot, in policy.Inputs) Result {
	return Result{Snapshot: s, Inputs: in, Plan: policy.Decide(s, in, s.Taken), DryRun: true}
}
