package store

import (
	"fmt"
	"path/filepath"
	"time"

	"reaper/internal/inventory"
)

func (s Store) stampsPath() string { return filepath.Join(s.StateDir, "idle-directories.json") }

// IdleSince reads when each left-over directory was first found with nothing running. A file that
// cannot be read has no stamps, which starts every wait again.
func (s Store) IdleSince() map[inventory.AllocID]time.Time {
	stamps, _ := readMoments[inventory.AllocID](s.stampsPath())
	return stamps
}

// SaveIdleSince replaces the stamps.
func (s Store) SaveIdleSince(stamps map[inventory.AllocID]time.Time) error {
	if err := writeMoments(s.stampsPath(), stamps); err != nil {
		return fmt.Errorf("write the directories' stamps: %w; on a full disk, use --remove-dirs-after 0", err)
	}
	return nil
}
