package store

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"

	"reaper/internal/inventory"
)

// lockWait outlasts another pass that has many orphans to remove.
const lockWait = 90 * time.Second

// Lock keeps the daemon, a sweep and prestart from acting at once. It reports whether it had to
// wait. The kernel releases the lock of a process that dies.
func (s Store) Lock(ctx context.Context) (release func(), waited bool, err error) {
	if err := os.MkdirAll(s.RunDir, 0o700); err != nil {
		return nil, false, fmt.Errorf("take the host lock: %w; run reaper as root", err)
	}
	lock := flock.New(filepath.Join(s.RunDir, "lock"))
	locked, err := lock.TryLock()
	if err != nil {
		return nil, false, fmt.Errorf("take the host lock: %w; run reaper as root", err)
	}
	if !locked {
		ctx, cancel := context.WithTimeout(ctx, lockWait)
		defer cancel()
		if _, err := lock.TryLockContext(ctx, 50*time.Millisecond); err != nil {
			return nil, true, fmt.Errorf("another reaper still holds %s; try again once it has finished: %w", lock.Path(), err)
		}
	}
	return func() { _ = lock.Unlock() }, !locked, nil
}

func (s Store) claimsDir() string { return filepath.Join(s.RunDir, "busy") }

// Claim marks an allocation as busy, for work that goes on after the host lock is released. The
// caller holds that lock. A claim ends with its process.
func (s Store) Claim(id inventory.AllocID) (release func(), err error) {
	if err := os.MkdirAll(s.claimsDir(), 0o700); err != nil {
		return nil, err
	}
	claim := flock.New(filepath.Join(s.claimsDir(), string(id)))
	if err := claim.Lock(); err != nil {
		return nil, err
	}
	return func() {
		_ = os.Remove(claim.Path()) // One that stays is not locked, and so means nothing.
		_ = claim.Unlock()
	}, nil
}

// Busy lists the allocations that are claimed.
func (s Store) Busy() map[inventory.AllocID]bool {
	entries, _ := os.ReadDir(s.claimsDir()) // It is made by the first claim.
	var busy map[inventory.AllocID]bool
	for _, entry := range entries {
		claim := flock.New(filepath.Join(s.claimsDir(), entry.Name()), flock.SetFlag(os.O_RDONLY))
		if free, err := claim.TryRLock(); err == nil && !free {
			if busy == nil {
				busy = map[inventory.AllocID]bool{}
			}
			busy[inventory.AllocID(entry.Name())] = true
		}
		_ = claim.Unlock()
	}
	return busy
}
