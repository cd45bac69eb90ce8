package host_test

import (
	"slices"
	"testing"
	"time"

	"reaper/internal/testhost"
)

// Docker revives the pause container with no network, and Nomad 1.5.6 starts the task inside it.
func TestQuickReboot(t *testing.T) {
	t.Parallel()
	for name, version := range map[string]string{"old Nomad": oldNomad, "current Nomad": ""} {
		t.Run(name, func(t *testing.T) {
			h := bootForPodmanJobs(t, testhost.Options{Nomad: version})
			h.installDropIn()
			allocs := h.start(testhost.Web("docker", docker, 8080), testhost.Web("podman", podman, 8081))
			revived := h.awaitContainer(testhost.PauseName(allocs[0]), "running")

			h.rebootUnnoticed()

			for i, alloc := range allocs {
				h.expectServing(8080+i, alloc)
				h.must(h.AwaitStatus(h.ctx, alloc, "run", "running"))
			}
			h.expectText("the audit trail", h.audit(), revived.ID, "unwired")
		})
	}
	t.Run("old Nomad without reaper", func(t *testing.T) {
		h := boot(t, testhost.Options{Nomad: oldNomad})
		alloc := h.start(testhost.Web("web", docker, 8080))[0]

		h.rebootUnnoticed()

		h.awaitContainer("web-"+alloc, "running")
		h.awaitTask(alloc, "web", "running")
		if page, err := h.Get(h.ctx, testhost.Neighbour, 8080); err == nil {
			t.Errorf("%s answers, so the other cases prove nothing", page)
		}
		outlastStuckAfter()
		h.changesNothing(func() { h.sweep(complete, stuckSoon).expectFinding("network-lost", alloc) })
	})
}

// A power cut can be shorter than the grace, and leave nothing that is old enough to ask about.
func TestARebootWithinTheGrace(t *testing.T) {
	h := boot(t, testhost.Options{})
	alloc := h.start(testhost.Web("web", docker, 8080))[0]
	h.must(h.Partition())
	h.must(h.Reboot(h.ctx))
	h.awaitContainer(testhost.PauseName(alloc), "running")

	h.removesOnly([]string{testhost.PauseName(alloc)}, func() {
		r := h.prestart(complete, "--grace", "1h")
		r.expect(kept("young"), "web-"+alloc)
		r.expect(removed("unwired"), testhost.PauseName(alloc))
		r.expectNetwork(released("unwired"), alloc)
	})
}

func TestPlainRestart(t *testing.T) {
	h := bootForPodmanJobs(t, testhost.Options{})
	h.installDropIn()
	allocs := h.start(testhost.Web("docker", docker, 8080), testhost.Web("podman", podman, 8081))

	h.step("the drop-in changes nothing", func(h *host) {
		h.changesNothing(func() {
			h.must(h.Systemctl(h.ctx, "restart", "nomad"))
			h.must(h.AwaitAgent(h.ctx))
		})
		h.expectText("ExecStartPre", h.execStartPre(), "/usr/bin/reaper prestart", "ignore_errors=yes", "code=exited ; status=0")
		h.expectServing(8080, allocs[0])
		h.expectServing(8081, allocs[1])
	})

	// The agent stays down from here on, since its own repairs would hide what prestart did.
	h.must(h.StopAgent(h.ctx))
	for _, damage := range []string{"kill", "start"} {
		h.step("nor after docker "+damage+" of the pause container", func(h *host) {
			h.run("docker", damage, testhost.PauseName(allocs[0]))
			h.awaitContainer(testhost.PauseName(allocs[0]), map[string]string{"kill": "exited", "start": "running"}[damage])
			h.awaitContainer("web-"+allocs[0], "running")
			h.changesNothing(func() {
				r := h.prestart(complete)
				r.expect(kept("tracked"), "web-"+allocs[0])
				r.expectAllKept()
			})
		})
	}
}

func TestPrestartOnLocalEvidence(t *testing.T) {
	h := bootForPodmanJobs(t, testhost.Options{})
	allocs := h.start(testhost.Web("docker", docker, 8080), testhost.Web("podman", podman, 8081))
	onDocker, onPodman := allocs[0], allocs[1]
	untracked := []string{h.plant(testhost.Seed{Engine: docker}).Name, h.plant(testhost.Seed{Engine: podman, State: "created"}).Name}

	h.step("it does nothing beside a running agent", func(h *host) {
		h.changesNothing(func() {
			r := h.prestart(complete)
			r.expect(kept("unverified"), untracked...)
			h.expectText("standard error", r.stderr, "the agent is running")
		})
	})

	h.must(h.Partition())
	h.must(h.Reboot(h.ctx))
	h.awaitContainer(testhost.PauseName(onDocker), "running")
	h.step("a dry run changes nothing", func(h *host) {
		h.changesNothing(func() { h.prestart(workToDo, "--dry-run", "--check").expect(doomed("untracked"), untracked...) })
	})
	h.step("it keeps the containers whose exit codes Nomad will read", func(h *host) {
		h.removesOnly(slices.Concat(untracked, []string{testhost.PauseName(onDocker)}), func() {
			r := h.prestart(complete)
			r.expect(removed("untracked"), untracked...)
			r.expect(removed("unwired"), testhost.PauseName(onDocker))
			r.expect(kept("tracked"), "web-"+onDocker, "web-"+onPodman)
			r.expectNetwork(released("unwired"), onDocker)
			r.expectNetwork(released("no-namespace"), onPodman)
		})
		if left := slices.Concat(h.traces(onDocker).All(), h.traces(onPodman).All()); len(left) > 0 {
			h.t.Errorf("left of the networks: %q", left)
		}
	})
}

func TestNomadStartsRegardless(t *testing.T) {
	h := boot(t, testhost.Options{})
	h.installDropIn()
	untracked := h.plant(testhost.Seed{Engine: podman})

	h.step("an engine hangs", func(h *host) {
		h.must(h.StopAgent(h.ctx))
		h.signal("docker", "STOP")
		began := time.Now()
		h.must(h.Systemctl(h.ctx, "start", "nomad"))
		took := time.Since(began)
		h.signal("docker", "CONT")

		// The deadline, and some time for systemd on a busy machine.
		if took > 35*time.Second {
			h.t.Errorf("Nomad was held up for %s", took)
		}
		h.expectText("ExecStartPre", h.execStartPre(), "code=exited ; status=1")
		h.must(h.AwaitAgent(h.ctx))
		// The silent engine might have had a running task of the same allocation.
		if !slices.Contains(h.containers(), untracked) {
			h.t.Error("prestart removed a container without hearing from every engine")
		}
	})
	h.step("reaper's settings are wrong", func(h *host) {
		h.write(envFile, "REAPER_GRACE=soon\n")
		h.must(h.Systemctl(h.ctx, "restart", "nomad"))
		h.expectText("ExecStartPre", h.execStartPre(), "code=exited ; status=2")
		h.must(h.AwaitAgent(h.ctx))
	})
}

// rebootUnnoticed reboots within the heartbeat's grace. No server can be reached until
// nomad.service is past its ExecStartPre.
func (h *host) rebootUnnoticed() {
	h.t.Helper()
	h.must(h.Partition())
	h.must(h.Reboot(h.ctx))
	h.must(h.Systemctl(h.ctx, "start", "nomad"))
	h.must(h.Heal())
	h.must(h.AwaitAgent(h.ctx))
}

func (h *host) execStartPre() string {
	h.t.Helper()
	return h.run("systemctl", "show", "--property=ExecStartPre", "nomad")
}
