package store

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"time"

	"reaper/internal/limit"
)

// BrakeWindow is the period over which the daemon's --max-stops counts.
const BrakeWindow = time.Hour

type ledgerFile struct {
	Version int                  `json:"version"`
	Stops   map[string]time.Time `json:"times"`
}

func (s Store) ledgerPath() string { return filepath.Join(s.RunDir, "brake.json") }

// Charged reads the stops that the daemon has begun within the window, by the key of the task.
func (s Store) Charged(now time.Time) (map[string]time.Time, error) {
	text, err := limit.ReadText(s.ledgerPath(), limit.Snapshot)
	if errors.Is(err, fs.ErrNotExist) {
		return map[string]time.Time{}, nil
	}
	var file ledgerFile
	if err == nil && (json.Unmarshal(text, &file) != nil || file.Version != formatVersion || file.Stops == nil) {
		err = fmt.Errorf("%s is damaged, or of a later release", s.ledgerPath())
	}
	if err != nil {
		return nil, fmt.Errorf("read the brake's ledger: %w; \"reaper release-brake\" starts a new one", err)
	}
	// A stop dated further ahead was written under a wrong clock, and would count for too long.
	maps.DeleteFunc(file.Stops, func(_ string, at time.Time) bool { return now.Sub(at).Abs() >= BrakeWindow })
	return file.Stops, nil
}

// SaveCharged replaces the ledger. The caller holds the lock.
func (s Store) SaveCharged(stops map[string]time.Time) error {
	if err := write(s.ledgerPath(), ledgerFile{formatVersion, stops}); err != nil {
		return fmt.Errorf("write the brake's ledger: %w", err)
	}
	return nil
}

// ReleaseBrake empties the ledger. The caller holds the lock.
func (s Store) ReleaseBrake() error {
	if err := removeAll(s.ledgerPath()); err != nil {
		return fmt.Errorf("empty the brake's ledger: %w", err)
	}
	return nil
}
