package sweep_test

import (
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"reaper/internal/inventory"
	"reaper/internal/inventory/sample"
	"reaper/internal/sweep"
)

// onlyNotes starts the story of a pass that changes nothing but the notes.
const onlyNotes = "lock, unlock |  | "

func loseState(b *bench) { b.in.Prestart, b.notes = true, sample.LoseState(b.host, sample.ID(1)) }

// onlyDirectories is a host with that many dead directories, and nothing else.
func onlyDirectories(count int) *bench {
	b := emptyBench()
	for n := 1; n <= count; n++ {
		sample.AddLeftovers(b.host, sample.ID(n))
		t := b.host.Traces[sample.ID(n)]
		t.Tasks, t.Helpers, t.Rules, t.Contents.Secrets = nil, nil, nil, nil
		b.host.Traces[sample.ID(n)] = t
	}
	return b
}

func (b *bench) note() inventory.Note { return b.notes.Allocations[sample.ID(1)] }

func TestADirectoryWaitsFromWhenNothingRan(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, start := leftovers(), time.Now()
		b.in.RemoveDirsAfter = new(time.Hour)
		dry := b.pass()
		dry.DryRun = true
		left := func(after time.Duration) bool {
			time.Sleep(after)
			b.host.Uptime = inventory.Uptime{Boot: "a", Elapsed: time.Since(start)}
			b.run(t.Context())
			return b.host.Traces[sample.ID(1)].Directory != ""
		}
		if !left(0) || !b.note().Idle.IsZero() {
			t.Fatalf("idle while its task ran: %+v", b.note())
		}
		if dry.Run(t.Context()); !b.note().Idle.IsZero() {
			t.Fatal("a dry run wrote a note")
		}
		if !left(2*time.Hour) || !left(59*time.Minute) {
			t.Fatal("it went before the wait was over")
		}
		waiting := b.notes
		b.host.Witnesses[sample.ID(1)] = inventory.Witnesses{Servers: inventory.Gone, Tracked: inventory.Yes}
		if !left(time.Hour) || !b.note().Idle.IsZero() {
			t.Fatalf("the client tracks it again, and the note is %+v", b.note())
		}
		b.notes, b.host.Witnesses[sample.ID(1)] = waiting, inventory.Witnesses{Servers: inventory.Gone, Tracked: inventory.No}
		b.host.ServicesScanned = true
		if left(0) || len(b.notes.Allocations) != 0 || b.unlockedWrites > 0 {
			t.Errorf("after the wait: %+v, with %d writes outside the lock", b.notes, b.unlockedWrites)
		}
	})
}

func TestANoteOutlastsItsDirectoryUntilTheCatalogueIsScanned(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := onlyDirectories(1)
		b.in.RemoveDirsAfter = new(time.Duration(0))
		if b.run(t.Context()); b.host.Traces[sample.ID(1)].Directory != "" || !b.notes.ScanDue || len(b.notes.Allocations) != 1 {
			t.Errorf("%+v", b.notes)
		}
	})
}

func TestKeepStillMatchesADirectoryWhoseJobIsForgotten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, id := onlyDirectories(1), sample.ID(1)
		b.in.RemoveDirsAfter, b.host.Listed[id] = nil, sample.Allocation(id, "run", "running", "running")
		b.run(t.Context())
		delete(b.host.Listed, id)
		for _, keep := range []string{"shop", "other"} {
			b.in.Keep, b.in.RemoveDirsAfter = []string{keep}, new(time.Duration(0))
			b.run(t.Context())
			if kept := b.host.Traces[id].Directory != ""; kept != (keep == "shop") || kept != (len(b.notes.Allocations) == 1) {
				t.Errorf("with --keep %s, kept is %t and the notes are %v", keep, kept, b.notes)
			}
		}
	})
}

func TestANoteOfAJobSaysWhetherTheServersGaveIt(t *testing.T) {
	b, id := leftovers(), sample.ID(1)
	b.retrace(func(t *inventory.Traces) { t.Tasks[0].Job = inventory.Job{ID: "own", Name: "own"} })()
	b.in.RemoveDirsAfter, b.in.StopProcesses = new(time.Hour), false
	noted := func(want inventory.Job) {
		t.Helper()
		if b.run(t.Context()); b.note().Job != want {
			t.Errorf("got %+v, want %+v", b.note().Job, want)
		}
	}
	noted(inventory.Job{ID: "own", Name: "own"})
	forgotten, shop := b.host.Witnesses[id], inventory.Job{ID: "shop", Name: "shop", Namespace: "default", FromServers: true}
	b.host.Witnesses[id] = inventory.Witnesses{Servers: inventory.Found, Allocation: sample.Allocation(id, "stop", "lost", "running"), Tracked: inventory.No}
	noted(shop)
	b.host.Witnesses[id] = forgotten
	noted(shop)
	b.notes, b.host.Listed[id] = inventory.Notes{}, sample.Allocation(id, "run", "running", "running")
	noted(shop)
}

func TestWhoKeepsNotes(t *testing.T) {
	for name, test := range map[string]struct {
		dryRun, daemon bool
		paused         inventory.Fact
		writes         int
	}{
		"a sweep": {writes: 1}, "a paused sweep": {paused: inventory.Yes, writes: 1}, "a dry run": {dryRun: true},
		"a daemon that observes": {dryRun: true, daemon: true, writes: 1},
	} {
		b := emptyBench()
		sample.AddLive(b.host, sample.ID(1))
		b.host.Paused, b.in.Daemon = test.paused, test.daemon
		pass := b.pass()
		pass.DryRun = test.dryRun
		pass.Run(t.Context())
		if pass.Run(t.Context()); b.notesWritten != test.writes || len(b.steps) != 2*test.writes {
			t.Errorf("%s wrote %d times in two passes, with the steps %v", name, b.notesWritten, b.steps)
		}
	}
}

func TestAPauseOfTheFleetIsNotedUntilItIsSeenToEnd(t *testing.T) {
	b := emptyBench()
	for i, seen := range []inventory.Fact{inventory.Yes, inventory.Unknown, inventory.No} {
		b.host.PauseVariable = seen
		if b.run(t.Context()); (b.fleetPause != "") != (i < 2) {
			t.Errorf("after %q, the file is %q", seen, b.fleetPause)
		}
	}
}

func TestADiskIsSavedWhateverHolds(t *testing.T) {
	const saved = "lock, save, unlock | disk=saved | 0"
	play(t, emptyBench, map[string]scene{
		"paused": {func(b *bench) { loseState(b); b.host.Paused = inventory.Yes }, saved},
		"kept":   {func(b *bench) { loseState(b); b.in.Keep = []string{"shop"} }, saved},
		"busy":   {func(b *bench) { loseState(b); b.busy[sample.ID(1)] = true }, saved},
	})
}

func TestAPauseEndsADeletion(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := onlyDirectories(20)
		b.deletionTakes = time.Minute
		time.AfterFunc(time.Second, func() { _ = b.do("pause", func() { b.pausedMeanwhile = true }) })
		r := b.run(t.Context())
		if story := b.story(r); strings.Contains(story, "remove") || strings.Count(story, string(sweep.Interrupted)) != 8 || len(r.Problems()) > 0 {
			t.Error(story)
		}
	})
}

func TestABacklogCostsTwoLooksADirectoryAndSharesTheLock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const count = 1000
		b := onlyDirectories(count)
		b.deletionTakes = 500 * time.Millisecond
		b.run(t.Context())
		turns := len(slices.DeleteFunc(b.steps, func(step string) bool { return step != "lock" }))
		if len(b.host.Traces) > 0 || b.asked > 2*count || turns < 5 {
			t.Errorf("%d are left, after %d second looks in %d turns", len(b.host.Traces), b.asked, turns)
		}
	})
}
