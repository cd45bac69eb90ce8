package store

import (
	"os"
	"path/filepath"
)

// fleetPausePaths has a second place for the file, for when the disk is full.
func (s Store) fleetPausePaths() []string {
	return []string{filepath.Join(s.StateDir, "fleet-paused"), filepath.Join(s.RunDir, "fleet-paused")}
}

// FleetPause returns the path of the file that records a pause of the fleet, or "" if there is none.
// The file is empty, so that no damage to it can lift the pause.
func (s Store) FleetPause() string {
	for _, path := range s.fleetPausePaths() {
		if _, err := os.Lstat(path); err == nil {
			return path
		}
	}
	return ""
}

// NoteFleetPause makes or removes that file.
func (s Store) NoteFleetPause(paused bool) (err error) {
	if !paused {
		return removeAll(s.fleetPausePaths()...)
	}
	for _, path := range s.fleetPausePaths() {
		if err = writeText(path, nil); !diskFull(err) {
			break
		}
	}
	return err
}
