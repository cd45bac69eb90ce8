// Package policy is reaper's judgement. From a snapshot, the inputs and the time, it works out whom
// to ask about, and then makes one decision for every item on the host.
//
// Each allocation gets one verdict. Each of its items starts from that verdict and then passes the
// table in holds.go, where a row can only turn an action into a keep.
//
// It does no I/O and reads no clock, and it promises that taking evidence out of a snapshot never
// turns a keep into an action. The brake alone stands outside that promise, since it shares one
// budget among allocations that were each already proved to be orphans.
package policy

import (
	"cmp"
	"slices"
	"time"

	"reaper/internal/inventory"
)

// Decide judges a snapshot.
func Decide(s *inventory.Snapshot, in Inputs, now time.Time) Plan {
	h := newHostView(s, in, now)
	allocViews := h.judge()
	plan := Plan{Allocations: slices.Grow([]Allocation(nil), len(allocViews))}
	for _, v := range allocViews {
		plan.Findings = append(plan.Findings, v.findings()...)
		for i := range v.Items {
			plan.Held.add(v.Items[i].cause.held)
		}
		if len(v.Items) > 0 {
			plan.Allocations = append(plan.Allocations, v.Allocation)
		}
	}

	plan.Findings = slices.Concat(plan.Findings, h.hostFindings(), h.strandedHostVolumes(), h.diskFindings(allocViews))
	plan.Findings = append(plan.Findings, h.unchecked(plan.Findings)...)
	SortFindings(plan.Findings)
	return plan
}

// Allocation is the unit of judgement: all that claims one allocation ID. The containers that
// claim none share an Allocation with an empty ID.
type Allocation struct {
	ID        inventory.AllocID
	Job       inventory.Job
	Witnesses inventory.Witnesses
	// Record is the servers' record, from the look-up or else from the node's list, or zero.
	Record inventory.Allocation
	// Note is what earlier passes noted of it, with what this one has learnt.
	Note inventory.Note
	// Directory is its directory on this host, if it has one.
	Directory string
	Items     []Item
	// Idle says whether its directory is left over, with nothing running there or using it. It is unknown when the
	// evidence shows neither.
	Idle inventory.Fact
	// Ours reports that something ties it to this agent.
	Ours bool
}

// Work counts the items to act on.
func (a Allocation) Work() int {
	count := 0
	for _, item := range a.Items {
		if item.Acts() {
			count++
		}
	}
	return count
}

// OnlyFiles reports whether nothing is left of it but its directory, and the secrets in that.
func (a Allocation) OnlyFiles() bool {
	return len(a.Items) > 0 && !slices.ContainsFunc(a.Items, func(it Item) bool { return it.Kind != KindSecrets && it.Kind != KindDirectory })
}

// Plan is every decision of one pass, in the order of allocation IDs, and its findings.
type Plan struct {
	Allocations []Allocation
	Findings    []Finding
	Held        Held
}

// Held says which of the holds that concern the whole pass have kept something.
type Held struct {
	ByBrake, ByPause bool
	// ByBlockedNetwork reports an orphan that stays because its network cannot be released.
	ByBlockedNetwork bool
}

func (h *Held) add(other Held) {
	*h = Held{h.ByBrake || other.ByBrake, h.ByPause || other.ByPause, h.ByBlockedNetwork || other.ByBlockedNetwork}
}

// Work counts the items to act on.
func (p Plan) Work() int {
	count := 0
	for _, a := range p.Allocations {
		count += a.Work()
	}
	return count
}

// Find returns the allocation with that ID.
func (p Plan) Find(id inventory.AllocID) (Allocation, bool) {
	i, found := slices.BinarySearchFunc(p.Allocations, id, func(a Allocation, id inventory.AllocID) int { return cmp.Compare(a.ID, id) })
	if !found {
		return Allocation{}, false
	}
	return p.Allocations[i], true
}

// Recheck is the first moment at which time alone may change the plan, or zero.
func (p Plan) Recheck() time.Time {
	var first time.Time
	for _, a := range p.Allocations {
		for _, item := range a.Items {
			if !item.Until.IsZero() && (first.IsZero() || item.Until.Before(first)) {
				first = item.Until
			}
		}
	}
	return first
}
