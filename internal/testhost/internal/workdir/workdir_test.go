package workdir_test

import (
	"os"
	"path/filepath"
	"testing"

	"reaper/internal/testhost/internal/workdir"
)

func TestNewClearsOnlyAbandonedDirectories(t *testing.T) {
	parent := t.TempDir()
	t.Setenv("TESTHOST_DIR", parent)
	held, err := workdir.New()
	if err != nil {
		t.Fatal(err)
	}
	abandoned, unrelated := filepath.Join(parent, "reaper-testhost-1"), filepath.Join(parent, "other")
	for _, dir := range []string{abandoned, unrelated} {
		if err := os.MkdirAll(filepath.Join(dir, "disk"), 0o755); err != nil {
			t.Fatal(err)
		}
	}

	closed, err := workdir.New()
	if err != nil {
		t.Fatal(err)
	}
	if err := closed.Close(); err != nil {
		t.Fatal(err)
	}

	for dir, want := range map[string]bool{held.Path: true, unrelated: true, abandoned: false, closed.Path: false} {
		if _, err := os.Stat(dir); (err == nil) != want {
			t.Errorf("%s: exists is %t, want %t", dir, err == nil, want)
		}
	}
}
