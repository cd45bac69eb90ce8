// Package workdir hands out the directories that test hosts live in, and clears them away again
// together with their control groups, whether or not their owner is still alive to ask.
package workdir

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
	"golang.org/x/sys/unix"

	"reaper/internal/testhost/internal/cgroup"
)

const (
	prefix      = "reaper-testhost-"
	groupsFile  = "cgroups.json"
	emptyWithin = time.Minute
)

// Dir is a directory that is locked for as long as its owner lives.
type Dir struct {
	Path string
	lock *flock.Flock
}

// New clears away the directories of dead owners, and makes a new one.
func New() (*Dir, error) {
	parent := cmp.Or(os.Getenv("TESTHOST_DIR"), "/var/tmp")
	// Between its creation and its lock a directory looks abandoned, so creators take turns.
	turn := lockOf(parent)
	if err := turn.Lock(); err != nil {
		return nil, fmt.Errorf("lock %s: %w", parent, err)
	}
	defer func() { _ = turn.Unlock() }()

	clearAbandoned(parent)
	path, err := os.MkdirTemp(parent, prefix)
	if err != nil {
		return nil, err
	}
	dir := &Dir{Path: path, lock: lockOf(path)}
	if err := dir.lock.Lock(); err != nil {
		return nil, errors.Join(fmt.Errorf("lock %s: %w", path, err), os.Remove(path))
	}
	return dir, nil
}

// Close clears the directory away.
func (d *Dir) Close() error { return errors.Join(Clear(d.Path), d.lock.Unlock()) }

func lockOf(dir string) *flock.Flock { return flock.New(dir, flock.SetFlag(os.O_RDONLY)) }

// clearAbandoned does its best: what one dead host left must not keep the next from booting.
func clearAbandoned(parent string) {
	paths, _ := filepath.Glob(filepath.Join(parent, prefix+"*"))
	for _, path := range paths {
		// The parent is world-writable, so the name alone does not make a directory ours.
		var info unix.Stat_t
		if unix.Lstat(path, &info) != nil || info.Mode&unix.S_IFMT != unix.S_IFDIR || int(info.Uid) != os.Geteuid() {
			continue
		}
		lock := lockOf(path)
		if free, _ := lock.TryLock(); free {
			_ = Clear(path)
			_ = lock.Unlock()
		}
	}
}

// CreateGroups makes control groups named after the directory, and records them in it.
func CreateGroups(dir string) ([]cgroup.Group, error) {
	groups, err := cgroup.Plan(filepath.Base(dir))
	if err != nil {
		return nil, err
	}
	record, err := json.Marshal(groups)
	if err != nil {
		return nil, err
	}
	draft := filepath.Join(dir, groupsFile+".new")
	if err := os.WriteFile(draft, record, 0o600); err != nil {
		return nil, err
	}
	if err := os.Rename(draft, filepath.Join(dir, groupsFile)); err != nil {
		return nil, err
	}
	for _, group := range groups {
		if err := group.Create(); err != nil {
			return nil, fmt.Errorf("create cgroup %s: %w", group.Path, err)
		}
	}
	return groups, nil
}

// Groups returns the control groups recorded in the directory.
func Groups(dir string) ([]cgroup.Group, error) {
	record, err := os.ReadFile(filepath.Join(dir, groupsFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	var groups []cgroup.Group
	if err := json.Unmarshal(record, &groups); err != nil {
		return nil, fmt.Errorf("read the cgroups of %s: %w", dir, err)
	}
	return groups, nil
}

// RemoveGroups waits for the processes of a killed host to end, and removes its control groups.
func RemoveGroups(dir string) error {
	groups, err := Groups(dir)
	if err != nil {
		return err
	}
	return retry(func() error {
		var errs []error
		for _, group := range groups {
			group.Thaw()
			errs = append(errs, group.Remove())
		}
		return errors.Join(errs...)
	})
}

// Clear removes a dead host's control groups and then its directory. The host's mounts were only
// ever in its own namespace, so nothing is mounted below the directory.
func Clear(dir string) error {
	if err := RemoveGroups(dir); err != nil {
		return err
	}
	return retry(func() error { return os.RemoveAll(dir) })
}

func retry(attempt func() error) error {
	deadline := time.Now().Add(emptyWithin)
	for {
		if err := attempt(); err == nil || time.Now().After(deadline) {
			return err
		}
		time.Sleep(20 * time.Millisecond)
	}
}
