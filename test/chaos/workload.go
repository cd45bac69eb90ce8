package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/hashicorp/nomad/api"

	"reaper/internal/testhost"
	"reaper/test/chaos/oracle"
)

const (
	// slots is the number of jobs at a time. Each slot has a port, which its jobs hand on.
	slots     = 6
	firstPort = 8000
	// churnEvery is the mean time between one job's replacing another and the next.
	churnEvery = 2 * time.Second
)

// workload is a seeded series of jobs. It is for one goroutine at a time.
type workload struct {
	host   *testhost.Host
	random *rand.Rand
	made   int
	jobs   [slots]string
}

func newWorkload(host *testhost.Host, seed uint64) *workload {
	return &workload{host: host, random: rand.New(rand.NewPCG(seed, 1))}
}

// fill puts a job in every slot that has none.
func (w *workload) fill(ctx context.Context) error {
	for slot, id := range w.jobs {
		if id == "" {
			if err := w.replace(ctx, slot); err != nil {
				return err
			}
		}
	}
	return nil
}

// churn replaces jobs until the context ends.
func (w *workload) churn(ctx context.Context) {
	for pause(ctx, time.Duration(w.random.Int64N(int64(2*churnEvery)))) {
		_ = w.replace(ctx, w.random.IntN(slots)) // The server is often away.
	}
}

// replace stops or purges the slot's job, and submits a new one.
func (w *workload) replace(ctx context.Context, slot int) error {
	if old := w.jobs[slot]; old != "" {
		if _, _, err := w.host.Server().Jobs().Deregister(old, w.random.IntN(2) == 0, new(api.WriteOptions).WithContext(ctx)); err != nil {
			return err
		}
	}
	w.made++
	w.jobs[slot] = fmt.Sprint("job", w.made)
	return w.host.Submit(ctx, w.invent(w.jobs[slot], firstPort+slot))
}

// stopAll stops every job that the server knows.
func (w *workload) stopAll(ctx context.Context) error {
	jobs, _, err := w.host.Server().Jobs().List(new(api.QueryOptions).WithContext(ctx))
	for _, job := range jobs {
		if !job.Stop {
			if err := w.host.StopJob(ctx, job.ID); err != nil {
				return err
			}
		}
	}
	return err
}

// invent makes up a job. Each task picks its own engine, so some groups span both.
func (w *workload) invent(id string, port int) *api.Job {
	var job *api.Job
	switch w.random.IntN(6) {
	case 0:
		job = testhost.Batch(id, w.task(oracle.RunOnce, w.work(0)))
	case 1:
		job = testhost.Batch(id, w.task(oracle.RunOnce, w.work(1)), w.hook(oracle.Poststop, api.TaskLifecycleHookPoststop, w.work(0)))
	case 2:
		sidecar := w.hook("sidecar", api.TaskLifecycleHookPrestart, testhost.Idle)
		sidecar.Lifecycle.Sidecar = true
		job = testhost.Job(id, w.hook(oracle.RunOnce, api.TaskLifecycleHookPrestart, "true"), sidecar, w.task("web", testhost.Serve))
	case 3:
		job = testhost.Job(id, w.task("web", testhost.Serve), w.hook(oracle.Poststop, api.TaskLifecycleHookPoststop, w.work(0)))
	case 4:
		web := w.task("web", testhost.Serve)
		web.ShutdownDelay = time.Duration(w.seconds()) * time.Second
		job = testhost.Job(id, web)
	default:
		job = testhost.Job(id, w.task("web", testhost.Serve))
	}
	group := job.TaskGroups[0]
	// With no restarts, a task that exits fails its allocation, and a new one is placed.
	if *job.Type == api.JobTypeBatch || w.random.IntN(3) == 0 {
		group.RestartPolicy.Attempts, group.RestartPolicy.Mode = new(0), new("fail")
	}
	group.ReschedulePolicy = &api.ReschedulePolicy{
		Attempts: new(0), Unlimited: new(true), Delay: new(5 * time.Second), DelayFunction: new("constant"),
	}
	if w.random.IntN(5) == 0 {
		group.Disconnect = &api.DisconnectStrategy{LostAfter: new(5 * time.Second)}
	}
	if w.random.IntN(4) > 0 {
		testhost.Bridged(job, port)
	}
	return job
}

func (w *workload) task(name, script string) *api.Task {
	engines := w.host.Engines()
	return testhost.Task(name, engines[w.random.IntN(len(engines))], script)
}

func (w *workload) hook(name, hook, script string) *api.Task {
	task := w.task(name, script)
	task.Lifecycle = &api.TaskLifecycle{Hook: hook}
	return task
}

// work returns a script that takes a while, and ends with the exit code.
func (w *workload) work(exitCode int) string {
	return fmt.Sprintf(`trap "exit 143" TERM INT; sleep %d & wait $!; exit %d`, w.seconds(), exitCode)
}

// seconds is the length of a job's work or delay: mostly longer than reaper's grace.
func (w *workload) seconds() int { return 1 + w.random.IntN(8) }
