package store

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/gofrs/flock"

	"reaper/internal/inventory"
	"reaper/internal/limit"
)

const (
	// historyName is a file with one Change on each line, so that damage costs only the lines that it hits.
	historyName = "history.jsonl"
	// MaxHistory is the most bytes that the file takes. When it is full, its older half is dropped.
	MaxHistory = 4 << 20
	// historyWait is how long the history's lock is waited for. Nobody holds it for long.
	historyWait = 2 * time.Second
)

// Tally is what changes are counted by.
type Tally struct {
	Command string `json:"command"`
	Kind    string `json:"kind"`
	Outcome string `json:"outcome"`
}

// Change is one step that a command has taken.
type Change struct {
	Tally
	Time  time.Time         `json:"time,omitzero"`
	Alloc inventory.AllocID `json:"alloc_id,omitempty"`
	Job   inventory.Job     `json:"job,omitzero"`
	// Key and Name are the item's. Verb and Noun say what was done, as in "removed" and "container".
	Key  string `json:"key,omitempty"`
	Name string `json:"name,omitempty"`
	Verb string `json:"verb,omitempty"`
	Noun string `json:"noun,omitempty"`

	Reason   string `json:"reason,omitempty"`
	Evidence string `json:"evidence,omitempty"`
	Error    string `json:"error,omitempty"`
	Freed    int64  `json:"freed_bytes,omitempty"`
	// Down is how long a network that it repaired had been broken, or 0 if that is not known.
	Down time.Duration `json:"down_ns,omitempty"`
}

type historyLine struct {
	Version int `json:"version"`
	Change
	// Dropped is set in a line that has only a Tally, and stands for that many older lines.
	Dropped int `json:"dropped,omitempty"`
}

// History is what the file holds.
type History struct {
	// Changes are in the order in which they were made.
	Changes []Change
	// Counts include the changes that have been dropped, so they never go down.
	Counts map[Tally]int
	// Unreadable is the number of lines that are damaged, or of a later release.
	Unreadable int
}

func parseHistory(text []byte) History {
	h := History{Counts: map[Tally]int{}}
	for text := range bytes.Lines(text) {
		var line historyLine
		switch err := json.Unmarshal(text, &line); {
		case len(bytes.TrimSpace(text)) == 0:
		case err != nil || line.Version != formatVersion || line.Outcome == "":
			h.Unreadable++
		case line.Dropped > 0:
			h.Counts[line.Tally] += line.Dropped
		default:
			h.Counts[line.Tally]++
			h.Changes = append(h.Changes, line.Change)
		}
	}
	return h
}

func (l historyLine) encode() []byte {
	text, _ := json.Marshal(l) // It is plain data.
	return append(text, '\n')
}

// historyPaths gives the file on disk, and the one in memory that takes over while the disk is full.
func (s Store) historyPaths() (lasting, passing string) {
	return filepath.Join(s.StateDir, historyName), filepath.Join(s.RunDir, historyName)
}

// HistoryStamp changes whenever the history does. It is empty if there is none.
func (s Store) HistoryStamp() (stamp string) {
	lasting, passing := s.historyPaths()
	for _, path := range []string{lasting, passing} {
		if info, err := os.Stat(path); err == nil {
			stamp += fmt.Sprintln(path, info.Size(), info.ModTime())
		} else if !errors.Is(err, fs.ErrNotExist) {
			stamp += err.Error()
		}
	}
	return stamp
}

// History reads the history. It needs no lock of the caller's.
func (s Store) History() (History, error) {
	if s.HistoryStamp() == "" {
		return History{}, nil
	}
	var text []byte
	err := s.withHistory(func(lasting, passing string) error {
		older, err := readLines(lasting)
		newer, newerErr := readLines(passing)
		text = slices.Concat(older, newer)
		return errors.Join(err, newerErr)
	})
	if err != nil {
		return History{}, fmt.Errorf("read the history: %w", err)
	}
	return parseHistory(text), nil
}

// AddToHistory appends a change. It needs no lock of the caller's.
func (s Store) AddToHistory(change Change) error {
	if err := s.addLines(historyLine{Version: formatVersion, Change: change}.encode()); err != nil {
		return fmt.Errorf("write the history: %w", err)
	}
	return nil
}

// SettleHistory moves to the disk what a full disk has left in memory, if there is room by now.
func (s Store) SettleHistory() error {
	_, passing := s.historyPaths()
	if _, err := os.Stat(passing); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return s.addLines(nil)
}

func (s Store) addLines(lines []byte) error {
	return s.withHistory(func(lasting, passing string) error {
		waiting, err := readLines(passing)
		if err != nil {
			return err
		}
		switch err := appendLines(lasting, append(waiting, lines...)); {
		case diskFull(err):
			return appendLines(passing, lines)
		case err != nil || len(waiting) == 0:
			return err
		}
		return removeAll(passing)
	})
}

// withHistory holds the history's own lock, since slow steps end after their pass has given up the host's.
func (s Store) withHistory(use func(lasting, passing string) error) error {
	ctx, cancel := context.WithTimeout(context.Background(), historyWait)
	defer cancel()
	lock := flock.New(filepath.Join(s.RunDir, "history.lock"))
	err := os.MkdirAll(s.RunDir, 0o700)
	if err == nil {
		_, err = lock.TryLockContext(ctx, 5*time.Millisecond)
	}
	if errors.Is(err, fs.ErrPermission) {
		return fmt.Errorf("%w; run reaper as root", err)
	}
	if err != nil {
		return fmt.Errorf("lock %s: %w", lock.Path(), err)
	}
	defer func() { _ = lock.Unlock() }()
	return use(s.historyPaths())
}

// readLines returns a file's text with an end to its last line, or nothing if there is no such file.
func readLines(path string) ([]byte, error) {
	text, err := limit.ReadText(path, limit.Snapshot)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if len(text) > 0 && !bytes.HasSuffix(text, []byte("\n")) {
		text = append(text, '\n')
	}
	return text, err
}

// appendLines adds all of the lines or none of them.
func appendLines(path string, lines []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	last := []byte("\n")
	if _, _ = file.ReadAt(last, info.Size()-1); last[0] != '\n' { // A power cut has torn the last line.
		lines = append([]byte("\n"), lines...)
	}
	if info.Size()+int64(len(lines)) > MaxHistory {
		old, err := readLines(path)
		if err != nil {
			return err
		}
		return writeText(path, dropOlderHalf(append(old, lines...)))
	}
	if _, err = file.Write(lines); err != nil {
		_ = file.Truncate(info.Size()) // A part that stays is passed over as damaged.
	}
	return err
}

// dropOlderHalf keeps the lines that fit into half of MaxHistory, and the counts of the rest.
func dropOlderHalf(text []byte) []byte {
	cut := max(0, len(text)-MaxHistory/2)
	cut += bytes.IndexByte(text[cut:], '\n') + 1
	var counts [][]byte
	for tally, count := range parseHistory(text[:cut]).Counts {
		counts = append(counts, historyLine{formatVersion, Change{Tally: tally}, count}.encode())
	}
	slices.SortFunc(counts, bytes.Compare)
	return slices.Concat(append(counts, text[cut:])...)
}
