// Package policy is reaper's judgement: from a snapshot, the rules and the time it derives whom
// to ask about, and then one decision for every container and network.
//
// It does no I/O and reads no clock, and it promises that taking evidence out of a snapshot never
// turns a keep into a removal. The brake alone stands outside that promise, since it shares one
// budget among allocations that were each already proved to be orphans.
package policy

import (
	"time"

	"reaper/internal/inventory"
)

// Rules are the operator's settings, and what the caller remembers of earlier passes.
type Rules struct {
	Grace      time.Duration
	StuckAfter time.Duration
	// Keep holds path.Match patterns for container, task and job names.
	Keep []string
	// KeepExited is nil to follow the agent's gc.container setting.
	KeepExited *time.Duration
	// MaxStops is how many running task containers this pass may stop.
	MaxStops int

	// Prestart adds the rules that hold only while the agent is stopped.
	Prestart bool
	// Only narrows the pass to these allocations, if there are any.
	Only []inventory.AllocID
	// Force takes the operator's word, for the allocations in Only, where local evidence is missing.
	Force bool

	// Sightings, unless nil, says since when each container has been seen orphaned, by ID.
	// A running task is then stopped only once that is longer ago than the grace.
	Sightings map[string]time.Time
	// Stopped holds the containers that this very pass stopped, which KeepExited does not cover.
	Stopped map[string]bool
}

// Action is what a pass does with a container or a network.
type Action string

// The actions.
const (
	Keep    Action = "keep"
	Remove  Action = "remove"
	Release Action = "release"
)

// Decision is the fate of one container or network.
type Decision struct {
	Action   Action
	Reason   Reason
	Evidence string
	// Orphan reports that the verdict was to remove it, even if something holds that back.
	Orphan bool
	// Until, unless zero, is when time alone may change the decision.
	Until time.Time
}

// Acts reports whether the decision changes the host.
func (d Decision) Acts() bool { return d.Action == Remove || d.Action == Release }

// Container is a container with its identity and its fate.
type Container struct {
	inventory.Container
	Identity inventory.Identity
	Decision
}

// Stops reports whether carrying out the decision stops a running task.
func (c Container) Stops() bool { return c.Acts() && c.RunningTask() }

// RunningTask reports whether the container is a task that may hold processes.
func (c Container) RunningTask() bool {
	return c.Identity.Role == inventory.RoleTask && c.State.Running()
}

// Network is a network with its fate.
type Network struct {
	inventory.Network
	Decision
}

// Allocation is the unit of judgement: all that claims one allocation ID. The containers that
// claim none share an Allocation with an empty ID.
type Allocation struct {
	ID         inventory.AllocID
	Job        inventory.Job
	Witnesses  inventory.Witnesses
	Containers []Container
	Networks   []Network
}

// decisions lists the decisions about the allocation's containers and networks, for changing.
func (a Allocation) decisions() []*Decision {
	all := make([]*Decision, 0, len(a.Containers)+len(a.Networks))
	for i := range a.Containers {
		all = append(all, &a.Containers[i].Decision)
	}
	for i := range a.Networks {
		all = append(all, &a.Networks[i].Decision)
	}
	return all
}

// Work counts the containers to remove and the networks to release.
func (a Allocation) Work() int {
	count := 0
	for _, d := range a.decisions() {
		if d.Acts() {
			count++
		}
	}
	return count
}

// Plan is every decision of one pass, in the order of allocation IDs, and its findings.
type Plan struct {
	Allocations []Allocation
	Findings    []Finding
}

// Work counts the containers to remove and the networks to release.
func (p Plan) Work() int {
	count := 0
	for _, a := range p.Allocations {
		count += a.Work()
	}
	return count
}

// Has reports whether any decision was taken for the reason.
func (p Plan) Has(reason Reason) bool {
	for _, a := range p.Allocations {
		for _, d := range a.decisions() {
			if d.Reason == reason {
				return true
			}
		}
	}
	return false
}

// Recheck is the first moment at which time alone may change the plan, or zero.
func (p Plan) Recheck() time.Time {
	var first time.Time
	for _, a := range p.Allocations {
		for _, d := range a.decisions() {
			if !d.Until.IsZero() && (first.IsZero() || d.Until.Before(first)) {
				first = d.Until
			}
		}
	}
	return first
}

// Decide judges a snapshot.
func Decide(s *inventory.Snapshot, rules Rules, now time.Time) Plan {
	var plan Plan
	budget := rules.MaxStops
	for _, t := range trials(s, rules, now) {
		t.judgeTasks()
		t.brake(budget)
		t.holdDependencies()
		t.judgeNetworking()
		t.holdForNetwork()
		budget -= t.stops() // What is held for another reason must not starve the rest.
		t.holdIfPaused()
		plan.Findings = append(plan.Findings, t.findings()...)
		if len(t.Containers)+len(t.Networks) > 0 {
			plan.Allocations = append(plan.Allocations, t.Allocation)
		}
	}
	if s.DockerIsPodman != "" && len(rules.Only) == 0 {
		plan.Findings = append(plan.Findings, dockerIsPodman(s.DockerIsPodman))
	}
	return plan
}

func keep(reason Reason, evidence string) Decision {
	return Decision{Action: Keep, Reason: reason, Evidence: evidence}
}

func remove(reason Reason, evidence string) Decision {
	return Decision{Action: Remove, Reason: reason, Evidence: evidence, Orphan: true}
}

func (d Decision) until(moment time.Time) Decision {
	d.Until = moment
	return d
}

// held turns a removal into a keep, and goes on showing the verdict that it holds back.
func (d Decision) held(reason Reason, why string) Decision {
	return Decision{Action: Keep, Reason: reason, Evidence: why + "; otherwise " + string(d.Reason) + ": " + d.Evidence, Orphan: true}
}
