package store

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"reaper/internal/inventory"
	"reaper/internal/limit"
)

// The names of the notes' files.
const (
	notesName = "notes.json"
	// outdatedName is given to the notes on a full disk, once the ones in RunDir have gone on from them.
	outdatedName = "notes-outdated.json"
	// Releases before the notes kept these two.
	idleName, jobsName = "idle-directories.json", "directory-jobs.json"
)

// notesFile has the fields of all those files.
type notesFile struct {
	Version int `json:"version"`
	inventory.Notes
	IdleSince map[inventory.AllocID]time.Time     `json:"times,omitempty"`
	Jobs      map[inventory.AllocID]inventory.Job `json:"jobs,omitempty"`
}

// Notes reads the notes. With an error, it returns what could be read.
func (s Store) Notes() (inventory.Notes, error) {
	notes, _, err := s.readNotes()
	return notes, err
}

// readNotes also lists the files that are damaged.
func (s Store) readNotes() (notes inventory.Notes, damaged []string, err error) {
	read := func(dir, name string) (file notesFile, exists bool) {
		path := filepath.Join(dir, name)
		text, cause := limit.ReadText(path, limit.Snapshot)
		if errors.Is(cause, fs.ErrNotExist) {
			return file, false
		}
		if cause == nil && (json.Unmarshal(text, &file) != nil || file.Version != formatVersion) {
			cause = fmt.Errorf("%s is damaged, or of a later release", path)
		}
		if cause != nil {
			damaged, file = append(damaged, path), notesFile{Notes: inventory.Notes{Lost: time.Now().UTC()}}
			err = cmp.Or(err, fmt.Errorf("%w; reaper sets it aside, and keeps what it no longer knows about", cause))
		}
		return file, true
	}
	file, inMemory := read(s.RunDir, notesName)
	exists := inMemory
	if !exists {
		file, exists = read(s.StateDir, notesName)
	}
	if !exists { // A reboot has taken the newer notes, in which a wait may have started again.
		file, _ = read(s.StateDir, outdatedName)
		for id, note := range file.Allocations {
			note.Idle = inventory.Moment{}
			file.Allocations[id] = note
		}
	}
	idle, hasIdle := read(s.StateDir, idleName)
	jobs, hasJobs := read(s.StateDir, jobsName)
	notes = file.Notes
	notes.Adopt(idle.IdleSince, jobs.Jobs)
	notes.Unsaved = err != nil || inMemory || hasIdle || hasJobs
	return notes, damaged, err
}

// UpdateNotes reads the notes afresh, and replaces them with what change makes of them. A damaged
// file is set aside first. The caller holds the lock.
func (s Store) UpdateNotes(change func(inventory.Notes) inventory.Notes) error {
	notes, damaged, _ := s.readNotes()
	for _, path := range damaged {
		if err := os.Rename(path, path+".damaged-"+time.Now().UTC().Format("20060102T150405")); err != nil {
			return fmt.Errorf("set the damaged notes aside: %w", err)
		}
	}
	file := notesFile{Version: formatVersion, Notes: change(notes)}
	lasting, passing := filepath.Join(s.StateDir, notesName), filepath.Join(s.RunDir, notesName)
	err := write(lasting, file)
	if err == nil {
		return removeAll(passing, filepath.Join(s.StateDir, outdatedName), filepath.Join(s.StateDir, idleName), filepath.Join(s.StateDir, jobsName))
	}
	// RunDir is in memory, so a full disk stops no wait.
	if !diskFull(err) || write(passing, file) != nil {
		return fmt.Errorf("write the notes: %w", err)
	}
	_ = os.Rename(lasting, filepath.Join(s.StateDir, outdatedName)) // It may be gone already.
	return nil
}

func diskFull(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
}

// removeAll removes those of the files that exist.
func removeAll(paths ...string) error {
	for _, path := range paths {
		if err := syscall.Unlink(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("remove %s: %w", path, err)
		}
	}
	return nil
}
