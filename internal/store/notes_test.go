package store_test

import (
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

func unchanged(notes inventory.Notes) inventory.Notes { return notes }

func filesIn(t *testing.T, dir string) (names string) {
	entries, err := os.ReadDir(dir)
	must(t, err)
	for _, entry := range entries {
		name, _, _ := strings.Cut(entry.Name(), "-20")
		names += name + " "
	}
	return strings.TrimSpace(names)
}

// released has the files that release f05cdae wrote, which users have on their disks. They must never be changed.
func released(t *testing.T) store.Store {
	s := newStore(t)
	s.RunDir = t.TempDir()
	must(t, os.CopyFS(s.StateDir, os.DirFS("testdata/f05cdae")))
	must(t, os.Rename(filepath.Join(s.StateDir, "brake.json"), filepath.Join(s.RunDir, "brake.json")))
	return s
}

func TestTheReleasedFilesMigrateWhole(t *testing.T) {
	s := released(t)
	want := map[inventory.AllocID]inventory.Note{
		sample.ID(1): {
			Job: inventory.Job{ID: "db", Name: "Database", Namespace: "prod", FromServers: true}, Proved: true,
			Idle: inventory.Moment{Date: sample.Ago(time.Hour + 123)},
		},
		sample.ID(2): {Idle: inventory.Moment{Date: sample.Now()}},
		sample.ID(3): {Job: inventory.Job{Name: "own"}, Proved: true},
	}
	for _, files := range []string{"directory-jobs.json idle-directories.json", "notes.json"} {
		notes, err := s.Notes()
		if diff := cmp.Diff(want, notes.Allocations); diff != "" || err != nil || filesIn(t, s.StateDir) != files {
			t.Error(diff, err, filesIn(t, s.StateDir))
		}
		must(t, s.UpdateNotes(unchanged))
	}
	if charged, err := s.Charged(sample.Now()); !charged["web"].Equal(sample.Ago(time.Minute)) {
		t.Error(charged, err)
	}
}

func TestADamagedFileIsNamedAndSetAside(t *testing.T) {
	for _, name := range []string{"notes.json", "directory-jobs.json", "idle-directories.json"} {
		for _, text := range []string{"", `{"version":1,"jobs":{"0000`, `{"version":2}`} {
			s := newStore(t)
			must(t, os.WriteFile(filepath.Join(s.StateDir, name), []byte(text), 0o600))
			if notes, err := s.Notes(); err == nil || !strings.Contains(err.Error(), name+" is damaged") || !notes.Unsaved {
				t.Errorf("%s with %q: %+v, %v", name, text, notes, err)
			}
			must(t, s.UpdateNotes(unchanged))
			notes, err := s.Notes()
			if files := filesIn(t, s.StateDir); err != nil || !strings.Contains(files, name+".damaged") || notes.Lost.IsZero() == (name == "notes.json") {
				t.Errorf("%s with %q leaves %s and %+v: %v", name, text, files, notes, err)
			}
		}
	}
}

func TestAPauseOfTheFleetOutlastsABoot(t *testing.T) {
	s := newStore(t)
	must(t, s.NoteFleetPause(true))
	must(t, os.RemoveAll(s.RunDir))
	if s.FleetPause() == "" {
		t.Error("it is gone")
	}
	if must(t, s.NoteFleetPause(false)); s.FleetPause() != "" {
		t.Error("it stays")
	}
}

// A full disk leaves the notes in RunDir, where a reboot takes them. So they must not wait there for their next change.
func TestNotesInMemoryGoBackToTheDisk(t *testing.T) {
	s := newStore(t)
	s.RunDir = t.TempDir()
	must(t, os.WriteFile(filepath.Join(s.RunDir, "notes.json"), []byte(`{"version":1,"scan_due":true}`), 0o600))
	if notes, err := s.Notes(); err != nil || !notes.Unsaved {
		t.Errorf("in memory: %+v, %v", notes, err)
	}
	must(t, s.UpdateNotes(unchanged))
	if notes, err := s.Notes(); err != nil || notes.Unsaved || !notes.ScanDue || filesIn(t, s.RunDir) != "" {
		t.Errorf("on the disk: %+v, %v", notes, err)
	}
}
