package main

import (
	"context"
	"fmt"
	"regexp"
	"sync"
	"time"

	"github.com/hashicorp/nomad/api"

	"reaper/internal/testhost"
)

// settleTime is how long orphans may stay once the faults are over. It covers the server's giving up
// an old node after a restart of its own, and the agent's longest wait between calls to the server.
const settleTime = 2 * time.Minute

// tendEvery is the time between two rounds of the operator's, while the host settles.
const tendEvery = 3 * time.Second

// noStorage matches Podman's error about a container whose files are gone. One such fails its whole list.
var noStorage = regexp.MustCompile(`(container|layer) not known`)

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
func (r *run) settle(ctx context.Context) error { return r.settleWithin(ctx, settleTime) }

func (r *run) settleWithin(ctx context.Context, patience time.Duration) error {
	r.log.Print("settling")
	if err := r.startAgent(ctx); err != nil { // In case it has exited by itself.
		return err
	}
	if err := r.awaitPass(ctx); err != nil {
		return err
	}
	before := len(r.oracle.Violations())
	settling, settled := context.WithCancel(ctx)
	var operator sync.WaitGroup
	operator.Go(func() { r.tend(settling) })
	err := r.oracle.AwaitSettled(ctx, patience)
	settled()
	operator.Wait()
	if err != nil {
		return err
	}
	if len(r.oracle.Violations()) > before {
		r.explain(ctx)
	}
	wanted, err := r.oracle.Wanted()
	r.log.Printf("settled, with %d allocations wanted", len(wanted))
	return err
}

// tend does what is the operator's to do, until the context ends: it releases the brake, has the
// client collect the finished allocations that it tracks, whose directories it would keep for hours,
// and finishes a removal of Podman's own that a reboot has cut short.
func (r *run) tend(ctx context.Context) {
	for again := true; again; again = pause(ctx, tendEvery) {
		// What fails is tried again, and shows as a leftover if it never succeeds.
		_ = r.releaseBrake(context.WithoutCancel(ctx))
		_, _ = r.host.Agent().Raw().Write("/v1/client/gc", nil, nil, new(api.WriteOptions).WithContext(ctx))
		if _, err := r.host.Containers(ctx); err != nil && noStorage.MatchString(err.Error()) {
			r.log.Printf("removing a container that Podman cannot describe: %v", err)
			_, _ = r.host.Shell(ctx, "for c in $(podman ps -aq); do podman inspect $c 2>&1 | grep -qE '"+noStorage.String()+"' && podman rm $c; done")
		}
	}
}

func (r *run) releaseBrake(ctx context.Context) error {
	return r.oracle.ResetBrake(func() error {
		_, err := r.host.Run(ctx, "reaper", "release-brake")
		return err
	})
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
	if err := r.changeKeep(ctx); err != nil {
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
