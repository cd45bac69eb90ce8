package daemon

import (
	"context"
	"maps"
	"math/rand/v2"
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
	Close()
}

// Watcher keeps the node's allocation list by one blocking query, so that a pass need not ask for
// it. A list that lags is safe, because the list only ever protects.
type Watcher struct {
	changes chan struct{}

	mu      sync.Mutex
	current *watch
}

// watch is the query for one node, with one address and token.
type watch struct {
	key    string
	cancel context.CancelFunc
	// answered is closed once list or err is set.
	answered chan struct{}
	list     map[inventory.AllocID]inventory.Allocation
	err      error
}

// NewWatcher makes a Watcher, which starts to watch when it is first asked for the list.
func NewWatcher() *Watcher { return &Watcher{changes: make(chan struct{}, 1)} }

// Changes signals that the list has changed, or can be had again.
func (w *Watcher) Changes() <-chan struct{} { return w.changes }

// Close ends the query.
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
	if key := s.stamp + nodeID; w.current == nil || w.current.key != key {
		if w.current != nil {
			w.current.cancel()
		}
		life, cancel := context.WithCancel(context.WithoutCancel(ctx))
		w.current = &watch{key: key, cancel: cancel, answered: make(chan struct{})}
		go w.follow(life, w.current, nodeID, s.connect)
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

func (w *Watcher) follow(ctx context.Context, current *watch, nodeID string, connect func() (Lister, error)) {
	for retry := queryGap; ; retry = min(2*retry, maxRetry) {
		lister, err := connect()
		if err == nil {
			err = queryUntilError(ctx, lister, nodeID, func(list nomad.List) {
				retry = queryGap
				w.publish(current, list.Allocations, nil)
			})
			lister.Close()
		}
		w.publish(current, nil, err)
		// Jitter keeps a fleet from returning to its servers all at once.
		if !sleep(ctx, retry/2+rand.N(retry/2)) {
			return
		}
	}
}

func queryUntilError(ctx context.Context, lister Lister, nodeID string, publish func(nomad.List)) error {
	var index uint64
	for {
		start := time.Now()
		list, err := lister.AwaitAllocations(ctx, nodeID, index, blockingWait)
		if err != nil {
			return err
		}
		publish(list)
		// The index is taken as it comes: garbage collection can lower it.
		if index = list.Index; !sleep(ctx, queryGap-time.Since(start)) {
			return ctx.Err()
		}
	}
}

func (w *Watcher) publish(current *watch, list map[inventory.AllocID]inventory.Allocation, err error) {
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
		select {
		case w.changes <- struct{}{}:
		default:
		}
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
