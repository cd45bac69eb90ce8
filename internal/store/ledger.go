package store

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"time"
)

// BrakeWindow is the period over which the daemon's --max-stops counts.
const BrakeWindow = time.Hour

func (s Store) ledgerPath() string { return filepath.Join(s.RunDir, "brake.json") }

// Charged reads the stops that the daemon has begun within the window, by the key of the task.
func (s Store) Charged(now time.Time) (map[string]time.Time, error) {
	stops, err := readMoments[string](s.ledgerPath())
	if err != nil {
		return nil, fmt.Errorf("read the brake's ledger: %w; \"reaper release-brake\" starts a new one", err)
	}
	// A stop dated further ahead was written under a wrong clock, and would count for too long.
	maps.DeleteFunc(stops, func(_ string, at time.Time) bool { return now.Sub(at).Abs() >= BrakeWindow })
	return stops, nil
}

// SaveCharged replaces the ledger. The caller holds the lock.
func (s Store) SaveCharged(stops map[string]time.Time) error {
	if err := writeMoments(s.ledgerPath(), stops); err != nil {
		return fmt.Errorf("write the brake's ledger: %w", err)
	}
	return nil
}

// ReleaseBrake empties the ledger. The caller holds the lock.
func (s Store) ReleaseBrake() error {
	if err := os.Remove(s.ledgerPath()); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("empty the brake's ledger: %w", err)
	}
	return nil
}
