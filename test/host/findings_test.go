package host_test

import (
	"slices"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"

	"reaper/internal/testhost"
)

func TestHealthyHostHasNoFindings(t *testing.T) {
	h := bootForPodmanJobs(t, testhost.Options{AgentConfig: `
		client {
		  options = { "driver.allowlist" = "docker,podman,raw_exec" }
		}
		plugin "raw_exec" {
		  config { enabled = true }
		}`})
	// A registry that takes connections and never answers.
	h.must(h.WriteUnit(h.ctx, "registry.service", []byte("[Service]\nExecStart=sleep infinity\n")))
	h.must(h.WriteUnit(h.ctx, "registry.socket", []byte("[Socket]\nListenStream=127.0.0.1:5000\n")))
	h.must(h.Systemctl(h.ctx, "start", "registry.socket"))

	native := testhost.Task("main", docker, "")
	native.Driver, native.Config = "raw_exec", nil
	native.SetConfig("command", "/bin/sleep").SetConfig("args", []string{"infinity"})
	allocs := h.start(testhost.Web("docker", docker, 8080), testhost.Web("podman", podman, 8081), testhost.Bridged(testhost.Job("native", native), 0))

	restarting := testhost.Bridged(testhost.Job("restarting", testhost.Task("main", docker, "false")), 0)
	restarting.TaskGroups[0].RestartPolicy = &api.RestartPolicy{Attempts: new(1), Delay: new(time.Hour), Interval: new(24 * time.Hour)}
	for _, test := range []struct {
		job   *api.Job
		event string
	}{
		{restarting, api.TaskRestarting},
		{withoutRetries(testhost.Job("invalid", testhost.Task("main", docker, "").SetConfig("no_such_option", true))), api.TaskFailedValidation},
		{testhost.Batch("done", testhost.Task("main", docker, "true")), api.TaskTerminated},
		{testhost.Bridged(testhost.Job("pulling", testhost.Task("main", docker, "").SetConfig("image", "127.0.0.1:5000/slow:1")), 0), api.TaskDriverMessage},
	} {
		h.must(h.Submit(h.ctx, test.job))
		h.must(h.AwaitAllocation(h.ctx, h.allocationOf(*test.job.ID), "event "+test.event, func(a *api.Allocation) bool {
			state := a.TaskStates["main"]
			return state != nil && slices.ContainsFunc(state.Events, func(e *api.TaskEvent) bool { return e.Type == test.event })
		}))
	}
	h.await("Nomad to remove the containers that exited", func() error {
		return unless(!slices.ContainsFunc(h.containers(), func(c testhost.Container) bool { return c.State != "running" }), "one is left")
	})
	outlastStuckAfter()

	h.changesNothing(func() {
		r := h.sweep(complete, stuckSoon)
		r.expectAllKept()
		r.expectNetwork(kept("live"), allocs...)
		if len(r.Findings) > 0 {
			t.Errorf("findings: %+v", r.Findings)
		}
	})
	h.reaper(complete, "doctor")
}

// Nomad goes on calling these allocations running, and their ports are dead or about to be.
func TestLiveAllocationWithoutItsNetwork(t *testing.T) {
	h := boot(t, testhost.Options{})
	alloc := h.start(testhost.Web("web", docker, 8080))[0]

	h.step("Docker restarts", func(h *host) {
		first := h.awaitContainer("web-"+alloc, "running")
		// An agent that tried the task again before Docker was back would fail the allocation.
		h.signal("nomad", "STOP")
		h.must(h.Systemctl(h.ctx, "restart", "docker"))
		h.signal("nomad", "CONT")
		h.await("Nomad to start the task again", func() error {
			return unless(h.awaitContainer(first.Name, "running").ID != first.ID, "it has its old container")
		})
		h.awaitTask(alloc, "web", "running")
		outlastStuckAfter()
		h.changesNothing(func() {
			r := h.sweep(complete, stuckSoon, noRepairs)
			r.expect(kept("live"), alloc)
			r.expectFinding("network-lost", alloc)
			h.expectText("the table", h.reaper(complete, "sweep", "--grace=0s", stuckSoon, noRepairs).Stdout, "network-lost", alloc[:8])
		})
	})
	h.step("the pause container restarts under a running task", func(h *host) {
		h.must(h.AwaitAgent(h.ctx))
		other := h.start(testhost.Web("other", docker, 8081))[0]
		h.run("docker", "restart", testhost.PauseName(other))
		// Someone wires the new namespace up, and the task stays behind in the old one.
		pid := h.run("docker", "inspect", "--format={{.State.Pid}}", testhost.PauseName(other))
		h.run("nsenter", "--net", "--target", pid, "sh", "-ec",
			"ip link add eth0 type veth peer name peer; ip address add "+h.traces(other).Address()+"/20 dev eth0; ip link set eth0 up")
		outlastStuckAfter()
		h.changesNothing(func() { h.sweep(complete, stuckSoon, noRepairs).expectFinding("task-outside-network", other) })
	})
}

func TestLeftovers(t *testing.T) {
	h := boot(t, testhost.Options{})
	allocs := h.abandon(testhost.Web("swept", docker, 8080), testhost.Web("uncached", docker, 8081), testhost.Web("damaged", docker, 8082))
	swept, uncached, damaged := allocs[0], allocs[1], allocs[2]
	// Without its cache entry and its lease, only the rules are left of the network.
	h.run("rm", h.traces(uncached).Cache[0], h.traces(uncached).Leases[0])
	h.run("truncate", "--size=40", h.traces(damaged).Cache[0])
	h.sweep(incomplete, noSecrets).expectNetwork(kept("network-blocked"), damaged)
	h.expectGone(uncached)

	h.changesNothing(func() {
		r := h.sweep(incomplete, noSecrets)
		r.expectFinding("leftover-directory", swept)
		r.expectFinding("leftover-secrets", swept)
		r.expectFinding("cni-cache-damaged", "")
	})
	h.run("mountpoint", testhost.AllocDir+"/"+swept+"/web/secrets")
}

func TestDockerDriverOnPodmansSocket(t *testing.T) {
	h := boot(t, testhost.Options{DockerEndpoint: "unix://" + podman.Socket()})
	orphan := h.plant(testhost.Seed{Engine: podman})

	h.removesOnly([]string{orphan.Name}, func() {
		r := h.sweep(complete)
		r.expectFinding("docker-is-podman", "")
		r.expect(removed("forgotten"), orphan.Name)
		if len(r.Containers) != 1 {
			t.Errorf("one engine behind two settings should count once: %+v", r.Containers)
		}
	})
}
