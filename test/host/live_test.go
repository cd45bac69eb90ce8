package host_test

import (
	"context"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"golang.org/x/sync/errgroup"

	"reaper/internal/testhost"
)

// A stopping agent answers that the node has no allocations, and that each one is not found.
func TestSweepsThroughAgentRestarts(t *testing.T) {
	h := bootForPodmanJobs(t, testhost.Options{})
	allocs := h.start(testhost.Web("docker", docker, 8080), testhost.Web("podman", podman, 8081))

	h.changesNothing(func() {
		var restarts errgroup.Group
		restarting, done := context.WithCancel(h.ctx)
		defer done()
		restarts.Go(func() error {
			defer done()
			for _, stop := range []func(context.Context) error{h.StopAgent, h.KillAgent, h.StopAgent, h.StopAgent, h.KillAgent, h.StopAgent} {
				if err := stop(h.ctx); err != nil {
					return err
				}
				if err := h.StartAgent(h.ctx); err != nil {
					return err
				}
			}
			return nil
		})
		exits := map[int]int{}
		for restarting.Err() == nil {
			result, err := h.Exec(h.ctx, "reaper", "sweep", "--json", "--grace=0s")
			h.must(err)
			r := h.decode(result)
			exits[result.ExitCode]++
			r.expectAllKept()
		}
		h.must(restarts.Wait())
		if exits[incomplete] == 0 || exits[badUsage] > 0 {
			t.Errorf("sweeps by exit code: %v; want some that met no agent, and no bad usage", exits)
		}
	})
	h.sweepMeetsAStoppingAgent(allocs)
	h.sweep(complete).expect(kept("live"), allocs...)
	h.expectServing(8080, allocs[0])
	h.expectServing(8081, allocs[1])
}

func TestAllocationsStillStopping(t *testing.T) {
	h := bootForPodmanJobs(t, testhost.Options{})
	var delayed, flushing []string
	for i, engine := range h.Engines() {
		slow := testhost.Web("slow-"+string(engine), engine, 8080+i)
		slow.TaskGroups[0].Tasks[0].ShutdownDelay = time.Hour
		flush := testhost.Bridged(testhost.Job("flush-"+string(engine),
			testhost.Task("main", engine, testhost.Idle),
			withHook(testhost.Task("flush", engine, testhost.Idle), api.TaskLifecycleHookPoststop, false),
		), 0)
		allocs := h.start(slow, flush)
		h.must(h.StopJob(h.ctx, *slow.ID))
		h.must(h.StopJob(h.ctx, *flush.ID))
		delayed, flushing = append(delayed, allocs[0]), append(flushing, allocs[1])
	}
	// The allocation counts as failed from the moment that its main task does.
	failing := testhost.Batch("failing",
		testhost.Task("main", docker, "false"),
		withHook(testhost.Task("flush", docker, testhost.Idle), api.TaskLifecycleHookPoststop, false),
	)
	h.must(h.Submit(h.ctx, withoutRetries(failing)))
	flushing = append(flushing, h.allocationOf("failing"))
	for _, alloc := range delayed {
		h.awaitTask(alloc, "web", "pending")
	}
	for _, alloc := range flushing {
		h.awaitContainer("flush-"+alloc, "running")
	}
	for _, alloc := range flushing[:2] {
		h.awaitTask(alloc, "flush", "running")
	}
	h.must(h.AwaitStatus(h.ctx, flushing[2], "run", "failed"))
	outlastStuckAfter()

	h.step("in a shutdown delay or a poststop task", func(h *host) {
		h.changesNothing(func() {
			r := h.sweep(complete, stuckSoon)
			r.expect(kept("tracked"), append(delayed, flushing[:2]...)...)
			r.expectAllKept()
		})
	})
	h.step("even once the servers have forgotten them", func(h *host) {
		h.must(h.Forget(h.ctx, delayed...))
		h.changesNothing(func() { h.sweep(complete, delayed...).expect(kept("tracked"), delayed...) })
		h.expectServing(8080, delayed[0])
		h.expectServing(8081, delayed[1])
	})
}

func TestClientCutOff(t *testing.T) {
	h := boot(t, testhost.Options{})
	patient := testhost.Web("patient", docker, 8081)
	if h.Options().Nomad == oldNomad {
		patient.TaskGroups[0].MaxClientDisconnect = new(time.Hour) //nolint:staticcheck // It knows no other way.
	} else {
		patient.TaskGroups[0].Disconnect = &api.DisconnectStrategy{LostAfter: new(time.Hour)}
	}
	allocs := h.start(testhost.Web("hasty", docker, 8080), patient)
	lost, unknown := allocs[0], allocs[1]
	node, err := h.NodeID(h.ctx)
	h.must(err)
	h.must(h.PartitionAgent())
	h.must(h.ExpireNode(h.ctx, node))
	h.must(h.AwaitStatus(h.ctx, lost, "stop", "lost"))
	h.must(h.AwaitStatus(h.ctx, unknown, "run", "unknown"))
	atServer := "--nomad-addr=" + h.ServerURL()

	h.step("asking the server", func(h *host) {
		h.changesNothing(func() {
			r := h.sweep(complete, atServer)
			r.expect(kept("tracked"), lost)
			r.expect(kept("live"), unknown)
		})
	})
	h.step("asking the agent", func(h *host) {
		h.changesNothing(func() { h.sweep(incomplete).expect(kept("unverified"), lost, unknown) })
	})
	h.step("after the server forgets the lost one", func(h *host) {
		h.must(h.StopJob(h.ctx, "hasty"))
		h.must(h.Forget(h.ctx, lost))
		h.changesNothing(func() { h.sweep(complete, atServer).expect(kept("tracked"), lost) })
	})
	h.expectServing(8080, lost)
	h.expectServing(8081, unknown)
}

func withoutRetries(job *api.Job) *api.Job {
	group := job.TaskGroups[0]
	group.RestartPolicy.Attempts, group.RestartPolicy.Mode = new(0), new("fail")
	group.ReschedulePolicy = &api.ReschedulePolicy{Attempts: new(0), Unlimited: new(false)}
	return job
}
