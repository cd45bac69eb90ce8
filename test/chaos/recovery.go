package main

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/nomad/api"

	"reaper/internal/testhost"
	"reaper/test/chaos/oracle"
)

// This file measures what the users of a service see once a round's faults are over. It judges nothing.

// incident is a service whose port was dead when the last fault of a round ended.
type incident struct {
	// took is how long the port stayed dead from then on. It is zero if the port did not answer within settleTime.
	took time.Duration
	// helped is whether the operator had typed a command by then, for any finding but one about a directory.
	helped bool
}

// awaitRecovery lets the host settle, and meanwhile times the return of every service.
func (r *run) awaitRecovery(ctx context.Context) error {
	began := time.Now()
	if err := r.startAgent(ctx); err != nil { // In case it has exited by itself.
		return err
	}
	r.helped.Store(false)
	ctx, cancel := context.WithCancel(ctx)
	var calls sync.WaitGroup
	defer calls.Wait()
	defer cancel()
	var mu sync.Mutex
	for slot, job := range r.jobs.jobs {
		if should, err := r.shouldAnswer(ctx, job, firstPort+slot); err != nil {
			return err
		} else if !should {
			continue
		}
		r.services++
		calls.Go(func() {
			if outage, dead := r.call(ctx, *job.ID, firstPort+slot, began); dead {
				r.log.Printf("the port of %s was dead: %+v", *job.ID, outage)
				mu.Lock()
				defer mu.Unlock()
				r.incidents = append(r.incidents, outage)
			}
		})
	}
	answered := make(chan struct{})
	go func() { calls.Wait(); close(answered) }()
	for !r.withoutReaper {
		if err := r.settle(ctx); err != nil {
			return err
		}
		select {
		case <-answered:
			return nil
		case <-time.After(2 * stuckAfter): // A finding may come up, or an allocation that must answer.
		}
	}
	<-answered
	return nil
}

// shouldAnswer reports whether the job has a listener on the port, and the server wants it.
func (r *run) shouldAnswer(ctx context.Context, job *api.Job, port int) (should bool, err error) {
	if job == nil || !slices.ContainsFunc(job.TaskGroups[0].Tasks, func(task *api.Task) bool { return task.Name == oracle.Listener(port) }) {
		return false, nil
	}
	err = testhost.Await(ctx, "the server's list of jobs", func() error {
		known, _, err := r.host.Server().Jobs().List(new(api.QueryOptions).WithContext(ctx))
		should = slices.ContainsFunc(known, func(j *api.JobListStub) bool { return j.ID == *job.ID && !j.Stop })
		return err
	})
	return should, err
}

// call calls the port from the neighbour until any allocation of the job answers, even an orphan.
func (r *run) call(ctx context.Context, jobID string, port int, began time.Time) (outage incident, dead bool) {
	for ; time.Since(began) < settleTime; dead = true {
		if page, err := r.host.Get(ctx, testhost.Neighbour, port); err == nil {
			if alloc, err := r.host.Allocation(ctx, page); r.jobs.jobOf[page] == jobID || err == nil && alloc.JobID == jobID {
				return incident{time.Since(began), r.helped.Load()}, dead
			}
		}
		if !pause(ctx, 250*time.Millisecond) {
			return incident{}, false
		}
	}
	return incident{}, true
}

// describeIncidents sums them up.
func describeIncidents(services int, incidents []incident) string {
	var times []time.Duration
	helped := 0
	for _, i := range incidents {
		if i.took > 0 {
			times = append(times, i.took.Round(100*time.Millisecond))
		}
		if i.helped {
			helped++
		}
	}
	text := counts(fmt.Sprintf("dead ports after a round's faults, of %d services", services), map[string]int{
		"answered with no command": len(times) - helped, "answered after a command": helped,
		"did not answer within " + settleTime.String(): len(incidents) - len(times),
	})
	if slices.Sort(times); len(times) > 0 {
		text += fmt.Sprintf("            those that answered took %s at the median, and %s at worst\n", times[len(times)/2], times[len(times)-1])
	}
	return text
}
