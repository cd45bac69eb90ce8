package store_test

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"reaper/internal/inventory"
	"reaper/internal/inventory/sample"
	"reaper/internal/store"
)

func newStore(t *testing.T) store.Store {
	return store.Store{RunDir: filepath.Join(t.TempDir(), "run"), StateDir: t.TempDir()}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestTheLockAdmitsOneAtATime(t *testing.T) {
	s := newStore(t)
	release, waited, err := s.Lock(t.Context())
	if err != nil || waited {
		t.Fatal(waited, err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	if _, waited, err := s.Lock(ctx); !waited || err == nil || !strings.Contains(err.Error(), "another reaper still holds") {
		t.Error(waited, err)
	}
	release()
	release, _, err = s.Lock(t.Context())
	must(t, err)
	release()
}

func TestAClaimLastsOnlyWhileItIsHeld(t *testing.T) {
	s := newStore(t)
	release, err := s.Claim(sample.ID(1))
	must(t, err)
	must(t, os.WriteFile(filepath.Join(s.RunDir, "busy", string(sample.ID(2))), nil, 0o600)) // As a killed process leaves it.
	if diff := cmp.Diff(map[inventory.AllocID]bool{sample.ID(1): true}, s.Busy()); diff != "" {
		t.Error(diff)
	}
	release()
	if busy := s.Busy(); len(busy) > 0 {
		t.Error(busy)
	}
}

func TestTheLedgerCountsByTheHour(t *testing.T) {
	s := newStore(t)
	must(t, s.SaveCharged(map[string]time.Time{"old": sample.Ago(time.Hour), "recent": sample.Ago(59 * time.Minute), "wrong clock": sample.Ago(-48 * time.Hour)}))
	charged, err := s.Charged(sample.Now())
	if diff := cmp.Diff(map[string]time.Time{"recent": sample.Ago(59 * time.Minute)}, charged); diff != "" || err != nil {
		t.Error(diff, err)
	}
	must(t, os.WriteFile(filepath.Join(s.RunDir, "brake.json"), []byte(`{"version":1,"tim`), 0o600))
	if _, err := s.Charged(sample.Now()); err == nil || !strings.Contains(err.Error(), "reaper release-brake") {
		t.Errorf("a damaged ledger: %v", err)
	}
	must(t, s.ReleaseBrake())
	must(t, s.ReleaseBrake())
	if charged, err := s.Charged(sample.Now()); len(charged) > 0 || err != nil {
		t.Error(charged, err)
	}
}

// The text is format 1, which users have on their disks. It must never be changed.
func TestStampsOpenWholeOrNotAtAll(t *testing.T) {
	const format1 = `{"version":1,"times":{"00000001-0000-4000-8000-00000000000a":"2000-01-01T00:00:00Z"}}`
	s, want := newStore(t), map[inventory.AllocID]time.Time{sample.ID(1): sample.Now()}
	for text, want := range map[string]map[inventory.AllocID]time.Time{
		format1: want, format1[:40]: nil, "": nil, strings.Replace(format1, ":1,", ":2,", 1): nil,
	} {
		must(t, os.WriteFile(filepath.Join(s.StateDir, "idle-directories.json"), []byte(text), 0o600))
		if diff := cmp.Diff(want, s.IdleSince()); diff != "" {
			t.Errorf("%q: %s", text, diff)
		}
	}
	must(t, s.SaveIdleSince(want))
	if diff := cmp.Diff(want, s.IdleSince()); diff != "" {
		t.Error(diff)
	}
}

// The text is format 1, which users have on their disks. It must never be changed.
func TestJobsOpenWhole(t *testing.T) {
	const format1 = `{"version":1,"jobs":{"00000001-0000-4000-8000-00000000000a":{"id":"a","name":"b","namespace":"c"}}}`
	s, want := newStore(t), map[inventory.AllocID]inventory.Job{sample.ID(1): {ID: "a", Name: "b", Namespace: "c"}}
	must(t, os.WriteFile(filepath.Join(s.StateDir, "directory-jobs.json"), []byte(format1), 0o600))
	if diff := cmp.Diff(want, s.Jobs()); diff != "" {
		t.Error(diff)
	}
	want[sample.ID(2)] = inventory.Job{Name: "d"}
	must(t, s.SaveJobs(want))
	if diff := cmp.Diff(want, s.Jobs()); diff != "" {
		t.Error(diff)
	}
}
