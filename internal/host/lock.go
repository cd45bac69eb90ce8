package host

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
)

// Lock is the path of the file that keeps the daemon, a sweep and prestart from acting at once.
type Lock string

// lockWait outlasts another pass that is giving a task the default 30 s to stop.
const lockWait = 90 * time.Second

// Acquire takes the lock, and reports whether it had to wait. The kernel releases the lock of a
// process that dies.
func (l Lock) Acquire(ctx context.Context) (release func(), waited bool, err error) {
	if err := os.MkdirAll(filepath.Dir(string(l)), 0o700); err != nil {
		return nil, false, fmt.Errorf("take the host lock: %w; run reaper as root", err)
	}
	lock := flock.New(string(l))
	locked, err := lock.TryLock()
	if err != nil {
		return nil, false, fmt.Errorf("take the host lock: %w; run reaper as root", err)
	}
	if !locked {
		ctx, cancel := context.WithTimeout(ctx, lockWait)
		defer cancel()
		if _, err := lock.TryLockContext(ctx, 50*time.Millisecond); err != nil {
			return nil, true, fmt.Errorf("another reaper still holds %s; try again once it has finished: %w", l, err)
		}
	}
	return func() { _ = lock.Unlock() }, !locked, nil
}
