package policy

import (
	"time"

	"reaper/internal/inventory"
)

// Evidence is something that is too costly to read unless a decision waits for it.
type Evidence int

// The kinds of such evidence.
const (
	// Links is which namespaces the other containers on a container's engine have joined.
	Links Evidence = iota + 1
	// Users is which processes, mounts and containers use an allocation's directory.
	Users
	// PauseSwitches is whether reaper is paused.
	PauseSwitches
)

// Need is a piece of evidence for want of which an item is kept.
type Need struct {
	Evidence Evidence
	// Socket says where Links are needed, and Alloc whose users.
	Socket string
	Alloc  inventory.AllocID
	// Binds adds to Users the containers that only bind the directory, which costs inspecting them.
	Binds bool
}

// Needs lists the evidence that the decisions on a snapshot with witnesses wait for. With that
// added to the snapshot, they may turn out to need more.
func Needs(s *inventory.Snapshot, in Inputs, now time.Time) map[Need]bool {
	needs := map[Need]bool{}
	for _, v := range newHostView(s, in, now).judge() {
		for i := range v.Items {
			if need := v.Items[i].cause.needs; need.Evidence != 0 {
				needs[need] = true
			}
		}
	}
	return needs
}
