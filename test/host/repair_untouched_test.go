package host_test

import (
	"fmt"
	"testing"
	"time"

	"reaper/internal/testhost"
)

func TestWhatARepairNeverTouches(t *testing.T) {
	h := boot(t, testhost.Options{ProcessDrivers: true})
	h.hookPlugins()
	h.step("a healthy allocation", repairLeavesTheHealthyAlone)
	h.step("a task that runs in the old namespace", repairLeavesOldNamespacesAlone)
	h.step("one that is being set up", repairLeavesASetUpAlone)
	h.step("one that is paused or being torn down", repairObeysHolds)
	h.step("one whose rules Nomad has just deleted", repairLeavesATeardownAlone)
	if calls := h.pluginCalls("reaper ADD"); calls > 0 || h.pluginCalls("nomad ADD") == 0 {
		t.Errorf("only the agent should have run an ADD, and reaper ran %d:\n%s", calls, h.run("cat", hookDir+"/calls"))
	}
}

func repairLeavesTheHealthyAlone(h *host) {
	healthy := h.startOnPorts(testhost.Web("healthy", docker, 8080))[0]
	identity := func() string {
		return h.inPauseNamespace(healthy.id, "ip -oneline link show eth0; stat --format='%i %y' "+healthy.made.Cache[0])
	}
	before := identity()
	s := h.startService()
	for round := range 2 {
		var jobs []string
		for i := range 2 {
			jobs = append(jobs, fmt.Sprintf("churn-%d-%d", round, i))
			h.must(h.Submit(h.ctx, testhost.Web(jobs[i], docker, 8090+i)))
		}
		for _, job := range jobs {
			h.running(job)
			h.must(h.StopJob(h.ctx, job))
		}
		h.restartAgentInOrder()
		h.expectServing(healthy.port, healthy.id)
	}
	s.awaitPasses(2, "complete")

	h.expectAsMade(healthy)
	if now := identity(); now != before || h.pluginCalls("reaper DEL", healthy.id) > 0 {
		h.t.Errorf("its interface and cache entry were\n%s\nand are\n%s", before, now)
	}
	h.must(s.scrape().check(repairsDone, 0))
}

// Such a task still answers, through the interface that a repair would delete.
func repairLeavesOldNamespacesAlone(h *host) {
	const serve = `cd $NOMAD_TASK_DIR; echo $NOMAD_ALLOC_ID >index.html; exec httpd -f`
	mixed := testhost.Job("process", testhost.ProcessTask("web", testhost.RawExec, serve), testhost.Task("beside", docker, testhost.Idle))
	allocs := h.startOnPorts(testhost.Web("container", docker, 8081), testhost.Bridged(mixed, 8082))
	ids, began := portAllocIDs(allocs), time.Now()
	h.run("docker", "restart", testhost.PauseName(ids[0]), testhost.PauseName(ids[1]))
	h.run("docker", "kill", "beside-"+ids[1])
	h.must(h.AwaitRestarted(h.ctx, began, ids[1]))

	h.changesNothing(func() {
		r := h.repair(complete, ids...)
		r.expectRepair(kept("unrepairable"), ids...)
		for _, id := range ids {
			lost := r.lostNetwork(id)
			h.expectText("the finding", lost.Evidence, "runs outside the pause container's namespace")
			h.expectText("the next command", lost.Next, "nomad alloc stop")
		}
	})
	for _, a := range allocs {
		h.expectServing(a.port, a.id)
		h.must(h.StopJob(h.ctx, a.job))
	}
	for _, id := range ids {
		h.awaitTornDown(id)
	}
}

// awaitTornDown waits for the end of Nomad's own teardown, whose last step takes the pause container.
// Where the namespace was lost, it may leave rules, the lease and the cache entry.
func (h *host) awaitTornDown(alloc string) {
	h.t.Helper()
	h.await("Nomad to tear "+alloc+" down", func() error {
		for _, c := range h.containers() {
			if c.Of(alloc) {
				return fmt.Errorf("%s is there", c.Name)
			}
		}
		return nil
	})
}

func repairLeavesASetUpAlone(h *host) {
	for i, point := range []string{"before-bridge-ADD", "before-portmap-ADD"} {
		h.step(point, func(h *host) {
			open, hook := h.closeGate(), h.hookPlugin(point, anyAlloc, waitAtGate)
			h.must(h.Submit(h.ctx, testhost.Web(point, docker, 8083+i)))
			h.awaitHooks(hook)
			alloc := h.allocationOf(point)
			h.changesNothing(func() {
				r := h.repair(complete, alloc)
				r.expect(kept("live"), alloc)
				r.expectSound()
			})
			open()
			h.expectServing(8083+i, alloc)
		})
	}
}

func repairObeysHolds(h *host) {
	broken := h.startOnPorts(testhost.Web("broken", docker, 8085))[0]
	began := time.Now()
	h.run("docker", "restart", testhost.PauseName(broken.id))
	h.run("docker", "kill", "web-"+broken.id)
	h.must(h.AwaitRestarted(h.ctx, began, broken.id))

	h.changesNothing(func() {
		h.repair(complete, "--dry-run", broken.id).expectRepair(repairEnded(""), broken.id)
		for _, pattern := range []string{"broken", "web", broken.id[:8]} {
			h.repair(complete, "--dry-run", "--keep", pattern, broken.id).expectRepair(repairEnded(""), broken.id)
		}
		h.run("touch", "/etc/reaper/paused")
		h.repair(complete, broken.id).expectRepair(kept("paused"), broken.id)
		h.run("rm", "/etc/reaper/paused")
		h.applyPauseMeta("true")
		r := h.repair(complete, broken.id)
		r.expectRepair(kept("paused"), broken.id)
		r.lostNetwork(broken.id)
		h.applyPauseMeta("false")
	})

	// Held before its first DEL, the allocation has all that a repair needs, but for being wanted.
	open, hook := h.closeGate(), h.hookPlugin("before-portmap-DEL", broken.id, waitAtGate)
	h.must(h.StopJob(h.ctx, broken.job))
	h.awaitHooks(hook)
	h.repair(complete, "--grace=1m", broken.id).expectSound()
	h.expectOnlyLoopback(broken.id)
	open()
	h.awaitTornDown(broken.id)
}

// A batch job that has done its work is torn down while the servers still want it.
func repairLeavesATeardownAlone(h *host) {
	job := testhost.Bridged(testhost.Batch("batch", testhost.Task("web", docker, testhost.Serve)), 8086)
	ending := h.startOnPorts(job)[0]
	open, hook := h.closeGate(), h.hookPlugin("before-bridge-DEL", ending.id, waitAtGate)
	h.run("docker", "kill", "--signal=TERM", "web-"+ending.id)
	h.awaitHooks(hook)
	h.repair(complete, "--grace=1m", ending.id).expectSound()
	open()
	h.awaitTornDown(ending.id)
}
