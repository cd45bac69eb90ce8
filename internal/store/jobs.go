package store

import (
	"encoding/json"
	"fmt"
	"path/filepath"

	"reaper/internal/inventory"
	"reaper/internal/limit"
)

type jobsFile struct {
	Version int                                 `json:"version"`
	Jobs    map[inventory.AllocID]inventory.Job `json:"jobs"`
}

func (s Store) jobsPath() string { return filepath.Join(s.StateDir, "directory-jobs.json") }

// Jobs reads the job that each allocation's directory was seen to belong to. A file that cannot be
// read names none.
func (s Store) Jobs() map[inventory.AllocID]inventory.Job {
	var file jobsFile
	if text, err := limit.ReadText(s.jobsPath(), limit.Snapshot); err != nil || json.Unmarshal(text, &file) != nil || file.Version != formatVersion {
		return nil
	}
	return file.Jobs
}

// SaveJobs replaces the directories' jobs.
func (s Store) SaveJobs(jobs map[inventory.AllocID]inventory.Job) error {
	if err := write(s.jobsPath(), jobsFile{formatVersion, jobs}); err != nil {
		return fmt.Errorf("write the directories' jobs: %w; on a full disk, use --remove-dirs-after 0", err)
	}
	return nil
}
