package sweep

import (
	"maps"
	"sync"
	"time"

	"reaper/internal/policy"
)

// brake counts the stops of running tasks, and has the last word on each. The daemon's count is
// a ledger that outlasts the process. Any other pass counts only its own stops.
type brake struct {
	limit int
	// save is nil where there is no ledger.
	save func(map[string]time.Time) error

	mu      sync.Mutex
	charged map[string]time.Time
}

// newBrake reads the ledger, and so needs the host lock. With an error, the brake allows no stop.
func newBrake(store Store, in policy.Inputs) (*brake, error) {
	b := &brake{limit: in.MaxStops, charged: map[string]time.Time{}}
	if !in.Daemon {
		return b, nil
	}
	charged, err := store.Charged(time.Now())
	if err != nil {
		b.limit = 0
		return b, err
	}
	maps.Copy(b.charged, charged)
	b.save = store.SaveCharged
	return b, nil
}

// charge counts all the tasks or none, before any is stopped. One that is already counted is free.
func (b *brake) charge(tasks []policy.Item) (allowed bool, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	charged := maps.Clone(b.charged)
	for _, task := range tasks {
		if _, counted := charged[task.Key]; !counted {
			charged[task.Key] = time.Now().UTC()
		}
	}
	if len(charged) == len(b.charged) {
		return true, nil
	}
	if len(charged) > b.limit {
		return false, nil
	}
	if b.save != nil {
		if err := b.save(charged); err != nil {
			return false, err
		}
	}
	b.charged = charged
	return true, nil
}

// stops returns what has been counted. The map is never changed afterwards.
func (b *brake) stops() map[string]time.Time {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.charged
}
