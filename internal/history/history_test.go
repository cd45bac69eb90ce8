package history_test

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"reaper/internal/history"
	"reaper/internal/inventory"
	"reaper/internal/inventory/sample"
	"reaper/internal/policy"
	"reaper/internal/report"
	"reaper/internal/store"
	"reaper/internal/sweep"
)

func newStore(t *testing.T) store.Store {
	return store.Store{RunDir: t.TempDir(), StateDir: t.TempDir()}
}

// done is a step that has carried out the action on the subject, for allocation n of the job.
func done(n int, job string, action policy.Action, subject policy.Subject) sweep.Step {
	decision := policy.Decision{Action: action, Reason: policy.Forgotten, Evidence: "nobody wants it"}
	if action == policy.Reconnect {
		decision.Reason = policy.Disconnected
	}
	return sweep.Step{
		Action: action, Done: true, Item: policy.NewItem(sample.ID(n), subject, decision),
		Allocation: policy.Allocation{ID: sample.ID(n), Job: inventory.Job{Name: job}},
	}
}

func record(t *testing.T, r *history.Recorder, steps ...sweep.Step) {
	t.Helper()
	for _, step := range steps {
		if err := r.Record(step); err != nil {
			t.Fatal(err)
		}
	}
}

func changesIn(t *testing.T, files store.Store) []store.Change {
	t.Helper()
	h, err := files.History()
	if err != nil {
		t.Fatal(err)
	}
	return h.Changes
}

func TestANightOnOnePage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		files := newStore(t)
		daemon, byHand := history.NewRecorder("run", files), history.NewRecorder("sweep", files)
		const shop = "shop\n\x1b[2J"
		removed := done(1, shop, policy.Remove, policy.Container{Container: inventory.Container{ID: "c", Name: "web"}})
		intent, stopped, failed, gone, namespace := removed, removed, removed, removed, removed
		intent.Done, stopped.Action, failed.Err, gone.Err, namespace.Namespace = false, policy.Stop, errors.New("busy"), inventory.ErrGone, "/run/netns/a"
		cgroup := done(1, shop, policy.Stop, policy.Process{ProcessTask: inventory.ProcessTask{Name: "web", Cgroup: "/web"}})
		record(t, daemon, intent, stopped, failed, failed, removed, gone, namespace, cgroup, done(1, shop, policy.Remove, policy.Secrets{}))

		time.Sleep(time.Hour)
		repair := done(2, "api", policy.Reconnect, policy.Repair{})
		record(t, byHand, repair)
		daemon.NetworkChanged = func() time.Time { return time.Now().Add(-3 * time.Second) }
		daemon.BeginPass()
		time.Sleep(time.Minute)
		daemon.BeginPass()
		directory := done(1, "", policy.Remove, policy.Directory{Path: "/d"})
		directory.Freed = 3 << 20
		record(t, daemon, repair)
		record(t, byHand, directory)

		var out strings.Builder
		shown := report.History{Stories: history.Stories(changesIn(t, files), time.Time{}), Since: 24 * time.Hour, Earlier: 2, Zone: time.UTC}
		if err := shown.Write(&out, report.Style{}); err != nil {
			t.Fatal(err)
		}
		const want = `TIME          ALLOC     JOB            REASON          BY            DONE
Jan  1 00:00  00000001  shop\n\x1b[2J  forgotten       daemon,sweep  failed to remove 1 container (2 times); removed 1 container, 1 set of secrets and 1 directory; freed 3MiB
Jan  1 01:00  00000002  api            lost-interface  sweep,daemon  repaired 1 network (2 times); down for 3s

2 allocations in the last 24h. Freed 3MiB. Repaired 2 networks, down for 3s; for 1, nothing shows how long it was down. --since 0 adds 2 earlier changes.
`
		if diff := cmp.Diff(want, out.String()); diff != "" {
			t.Error(diff)
		}
		if recent := history.Stories(changesIn(t, files), time.Now()); len(recent) != 2 || len(recent[0])+len(recent[1]) != 2 {
			t.Errorf("from now on: %+v", recent)
		}
		if got := daemon.Counts()[store.Tally{Command: "sweep", Kind: "directory", Outcome: "removed"}]; got != 1 {
			t.Errorf("the daemon counts %d of the sweep's directories", got)
		}
	})
}

func TestAnOutageDatesFromThePassThatFirstSawIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		files := newStore(t)
		r, repair := history.NewRecorder("run", files), done(1, "api", policy.Reconnect, policy.Repair{})
		r.NetworkChanged = func() time.Time { return time.Time{} }
		broken := policy.Plan{Allocations: []policy.Allocation{{Items: []policy.Item{repair.Item}}}}
		whole := sweep.Result{Snapshot: &inventory.Snapshot{}}
		seen := sweep.Result{Snapshot: whole.Snapshot, Plan: broken}
		blind := sweep.Result{Snapshot: &inventory.Snapshot{Sources: inventory.Sources{{Error: "down"}}}}
		mended := sweep.Result{Snapshot: whole.Snapshot, Plan: broken, Steps: []sweep.Step{repair}}
		// The first damage was there before the daemon, and the second goes away by itself.
		for _, result := range []sweep.Result{seen, mended, seen, whole, seen, blind, seen, mended} {
			time.Sleep(time.Minute)
			r.BeginPass()
			record(t, r, result.Steps...)
			r.EndPass(result)
		}
		if changes := changesIn(t, files); changes[0].Down != 0 || changes[1].Down != 3*time.Minute {
			t.Errorf("%+v", changes)
		}
	})
}

func TestOnlyALostInterfaceDatesFromItsPauseContainer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for part, want := range map[inventory.Part]time.Duration{inventory.PartInterface: time.Hour, inventory.PartFirst: 0} {
			files := newStore(t)
			mend := inventory.Mend{Pause: inventory.Container{Started: time.Now().Add(-time.Hour)}, Parts: []inventory.Part{part}}
			record(t, history.NewRecorder("sweep", files), done(1, "api", policy.Reconnect, policy.Repair{Mend: mend}))
			if got := changesIn(t, files)[0].Down; got != want {
				t.Errorf("for want of %s it was down for %s", part, got)
			}
		}
	})
}

func TestWhatAWordMeans(t *testing.T) {
	changes := []store.Change{
		{Alloc: "cafe0001", Job: inventory.Job{Name: "shop"}}, {Alloc: "cafe0001"},
		{Alloc: "beef0002", Job: inventory.Job{Name: "cafe"}, Tally: store.Tally{Kind: "container"}, Name: "web-beef0002"},
		{Alloc: "beef0003", Job: inventory.Job{ID: "shop/periodic-1"}}, {Alloc: "beef0004", Job: inventory.Job{Name: "shopping"}},
	}
	for word, want := range map[string]string{
		"shop": "[cafe0001 cafe0001 beef0003]", "cafe": "[beef0002]", "CAFE0": "[cafe0001 cafe0001]", "web-beef0002": "[beef0002]", "sho": "[]",
	} {
		var got []inventory.AllocID
		for _, c := range history.Matching(changes, word) {
			got = append(got, c.Alloc)
		}
		if fmt.Sprint(got) != want {
			t.Errorf("%s means %v, want %s", word, got, want)
		}
	}
}

func TestAFailureToWriteIsToldOnce(t *testing.T) {
	files := newStore(t)
	if err := os.Mkdir(files.StateDir+"/history.jsonl", 0o700); err != nil {
		t.Fatal(err)
	}
	r, step := history.NewRecorder("sweep", files), done(1, "shop", policy.Remove, policy.Secrets{})
	if first, second := r.Record(step), r.Record(step); first == nil || second != nil {
		t.Errorf("first %v, and then %v", first, second)
	}
}
