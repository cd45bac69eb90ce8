package state

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"syscall"
	"testing"
)

func TestACopyThatDoesNotFitGoesToTheNextPlace(t *testing.T) {
	path := filepath.Join(t.TempDir(), "source")
	if err := os.WriteFile(path, []byte("whole"), 0o600); err != nil {
		t.Fatal(err)
	}
	source, err := os.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = source.Close() }()
	full := func() (*os.File, error) { return os.OpenFile("/dev/full", os.O_WRONLY, 0) }

	private, err := copyToFirst(source, full, memoryFile)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = private.Close() }()
	if got, err := io.ReadAll(io.NewSectionReader(private, 0, 100)); string(got) != "whole" {
		t.Errorf("the copy holds %q, %v", got, err)
	}
	if _, err := copyToFirst(source, full, full); !errors.Is(err, syscall.ENOSPC) {
		t.Errorf("with room nowhere: %v", err)
	}
}
