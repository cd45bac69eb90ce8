package main

import (
	"context"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/hashicorp/nomad/api"

	"reaper/internal/testhost"
	"reaper/test/chaos/oracle"
)

// settleTime is how long orphans may stay once the faults are over. It covers the server's giving up
// an old node after a restart of its own, and the agent's longest wait between calls to the server.
const settleTime = 2 * time.Minute

// awaitPass waits until the daemon has made a whole pass.
func (r *run) awaitPass(ctx context.Context) error {
	before := r.oracle.Passes()
	return testhost.Await(ctx, "the daemon to make a pass", func() error {
		if begun := r.oracle.Passes() - before; begun < 2 {
			return fmt.Errorf("it has begun %d", begun)
		}
		return nil
	})
}

// warmUp gives a round something to break.
func (r *run) warmUp(ctx context.Context) error {
	// An agent that has missed the server or an engine can take half a minute to try again.
	ready, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	if r.host.AwaitAgent(ready) != nil {
		if err := r.host.Systemctl(ctx, "restart", "nomad"); err != nil {
			return err
		}
	}
	return r.awaitWork(ctx, 10*time.Second)
}

// awaitWork gives the client a chance to take allocations on, and then to start their containers.
func (r *run) awaitWork(ctx context.Context, patience time.Duration) error {
	_, err := r.awaitWanted(ctx, patience, func(count int) bool { return count >= slots/2 })
	pause(ctx, 2*time.Second)
	return err
}

// settle waits for the orphans to go, and for the other allocations to answer. It restarts nothing,
// so neither prestart nor the agent can do the daemon's work.
func (r *run) settle(ctx context.Context) error {
	r.log.Print("settling")
	if err := r.startAgent(ctx); err != nil { // In case it has exited by itself.
		return err
	}
	if err := r.awaitPass(ctx); err != nil {
		return err
	}
	before := len(r.oracle.Violations())
	if err := r.oracle.AwaitSettled(ctx, settleTime, operator{r, map[oracle.Finding]time.Time{}}.attend); err != nil {
		return err
	}
	if len(r.oracle.Violations()) > before {
		r.explain(ctx)
	}
	wanted, err := r.oracle.Wanted()
	r.log.Printf("settled, with %d allocations wanted", len(wanted))
	return err
}

// explain puts reaper's side of the story in the timeline.
func (r *run) explain(ctx context.Context) {
	story, err := r.host.Exec(ctx, "sh", "-c", "journalctl --no-hostname --unit=reaper --lines=10; reaper sweep --dry-run --all 2>&1; ps -eo pid,ppid,stat,netns,args | cut -c-120")
	r.log.Printf("the daemon's last words, and what a sweep would do (error: %v):\n%s", err, story.Stdout)
}

// windDown stops every job, after which the host should be bare.
func (r *run) windDown(ctx context.Context) error {
	r.log.Print("stopping every job")
	if err := r.jobs.stopAll(ctx); err != nil {
		return err
	}
	if err := r.reload(ctx, settings{}); err != nil {
		return err
	}
	wanted, err := r.awaitWanted(ctx, settleTime, func(count int) bool { return count == 0 })
	if err != nil {
		return err
	}
	if len(wanted) > 0 {
		r.log.Printf("the client never finishes with %v", wanted)
	}
	r.awaitCollection(ctx)
	return r.settle(ctx)
}

// collectionTime is how long the client gets to collect its finished allocations.
const collectionTime = 20 * time.Second

// awaitCollection stands in for the hours after which the client deletes its own directories. What it
// leaves then is for reaper.
func (r *run) awaitCollection(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, collectionTime)
	defer cancel()
	for {
		// What it never collects is counted as an allowance.
		_, _ = r.host.Agent().Raw().Write("/v1/client/gc", nil, nil, new(api.WriteOptions).WithContext(ctx))
		held, _ := r.oracle.Uncollected()
		if !slices.ContainsFunc(held, r.hasDirectory) || !pause(ctx, interval) {
			return
		}
	}
}

func (r *run) hasDirectory(allocID string) bool {
	_, err := os.Lstat(r.host.DiskPath(testhost.AllocDir + "/" + allocID))
	return err == nil
}

// awaitWanted returns the allocations that the client wants, once they are enough or time is up.
func (r *run) awaitWanted(ctx context.Context, patience time.Duration, enough func(count int) bool) ([]string, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for {
		wanted, err := r.oracle.Wanted()
		if err != nil || enough(len(wanted)) || !pause(ctx, 200*time.Millisecond) {
			return wanted, err
		}
	}
}
