// Package replay writes a snapshot to a file, with the settings, mode and history that it was judged
// by, and reads it back.
package replay

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path/filepath"

	"github.com/google/renameio/v2"

	"reaper/internal/inventory"
	"reaper/internal/limit"
	"reaper/internal/policy"
)

// Version is the format that Write produces. Every later release must read it.
const Version = 3

type file struct {
	Version  int                 `json:"version"`
	Reaper   string              `json:"reaper"`
	Settings policy.Settings     `json:"rules"`
	Mode     policy.Mode         `json:"mode,omitzero"`
	History  policy.History      `json:"history,omitzero"`
	Snapshot *inventory.Snapshot `json:"snapshot"`
}

// Write writes a snapshot that the given release of reaper took.
func Write(w io.Writer, s *inventory.Snapshot, in policy.Inputs, release string) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(file{Version: Version, Reaper: release, Settings: in.Settings, Mode: in.Mode, History: in.History, Snapshot: s})
}

// WriteFile replaces a file with the snapshot, in one step.
func WriteFile(path string, s *inventory.Snapshot, in policy.Inputs, release string) error {
	var text bytes.Buffer
	if err := Write(&text, s, in, release); err != nil {
		return err
	}
	return renameio.WriteFile(path, text.Bytes(), 0o600, renameio.WithTempDir(filepath.Dir(path)))
}

// Read reads a snapshot file.
func Read(path string) (*inventory.Snapshot, policy.Inputs, error) {
	text, err := limit.ReadText(path, limit.Snapshot)
	if err != nil {
		return nil, policy.Inputs{}, fmt.Errorf("read the snapshot: %w", err)
	}
	s, in, err := Parse(text)
	if err != nil {
		return nil, policy.Inputs{}, fmt.Errorf("the snapshot %s %w", path, err)
	}
	return s, in, nil
}

// Parse reads the text of a snapshot file.
func Parse(text []byte) (*inventory.Snapshot, policy.Inputs, error) {
	const again = `; take a new one with "reaper snapshot"`
	if err := limit.CheckJSON(text); err != nil {
		return nil, policy.Inputs{}, fmt.Errorf("is %w%s", err, again)
	}
	var f file
	// A field of the wrong type does not stop the version from being read.
	err := json.Unmarshal(text, &f)
	if err == nil && f.Version == 1 && f.Snapshot != nil {
		err = migrateVersion1(text, f.Snapshot)
	}
	if err == nil && f.Version <= 2 && f.Snapshot != nil {
		err = migrateVersion2(text, &f)
	}
	switch {
	case f.Version > Version:
		return nil, policy.Inputs{}, fmt.Errorf("has format version %d, and this reaper reads up to %d; upgrade reaper", f.Version, Version)
	case err != nil:
		return nil, policy.Inputs{}, fmt.Errorf("is damaged (%w)%s", err, again)
	case f.Version < 1 || f.Snapshot == nil || f.Snapshot.Taken.IsZero():
		return nil, policy.Inputs{}, errors.New("is not a reaper snapshot" + again)
	}
	for _, n := range f.Snapshot.Networks {
		if _, ok := inventory.ParseAllocID(string(n.Alloc)); !ok {
			return nil, policy.Inputs{}, errors.New("is damaged (a network has no allocation ID)" + again)
		}
	}
	return f.Snapshot, policy.Inputs{Settings: f.Settings, Mode: f.Mode, History: f.History}, nil
}
