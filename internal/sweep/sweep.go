// Package sweep runs a pass: observe, decide, act. It is the only holder of the interfaces that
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
	Stop(ctx context.Context, c inventory.Container, timeout time.Duration) (stopped inventory.Container, err error)
	Remove(ctx context.Context, c inventory.Container, volumes bool) error
}

// Networks releases attachments. afterwards runs before the record of the attachment goes.
type Networks interface {
	Release(ctx context.Context, n inventory.Network, afterwards func() error) error
}

// Namespaces removes an allocation's mounted network namespace, if it is unused.
type Namespaces interface {
	RemoveNamespace(id inventory.AllocID) error
}

// Lock keeps two passes from acting at once.
type Lock interface {
	Acquire(ctx context.Context) (release func(), waited bool, err error)
}

// Hands is everything that can change the host.
type Hands struct {
	// Engines are keyed by socket.
	Engines    map[string]Engine
	Networks   Networks
	Namespaces Namespaces
	Lock       Lock
}

// Pass is one pass, ready to run.
type Pass struct {
	Observe func(context.Context, observe.Request) *inventory.Snapshot
	Request observe.Request
	Hands   Hands

	DryRun        bool
	StopTimeout   time.Duration
	RemoveVolumes bool
	// Record hears of each step before and after it is taken, from several goroutines at once.
	Record func(Event)
}

// Run runs the pass. What went wrong is in the result's Problems.
func (p Pass) Run(ctx context.Context) Result {
	result := Judge(p.Observe(ctx, p.Request), p.Request.Rules)
	result.Observed = time.Now()
	result.DryRun = p.DryRun || result.Snapshot.Paused == inventory.Yes
	if !result.DryRun && result.Plan.Work() > 0 {
		p.act(ctx, &result)
	}
	result.Duration = time.Since(result.Snapshot.Taken)
	return result
}

// Judge is the dry run of a snapshot, as of the moment that it was taken.
func Judge(s *inventory.Snapshot, rules policy.Rules) Result {
	return Result{Snapshot: s, Rules: rules, Plan: policy.Decide(s, rules, s.Taken), DryRun: true, Outcomes: map[string]Outcome{}}
}
