package host_test

import (
	"slices"
	"strings"
	"testing"

	"reaper/internal/testhost"
)

func TestRepairAfterDockerRestarts(t *testing.T) {
	t.Parallel()
	for _, version := range []string{oldNomad, testhost.DefaultNomad} {
		t.Run(version, func(t *testing.T) {
			h := boot(t, testhost.Options{Nomad: version})
			allocs := h.startOnPorts(
				testhost.Web("service", docker, 8080),
				testhost.Bridged(testhost.System("system", testhost.Task("web", docker, serveUntilKilled)), 8081),
				testhost.Bridged(testhost.Batch("batch", testhost.Task("web", docker, serveUntilKilled)), 8082),
			)
			h.step("switched off, or in a dry run, it is only planned", func(h *host) { repairIsPlanned(h, allocs) })
			h.step("the daemon", func(h *host) { daemonRepairs(h, allocs) })
			if version == oldNomad { // Later versions rebuild the network themselves.
				h.step("one from before a reboot is not touched", repairLeavesARebootAlone)
			}
		})
	}
}

func repairIsPlanned(h *host, allocs []portAlloc) {
	h.loseNetworks(allocs...)
	ids := portAllocIDs(allocs)
	h.changesNothing(func() {
		r := h.repair(complete, noRepairs)
		r.expectRepair(kept("switched-off"), ids...)
		for _, id := range ids {
			if next := r.lostNetwork(id).Next; next != "reaper sweep --repair-networks "+id {
				h.t.Errorf("the next command is %q", next)
			}
		}
		h.repair(complete, "--dry-run").expectRepair(repairEnded(""), ids...)
		h.expectText("explain", h.reaper(complete, "explain", "--grace=0s", ids[0]).Stdout, "lost-interface")
	})
	h.expectOnlyLoopback(ids...)
}

func (h *host) expectOnlyLoopback(allocs ...string) {
	h.t.Helper()
	for _, alloc := range allocs {
		if addresses := h.inPauseNamespace(alloc, "ip -oneline link show up"); strings.Contains(addresses, "eth0") {
			h.t.Errorf("%s has been given an interface:\n%s", alloc, addresses)
		}
	}
}

func daemonRepairs(h *host, allocs []portAlloc) {
	ids, count := portAllocIDs(allocs), float64(len(allocs))
	s := h.startService("REAPER_INTERVAL=1s")
	expectRepairs := func(h *host, total float64) {
		h.t.Helper()
		h.expectAsMade(allocs...)
		(&service{h, s.pid}).awaitMetric(repairsDone, total)
		h.repair(complete, "--dry-run").expectSound()
	}
	h.step("repairs each", func(h *host) {
		expectRepairs(h, count)
		entries := strings.Split(h.audit(), "\n")
		for _, id := range ids {
			if !slices.ContainsFunc(entries, func(e string) bool { return strings.Contains(e, id) && strings.Contains(e, "outcome=repaired") }) {
				h.t.Errorf("the audit log lacks the repair of %s: %q", id, entries)
			}
		}
	})
	h.step("a second restart", func(h *host) {
		h.must(h.RestartDocker(h.ctx, ids...))
		expectRepairs(h, 2*count)
	})
	h.step("an entry that the agent wrote after the restart", func(h *host) {
		h.shell("mkdir -p /etc/reaper; touch /etc/reaper/paused")
		h.must(h.RestartDocker(h.ctx, ids...))
		h.shell("touch /var/lib/cni/results/*; rm /etc/reaper/paused")
		expectRepairs(h, 3*count)
	})
	h.step("a task restart", func(h *host) {
		h.restartTasks(ids...)
		expectRepairs(h, 3*count)
	})
	h.step("an agent restart", func(h *host) {
		namespace := h.pauseNamespace(ids[0])
		h.restartAgentInOrder()
		h.restartTasks(ids...)
		expectRepairs(h, 3*count)
		if now := h.pauseNamespace(ids[0]); now != namespace {
			h.t.Errorf("Nomad did not accept the repaired network in %s, and made %s", namespace, now)
		}
	})
	h.step("the jobs stop", func(h *host) { h.stopAndAwaitNothingLeft(allocs...) })
}

// A reboot also loses a rule of Nomad's own, so an interface alone would not bring the port back.
func repairLeavesARebootAlone(h *host) {
	h.must(h.AwaitAgent(h.ctx))
	alloc := h.startOnPorts(testhost.Web("rebooted", docker, 8083))[0].id
	before := h.awaitContainer("web-"+alloc, "running")
	h.rebootUnnoticed()
	h.await("Nomad to start the task again", func() error {
		return unless(h.awaitContainer(before.Name, "running").ID != before.ID, "it has its old container")
	})
	h.awaitTask(alloc, "web", "running")

	h.changesNothing(func() {
		r := h.repair(complete, alloc)
		r.expectRepair(kept("unrepairable"), alloc)
		h.expectText("the finding", r.lostNetwork(alloc).Evidence, "before the last boot")
	})
	h.expectOnlyLoopback(alloc)
}
