package sweep_test

import (
	"testing"
	"testing/synctest"
	"time"

	"reaper/internal/inventory"
	"reaper/internal/inventory/sample"
	"reaper/internal/policy"
)

// scene is a way to arrange a bench, and the story that a pass over it must tell.
type scene struct {
	arrange func(*bench)
	want    string
}

func play(t *testing.T, setUp func() *bench, scenes map[string]scene) {
	for name, s := range scenes {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				b := setUp()
				s.arrange(b)
				if got := b.story(b.run(t.Context())); got != s.want {
					t.Errorf("got  %s\nwant %s", got, s.want)
				}
			})
		})
	}
}

func leftovers() *bench {
	b := emptyBench()
	sample.AddLeftovers(b.host, sample.ID(1))
	b.takes["stop process"] = time.Second
	return b
}

func TestActingOutsideContainers(t *testing.T) {
	failing := func(step string) func(*bench) { return func(b *bench) { b.fail = step } }
	play(t, leftovers, map[string]scene{
		"in order": {func(*bench) {}, "lock, stop process, release rules, stop helper, remove secrets, remove directory, unlock | " +
			"directory=removed helper=stopped process=stopped rules=released secrets=removed | 0"},
		"a task that will not stop keeps the rest": {failing("stop process"),
			"lock, stop process, unlock | directory=skipped helper=skipped process=failed rules=skipped secrets=skipped | 1"},
		"rules that stay keep the proof of whose they are": {failing("release rules"),
			"lock, stop process, release rules, unlock | directory=skipped helper=skipped process=stopped rules=failed secrets=skipped | 1"},
		"a helper that stays keeps the files": {failing("stop helper"),
			"lock, stop process, release rules, stop helper, unlock | directory=skipped helper=failed process=stopped rules=released secrets=skipped | 1"},
		"secrets that stay keep the directory": {failing("remove secrets"), "lock, stop process, release rules, stop helper, remove secrets, unlock | " +
			"directory=skipped helper=stopped process=stopped rules=released secrets=failed | 1"},
		"a process that escaped the stop keeps the files": {func(b *bench) {
			b.later = func(*inventory.Snapshot) {
				b.retrace(func(t *inventory.Traces) {
					t.Users = []inventory.User{{PID: 101, Use: inventory.BearsID, Who: "process 101"}}
				})()
			}
		}, "lock, stop process, release rules, stop helper, unlock | directory=skipped helper=stopped process=stopped rules=released secrets=skipped | 0"},
		"a long deletion does not hold the lock": {func(b *bench) { b.takes["remove directory"] = time.Hour },
			"lock, stop process, release rules, stop helper, remove secrets, unlock, remove directory | " +
				"directory=removed helper=stopped process=stopped rules=released secrets=removed | 0"},
		"paused": {func(b *bench) { b.host.Paused = inventory.Yes }, onlyNotes + "0"},
	})
}

func TestRepairing(t *testing.T) {
	lost := func() *bench {
		b := emptyBench()
		sample.AddLostNetwork(b.host, sample.ID(1))
		b.takes["repair"] = time.Second
		return b
	}
	lacking := func(part inventory.Part) func(*inventory.Snapshot) {
		return func(s *inventory.Snapshot) {
			s.Networks[0].Path.Gaps = []inventory.Gap{{Part: part, What: "it is gone"}}
		}
	}
	staleRules := func(b *bench) {
		b.host.Witnesses[sample.ID(2)] = inventory.Witnesses{Servers: inventory.Gone, Tracked: inventory.No}
		b.host.Traces[sample.ID(2)] = inventory.Traces{Scanned: true, NamespaceFile: inventory.No, Rules: []inventory.RuleSet{{Network: "nomad", AgentsNetwork: true}}}
		b.in.Known, b.takes["release rules"] = map[inventory.AllocID]bool{sample.ID(2): true}, 2*time.Second
	}
	play(t, lost, map[string]scene{
		"still wanted":   {func(*bench) {}, "lock, repair, finish, unlock | repair=repaired | 0"},
		"a plugin fails": {func(b *bench) { b.fail = "repair" }, "lock, repair, unlock | repair=failed | 1"},
		"stopped meanwhile": {func(b *bench) {
			b.later = func(s *inventory.Snapshot) {
				s.Witnesses[sample.ID(1)] = inventory.Witnesses{Servers: inventory.Gone, Tracked: inventory.Yes}
			}
		}, "lock, repair, undo, unlock | repair=undone | 0"},
		"stopped while a plugin failed": {func(b *bench) {
			b.fail, b.later = "repair", func(s *inventory.Snapshot) {
				s.Witnesses[sample.ID(1)] = inventory.Witnesses{Servers: inventory.Gone, Tracked: inventory.Yes}
			}
		}, "lock, repair, undo, unlock | repair=undone | 0"},
		"torn down, with its pause container yet to go": {func(b *bench) {
			b.later = func(s *inventory.Snapshot) { s.Networks = nil; clear(s.Witnesses) }
		}, "lock, repair, undo, unlock | repair=undone | 0"},
		"made afresh by an agent that started": {func(b *bench) {
			b.later = func(s *inventory.Snapshot) { s.Networks[0].RepairBegun = false }
		}, "lock, repair, finish, unlock | repair=skipped | 0"},
		"an unread cache is no teardown": {func(b *bench) {
			b.later = func(s *inventory.Snapshot) {
				s.Networks, s.Sources = nil, inventory.Sources{{Name: inventory.SourceCNI, Error: "refused"}}
			}
		}, "lock, repair, finish, unlock | repair=partial | 1"},
		"a part that it was to put back is still missing": {func(b *bench) { b.later = lacking(inventory.PartInterface) }, "lock, repair, finish, unlock | repair=failed | 1"},
		"another's rule is still in the way":              {func(b *bench) { b.later = lacking(inventory.PartFirst) }, "lock, repair, finish, unlock | repair=partial | 0"},
		"stale rules go first, however long they take": {staleRules,
			"lock, release rules, repair, finish, unlock | repair=repaired rules=released | 0"},
		"so do those with a namespace": {func(b *bench) {
			staleRules(b)
			traces := b.host.Traces[sample.ID(2)]
			traces.BareNamespace.Exists = inventory.No
			b.host.Traces[sample.ID(2)] = traces
			b.notes.Allocations = map[inventory.AllocID]inventory.Note{sample.ID(2): {AllocDir: sample.AllocDir, Proved: true}}
			b.in.Notes = b.notes
		}, "lock, release rules, unmount, repair, finish, unlock | namespace=removed repair=repaired rules=released | 0"},
		"no answer afterwards leaves the note": {func(b *bench) {
			b.later = func(s *inventory.Snapshot) { clear(s.Witnesses) }
		}, "lock, repair, unlock | repair=partial | 0"},
	})
	synctest.Test(t, func(t *testing.T) {
		if r := lost().run(t.Context()); len(r.Plan.Findings) != 1 || len(r.Findings()) != 0 {
			t.Errorf("the finding %v is still %v after the repair", r.Plan.Findings, r.Findings())
		}
		b := lost()
		b.later = lacking(inventory.PartFirst)
		if r := b.run(t.Context()); len(r.Findings()) != 1 {
			t.Errorf("after a partial repair, the findings are %v", r.Findings())
		}
	})
}

// A kind that is added to the policy fails here until the sample host has it, and a pass carries it out.
func TestEveryKindIsCarriedOut(t *testing.T) {
	done := map[policy.Kind]bool{}
	incidents := []func(*bench){loseState}
	for _, add := range sample.Incidents() {
		incidents = append(incidents, func(b *bench) { add(b.host, sample.ID(1)) })
	}
	for _, arrange := range incidents {
		synctest.Test(t, func(t *testing.T) {
			b := emptyBench()
			arrange(b)
			b.takes["repair"], b.takes["stop process"] = time.Second, time.Second
			for _, a := range b.run(t.Context()).Accounts() {
				for _, e := range a.Entries {
					if done[e.Kind] = done[e.Kind] || e.Done(); e.Acts() && !e.Done() {
						t.Errorf("%s was planned, and its outcome is %q", e.Key, e.Status)
					}
				}
			}
		})
	}
	for _, kind := range policy.Kinds() {
		if !done[kind.Kind] {
			t.Errorf("no item of the kind %s was acted on", kind.Kind)
		}
	}
}
