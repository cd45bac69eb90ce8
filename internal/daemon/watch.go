package daemon

import (
	"context"
	"maps"
	"math/rand/v2"
	"runtime/debug"
	"sync"
	"time"

	"reaper/internal/inventory"
	"reaper/internal/nomad"
	"reaper/internal/observe"
)

const (
	// blockingWait is the longest that Nomad holds a blocking query.
	blockingWait = 5 * time.Minute
	// queryGap is the least time between two queries, however fast the allocations change.
	queryGap = time.Second
	maxRetry = 30 * time.Second
)

// Lister runs blocking queries.
type Lister interface {
	AwaitAllocations(ctx context.Context, nodeID string, index uint64, wait time.Duration) (nomad.List, error)
	AwaitPause(ctx context.Context, index uint64, wait time.Duration) (nomad.Pause, error)
	Close()
}

// Watcher keeps the node's allocation list by one blocking query, so that a pass need not ask for
// it. A list that lags is safe, because nothing goes unless the leader has just confirmed its fate.
// A second query follows the pause variable, which a pass reads afresh before it acts.
type Watcher struct {
	changes chan struct{}

	mu      sync.Mutex
	current *watch
}

// watch is the queries for one node, with one address and token.
type watch struct {
	stamp, nodeID string
	cancel        context.CancelFunc
	// answered is closed once list or err is set.
	answered chan struct{}
	list     map[inventory.AllocID]inventory.Allocation
	err      error
	paused   inventory.Fact
}

// NewWatcher makes a Watcher, which starts to watch when it is first asked for the list.
func NewWatcher() *Watcher { return &Watcher{changes: make(chan struct{}, 1)} }

// Changes signals that the list has changed, or can be had again, or that the pause variable has flipped.
func (w *Watcher) Changes() <-chan struct{} { return w.changes }

// Close ends the queries.
func (w *Watcher) Close() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.current != nil {
		w.current.cancel()
		w.current = nil
	}
}

// Serve returns servers whose node list is the Watcher's. A new stamp starts a new query, and
// connect is called again after every failure, so that rotated certificates are read.
func (w *Watcher) Serve(servers observe.Servers, stamp string, connect func() (Lister, error)) observe.Servers {
	return watched{servers, w, stamp, connect}
}

type watched struct {
	observe.Servers
	watcher *Watcher
	stamp   string
	connect func() (Lister, error)
}

func (s watched) NodeAllocations(ctx context.Context, nodeID string) (map[inventory.AllocID]inventory.Allocation, error) {
	w := s.watcher
	w.mu.Lock()
	if w.current == nil || w.current.stamp != s.stamp || w.current.nodeID != nodeID {
		if w.current != nil {
			w.current.cancel()
		}
		life, cancel := context.WithCancel(context.WithoutCancel(ctx))
		w.current = &watch{stamp: s.stamp, nodeID: nodeID, cancel: cancel, answered: make(chan struct{})}
		go w.followList(life, w.current, s.connect)
		go w.followPause(life, w.current, s.connect)
	}
	current := w.current
	w.mu.Unlock()

	select {
	case <-current.answered:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	return current.list, current.err
}

// RememberedPause is what the query on the pause variable last saw, and asks nothing. It is unknown
// before the first answer, and while the token may not read the variable. The query starts with
// the first call of NodeAllocations.
func (s watched) RememberedPause() inventory.Fact {
	w := s.watcher
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.current == nil || w.current.stamp != s.stamp {
		return inventory.Unknown
	}
	return w.current.paused
}

func (w *Watcher) followList(ctx context.Context, current *watch, connect func() (Lister, error)) {
	query := func(lister Lister, index uint64) (uint64, error) {
		list, err := lister.AwaitAllocations(ctx, current.nodeID, index, blockingWait)
		if err == nil && !w.publishList(current, list.Allocations, nil) {
			debug.FreeOSMemory() // No pass follows that would give back what the reply took.
		}
		return list.Index, err
	}
	follow(ctx, connect, query, func(err error) { w.publishList(current, nil, err) })
}

func (w *Watcher) followPause(ctx context.Context, current *watch, connect func() (Lister, error)) {
	query := func(lister Lister, index uint64) (uint64, error) {
		pause, err := lister.AwaitPause(ctx, index, blockingWait)
		if err != nil {
			return 0, err
		}
		w.publishPause(current, pause.Paused)
		if pause.Paused == inventory.Unknown {
			// A refusal comes at once. Waiting here makes it cost no more than a parked query.
			sleep(ctx, blockingWait+rand.N(blockingWait/16))
		}
		return pause.Index, nil
	}
	// The last answer stands through an outage, which the list's query reports.
	follow(ctx, connect, query, func(error) {})
}

// follow repeats a blocking query until the context ends. The query returns its next index.
func follow(ctx context.Context, connect func() (Lister, error), query func(Lister, uint64) (uint64, error), failed func(error)) {
	for retry := queryGap; ; retry = min(2*retry, maxRetry) {
		lister, err := connect()
		if err == nil {
			var answered bool
			answered, err = queryUntilError(ctx, lister, query)
			lister.Close()
			if answered {
				retry = queryGap
			}
		}
		failed(err)
		// Jitter keeps a fleet from returning to its servers all at once.
		if !sleep(ctx, retry/2+rand.N(retry/2)) {
			return
		}
	}
}

func queryUntilError(ctx context.Context, lister Lister, query func(Lister, uint64) (uint64, error)) (answered bool, err error) {
	var index uint64
	for {
		start := time.Now()
		// The index is taken as it comes: garbage collection can lower it.
		if index, err = query(lister, index); err != nil {
			return answered, err
		}
		answered = true
		if !sleep(ctx, queryGap-time.Since(start)) {
			return answered, ctx.Err()
		}
	}
}

// publishList reports whether the list is another than the last.
func (w *Watcher) publishList(current *watch, list map[inventory.AllocID]inventory.Allocation, err error) (news bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	first := current.list == nil && current.err == nil
	same := current.err == nil && maps.EqualFunc(current.list, list, func(a, b inventory.Allocation) bool {
		return a.Modified.Equal(b.Modified) && a.Desired == b.Desired && a.Status == b.Status
	})
	current.list, current.err = list, err
	switch {
	case first:
		close(current.answered)
	case err == nil && !same:
		w.signal()
	}
	return first || !same
}

func (w *Watcher) publishPause(current *watch, paused inventory.Fact) {
	w.mu.Lock()
	defer w.mu.Unlock()
	flipped := (paused == inventory.Yes) != (current.paused == inventory.Yes)
	current.paused = paused
	if flipped {
		w.signal()
	}
}

func (w *Watcher) signal() {
	select {
	case w.changes <- struct{}{}:
	default:
	}
}

// sleep reports false if the context ends first.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
