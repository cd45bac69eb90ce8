// Package store keeps reaper's own files: the locks and the brake's ledger, which last until the
// next boot, and the stamps and jobs of directories, which outlast it.
package store

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/google/renameio/v2"

	"reaper/internal/limit"
)

// Store is the directories that hold the files.
type Store struct{ RunDir, StateDir string }

// Default is where the files are on every host.
func Default() Store { return Store{RunDir: "/run/reaper", StateDir: "/var/lib/reaper"} }

// formatVersion is that of every file. Every later release must read it.
const formatVersion = 1

// moments is a file that gives a time for each key.
type moments[K ~string] struct {
	Version int             `json:"version"`
	Times   map[K]time.Time `json:"times"`
}

// readMoments takes a missing file for an empty one.
func readMoments[K ~string](path string) (map[K]time.Time, error) {
	text, err := limit.ReadText(path, limit.Snapshot)
	if errors.Is(err, fs.ErrNotExist) {
		return map[K]time.Time{}, nil
	}
	if err != nil {
		return nil, err
	}
	var file moments[K]
	if json.Unmarshal(text, &file) != nil || file.Version != formatVersion || file.Times == nil {
		return nil, fmt.Errorf("%s is damaged, or of a later release", path)
	}
	return file.Times, nil
}

func writeMoments[K ~string](path string, times map[K]time.Time) error {
	return write(path, moments[K]{formatVersion, times})
}

func write[File any](path string, file File) error {
	text, err := json.Marshal(file)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return renameio.WriteFile(path, text, 0o600, renameio.WithTempDir(filepath.Dir(path)))
}
