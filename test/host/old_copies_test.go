package host_test

import (
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"

	"reaper/internal/testhost"
)

// The old allocations here take a newer one's traffic, and the servers do not call them lost.

func TestASystemAllocationLeftPendingIsSuperseded(t *testing.T) {
	h := boot(t, testhost.Options{HeartbeatGrace: 10 * time.Second})
	// The task waits for a variable, while its network is up.
	job := testhost.Bridged(testhost.System("system", testhost.Task("web", docker, testhost.Serve)), 8080)
	h.awaitsReconnect(job)
	job.TaskGroups[0].Tasks[0].Templates = []*api.Template{{
		EmbeddedTmpl: new(`{{ with nomadVar "nomad/jobs/system" }}{{ .gate }}{{ end }}`), DestPath: new("local/gate"),
	}}
	h.must(h.Submit(h.ctx, job))
	old := h.successorOf("system", "")
	h.await("its network", func() error { return unless(len(h.traces(old).Cache) > 0, "there is none") })
	h.must(h.KillAgent(h.ctx))
	h.shell("rm -r " + testhost.StateDir)
	h.must(h.StartAgent(h.ctx))
	_, _, err := h.Server().Variables().Create(&api.Variable{Path: "nomad/jobs/system", Items: api.VariableItems{"gate": "open"}}, nil)
	h.must(err)
	newer := h.running("system")
	h.await("the old node to be missed", func() error {
		alloc, err := h.Allocation(h.ctx, old)
		h.must(err)
		node, _, err := h.Server().Nodes().Info(alloc.NodeID, nil)
		h.must(err)
		return unless(node.Status == api.NodeStatusDisconnected, "it is "+node.Status)
	})
	h.changesNothing(func() { h.sweepEverything(complete, "--grace=1h").expectNetwork(kept("live"), old) })
	h.sweepEverything(complete).expectNetwork(released("superseded"), old)
	h.expectServing(8080, newer)
}

func TestAnAllocationThatNomadHasNotStoppedIsReported(t *testing.T) {
	h := boot(t, testhost.Options{})
	slow := testhost.Web("slow", docker, 8080)
	slow.TaskGroups[0].Tasks[0].ShutdownDelay = time.Hour
	slow.TaskGroups[0].ShutdownDelay = new(time.Hour)
	old := h.start(slow)[0]
	node, err := h.NodeID(h.ctx)
	h.must(err)
	// The servers give a lost allocation's port to another job.
	h.must(h.PartitionAgent())
	h.must(h.ExpireNode(h.ctx, node))
	h.must(h.StopJob(h.ctx, "slow"))
	h.must(h.Submit(h.ctx, testhost.Web("next", docker, 8080)))
	h.must(h.Heal())
	newer := h.running("next")
	h.expectServing(8080, old)

	h.changesNothing(func() {
		// Each report of the client's about the old allocation, such as of its health, begins --stuck-after again.
		var r leftoverReport
		h.await("a finding", func() error {
			r = h.sweepEverything(complete, stuckSoon)
			return unless(len(r.Findings) > 0, "there is none")
		})
		r.expect(kept("tracked"), old)
		r.expectFindingSays("port-held", old, "port 8080", newer[:8])
		h.startService("REAPER_STUCK_AFTER=1s").awaitMetric(`reaper_findings{code="port-held"}`, 1)
	})
	if version := h.Options().Nomad; version == oldNomad || version == "1.9.7" { // The command ends no delay there, so the finding must stay.
		h.shell(h.awaitFinding("port-held", old).Next)
		h.awaitFinding("port-held", old)
		h.expectServing(8080, old)
		return
	}
	h.follow("port-held", old)
	h.expectServing(8080, newer)
}

func TestAnAllocationThatItsDriverDoesNotStopIsReported(t *testing.T) {
	h := bootForPodmanJobs(t, testhost.Options{})
	job := testhost.Web("web", podman, 8080)
	task := job.TaskGroups[0].Tasks[0]
	task.ShutdownDelay, task.KillTimeout = time.Second, new(time.Second)
	alloc := h.start(job)[0]
	const series = `reaper_findings{code="not-stopped"}`
	daemon := h.startService("REAPER_STUCK_AFTER=1s")

	h.shell("kill -STOP $(pidof nomad-driver-podman)")
	h.changesNothing(func() {
		h.must(h.StopJob(h.ctx, "web"))
		daemon.awaitMetric(series, 1)
		h.expectText("the finding", h.awaitFinding("not-stopped", alloc).Evidence, "the servers say stop", "web-"+alloc)
		h.must(h.Forget(h.ctx, alloc))
		forgotten := h.awaitFinding("not-stopped", alloc)
		h.expectText("the finding", forgotten.Evidence, "the servers have no such allocation")
		h.expectText("its command", h.shell(forgotten.Next), alloc)
	})
	h.expectServing(8080, alloc)

	h.shell("kill -CONT $(pidof nomad-driver-podman)")
	daemon.awaitMetric(series, 0)
}
