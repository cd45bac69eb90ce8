package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"reaper/internal/testhost"
)

// settleTime is how long orphans may stay once the faults are over. It covers the server's giving up
// an old node after a restart of its own, and the agent's longest wait between calls to the server.
const settleTime = 90 * time.Second

// slowStop opens every run with the plainest case in which only the client's word protects a task:
// the server has stopped the allocation, and the task takes its time. A reaper that does not ask
// the client is caught here, whatever the seed.
func (r *run) slowStop(ctx context.Context) error {
	r.log.Print("a job stops slowly")
	task := testhost.Task("slow", testhost.Docker, `trap "" TERM INT; sleep 3600`)
	task.KillTimeout = new(10 * time.Minute)
	id, err := r.host.RunJob(ctx, testhost.Job("slow", task))
	if err != nil {
		return err
	}
	if wanted, err := r.oracle.Wanted(); !slices.Contains(wanted, id) {
		return errors.Join(errors.New("the oracle does not see a running allocation in the agent's log; has Nomad's wording changed?"), err)
	}
	if err := r.host.StopJob(ctx, "slow"); err != nil {
		return err
	}
	// Passes as well as time, since a loaded machine is slow to make them.
	for range 3 {
		pause(ctx, grace)
		if err := r.awaitPass(ctx); err != nil {
			return err
		}
	}
	// It is gone already if reaper has wrongly removed it.
	_, err = r.host.Exec(ctx, testhost.Docker.CLI("kill", testhost.TaskName("slow", id))...)
	return err
}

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
	if err := r.jobs.fill(ctx); err != nil {
		return err
	}
	return r.awaitWork(ctx, 10*time.Second)
}

// awaitWork gives the client a chance to take allocations on, and then to start their containers.
func (r *run) awaitWork(ctx context.Context, patience time.Duration) error {
	_, err := r.awaitWanted(ctx, patience, func(count int) bool { return count >= slots/2 })
	pause(ctx, 2*time.Second)
	return err
}

// settle waits for the orphans to go. It restarts nothing, so prestart cannot do the daemon's work.
func (r *run) settle(ctx context.Context) error {
	r.log.Print("settling")
	if err := r.startAgent(ctx); err != nil { // In case it has exited by itself.
		return err
	}
	if err := r.awaitPass(ctx); err != nil {
		return err
	}
	before := len(r.oracle.Violations())
	if err := r.oracle.AwaitClean(ctx, settleTime); err != nil {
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
	story, err := r.host.Exec(ctx, "sh", "-c", "journalctl --no-hostname --unit=reaper --lines=10; reaper sweep --dry-run 2>&1")
	r.log.Printf("the daemon's last words, and what a sweep would do (error: %v):\n%s", err, story.Stdout)
}

// windDown stops every job, after which the host should be bare.
func (r *run) windDown(ctx context.Context) error {
	r.log.Print("stopping every job")
	if err := r.jobs.stopAll(ctx); err != nil {
		return err
	}
	wanted, err := r.awaitWanted(ctx, settleTime, func(count int) bool { return count == 0 })
	if err != nil {
		return err
	}
	if len(wanted) > 0 {
		r.log.Printf("the client never finishes with %v", wanted)
	}
	return r.settle(ctx)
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
