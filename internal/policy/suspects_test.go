package policy_test

import (
	"slices"
	"testing"
	"time"

	"reaper/internal/inventory"
	"reaper/internal/inventory/sample"
	"reaper/internal/policy"
)

// beforeAsking is the snapshot as it is when the suspects are chosen.
func beforeAsking(s inventory.Snapshot, inputs policy.Inputs) *inventory.Snapshot {
	whole, traces := s.Traces, map[inventory.AllocID]inventory.Traces{}
	for id, t := range s.Traces {
		traces[id] = inventory.Traces{Directory: t.Directory, Contents: t.Contents, Rules: t.Rules, Helpers: t.Helpers, Tasks: t.Tasks, BareNamespace: t.BareNamespace}
	}
	s.Witnesses, s.Traces, s.Paused = nil, traces, unknown
	for _, q := range policy.Questions(&s, inputs) {
		if t := traces[q.Alloc]; q.Topic == policy.Registrations {
			t.Registrations = whole[q.Alloc].Registrations
			traces[q.Alloc] = t
		}
	}
	return &s
}

// Evidence is read only for suspects. An allocation that is passed over keeps for ever what the
// policy would have let go.
func TestWhateverWouldBeActedOnIsASuspect(t *testing.T) {
	for seed := range uint64(hosts) {
		s, inputs := randomHost(seed)
		if inputs.Prestart && seed%4 < 2 { // A boot has just taken the servers' word away.
			s.Booted, s.Listed = sample.Ago(time.Millisecond), nil
			for id, w := range s.Witnesses {
				s.Witnesses[id] = inventory.Witnesses{Tracked: w.Tracked}
			}
		}
		for id, a := range s.Listed { // A list that lags is followed by another pass.
			if w := s.Witnesses[id]; a.Live() && w.Servers != inventory.Found {
				delete(s.Listed, id)
			}
		}
		before := beforeAsking(*s, inputs)
		suspects := policy.Suspects(before, inputs, s.Taken, false)
		for _, a := range policy.Decide(s, inputs, s.Taken).Allocations {
			asked := slices.ContainsFunc(suspects, func(suspect policy.Suspect) bool { return suspect.ID == a.ID && !suspect.ClientOnly })
			onTheirWord := func(it policy.Item) bool {
				// Rows that no question has read are no item yet. They are read once the allocation has ended.
				unread := it.Kind == policy.KindRegistration && len(before.Traces[a.ID].Registrations) == 0
				return it.Acts() && !unread && it.Kind != policy.KindDisk && it.Kind != policy.KindAddress
			}
			if i := slices.IndexFunc(a.Items, onTheirWord); i >= 0 && !asked {
				t.Errorf("seed %d: nobody is asked about %s, which could go: %+v", seed, a.Items[i].Key, a.Items[i].Decision)
			}
		}
	}
}
