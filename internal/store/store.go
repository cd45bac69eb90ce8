// Package store keeps reaper's own files: the locks and the brake's ledger, which last until the
// next boot, and the notes and the record of a pause, which outlast it.
package store

import (
	"encoding/json"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
)

// Store is the directories that hold the files.
type Store struct{ RunDir, StateDir string }

// Default is where the files are on every host.
func Default() Store { return Store{RunDir: "/run/reaper", StateDir: "/var/lib/reaper"} }

// formatVersion is that of every file. Every later release must read it.
const formatVersion = 1

func write[File ledgerFile | notesFile](path string, file File) error {
	text, err := json.Marshal(file)
	if err != nil {
		return err
	}
	return writeText(path, text)
}

func writeText(path string, text []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return renameio.WriteFile(path, text, 0o600, renameio.WithTempDir(filepath.Dir(path)))
}
