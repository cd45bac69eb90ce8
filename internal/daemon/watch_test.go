package daemon_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"reaper/internal/daemon"
	"reaper/internal/inventory"
	"reaper/internal/inventory/sample"
	"reaper/internal/nomad"
)

// agent answers a query at once if its index is 0, and else when the test sends a reply.
type agent struct {
	replies chan nomad.List
	mu      sync.Mutex
	down    bool
	queries []string

	// pauses does for the pause variable what replies does for the list.
	pauses       chan nomad.Pause
	refuses      bool
	pauseQueries int
}

func listOf(index uint64, count int) nomad.List {
	list := nomad.List{Index: index, Allocations: map[inventory.AllocID]inventory.Allocation{}}
	for n := range count {
		list.Allocations[sample.ID(n)] = inventory.Allocation{}
	}
	return list
}

func (a *agent) Close() {}

func (a *agent) AwaitAllocations(ctx context.Context, nodeID string, index uint64, _ time.Duration) (nomad.List, error) {
	a.mu.Lock()
	a.queries = append(a.queries, fmt.Sprint(nodeID, index))
	down := a.down
	a.mu.Unlock()
	switch {
	case down:
		return nomad.List{}, errors.New("down")
	case index == 0:
		return listOf(5, 1), nil
	}
	select {
	case list := <-a.replies:
		return list, nil
	case <-ctx.Done():
		return nomad.List{}, ctx.Err()
	}
}

func (a *agent) AwaitPause(ctx context.Context, index uint64, _ time.Duration) (nomad.Pause, error) {
	a.mu.Lock()
	a.pauseQueries++
	down, refuses := a.down, a.refuses
	a.mu.Unlock()
	switch {
	case down:
		return nomad.Pause{}, errors.New("down")
	case refuses:
		return nomad.Pause{}, nil
	case index == 0:
		return nomad.Pause{Paused: inventory.No, Index: 1}, nil
	}
	select {
	case pause := <-a.pauses:
		return pause, nil
	case <-ctx.Done():
		return nomad.Pause{}, ctx.Err()
	}
}

// watchPause returns a function that waits, and then describes the pause and the queries so far.
func watchPause(t *testing.T, a *agent) func(wait time.Duration) string {
	w := daemon.NewWatcher()
	t.Cleanup(w.Close)
	servers := w.Serve(nil, "", func() (daemon.Lister, error) { return a, nil })
	if _, err := servers.NodeAllocations(t.Context(), "a"); err != nil {
		t.Fatal(err)
	}
	return func(wait time.Duration) string {
		time.Sleep(wait)
		synctest.Wait()
		changed := len(w.Changes()) > 0
		if changed {
			<-w.Changes()
		}
		paused := servers.(interface{ RememberedPause() inventory.Fact }).RememberedPause()
		a.mu.Lock()
		defer a.mu.Unlock()
		return fmt.Sprintf("%q changed=%t queries=%d", paused, changed, a.pauseQueries)
	}
}

func TestAFlipOfThePauseVariableIsSignalled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := &agent{pauses: make(chan nomad.Pause)}
		after := watchPause(t, a)
		expect(t, "idle", after(time.Minute), `"no" changed=false queries=2`)
		a.pauses <- nomad.Pause{Paused: inventory.Yes, Index: 2}
		expect(t, "set", after(time.Minute), `"yes" changed=true queries=3`)
		a.pauses <- nomad.Pause{Paused: inventory.Yes, Index: 3}
		expect(t, "edited", after(time.Minute), `"yes" changed=false queries=4`)
		a.pauses <- nomad.Pause{Paused: inventory.No, Index: 4}
		expect(t, "purged", after(time.Minute), `"no" changed=true queries=5`)
	})
}

func TestAPauseVariableOutOfReachIsAskedForRarely(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := &agent{refuses: true}
		after := watchPause(t, a)
		expect(t, "refused", after(14*time.Minute), `"" changed=false queries=3`)
		a.mu.Lock()
		a.refuses = false
		a.mu.Unlock()
		expect(t, "granted", after(5*time.Minute), `"no" changed=false queries=5`)
	})
}

// watch returns a function that does as a pass does, some time later, and describes what it saw.
func watch(t *testing.T, a *agent) func(stamp, nodeID string) string {
	w := daemon.NewWatcher()
	t.Cleanup(w.Close)
	return func(stamp, nodeID string) string {
		time.Sleep(time.Minute)
		synctest.Wait()
		list, err := w.Serve(nil, stamp, func() (daemon.Lister, error) { return a, nil }).NodeAllocations(t.Context(), nodeID)
		changed := len(w.Changes()) > 0
		if changed {
			<-w.Changes()
		}
		return fmt.Sprint(len(list), err, changed)
	}
}

func TestPassesShareOneBlockingQuery(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := &agent{replies: make(chan nomad.List)}
		pass := watch(t, a)
		expect(t, "first", pass("", "a"), "1 <nil> false")
		expect(t, "idle", pass("", "a"), "1 <nil> false")
		a.replies <- listOf(6, 1)
		expect(t, "only the index moved", pass("", "a"), "1 <nil> false")
		a.replies <- listOf(4, 2)
		expect(t, "changed, with a lower index", pass("", "a"), "2 <nil> true")
		expect(t, "a new node", pass("", "b"), "1 <nil> false")
		expect(t, "a new token", pass("new", "b"), "1 <nil> false")
		pass("new", "b")
		expect(t, "queries", strings.Join(a.queries, " "), "a0 a5 a6 a4 b0 b5 b0 b5")
	})
}

func TestAnOutageIsRetriedWithoutSpinning(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := &agent{down: true}
		pass := watch(t, a)
		for range 11 {
			expect(t, "down", pass("", "a"), "0 down false")
		}
		a.mu.Lock()
		if a.down = false; len(a.queries) > 46 {
			t.Errorf("%d queries in ten minutes", len(a.queries))
		}
		a.mu.Unlock()
		expect(t, "up", pass("", "a"), "1 <nil> true")
	})
}
