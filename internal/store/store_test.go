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
