package host_test

import (
	"testing"

	"reaper/internal/testhost"
)

// Each step is a way in which an orphan's port rules could outlive its containers.
func TestNoNetworkIsStranded(t *testing.T) {
	h := bootForPodmanJobs(t, testhost.Options{})
	allocs := h.abandon(testhost.Web("a", docker, 8080), testhost.Web("b", podman, 8081), testhost.Web("c", docker, 8082), testhost.Web("d", docker, 8083))

	h.step("the agent died before the cache entry was written", func(h *host) {
		for _, orphan := range allocs[:2] {
			traces := h.traces(orphan)
			h.run("rm", traces.Cache[0])
			h.removesOnly([]string{orphan}, func() { h.sweep(complete, orphan).expectNetwork(released("forgotten"), orphan) })
			h.expectGone(orphan)
			if rules := h.forwardRules(traces.Address()); len(rules) > 0 {
				h.t.Errorf("the orphan's address is still let through: %q", rules)
			}
		}
	})

	h.step("someone is in the namespace, and only the task says whose it is", func(h *host) {
		orphan := allocs[2]
		h.must(h.Forget(h.ctx, orphan))
		h.run("mv", testhost.AllocDir+"/"+orphan, "/opt/nomad/data/elsewhere")
		pid := h.run("docker", "inspect", "--format={{.State.Pid}}", testhost.PauseName(orphan))
		h.run("systemd-run", "--unit=visitor", "--property=Type=exec", "--property=NetworkNamespacePath=/proc/"+pid+"/ns/net", "sleep", "600")
		h.changesNothing(func() {
			r := h.sweep(complete, orphan)
			r.expect(kept("network-kept"), testhost.TaskName("web", orphan))
			r.expectNetwork(kept("in-use"), orphan)
		})
		h.must(h.Systemctl(h.ctx, "stop", "visitor"))
		h.sweep(complete, orphan).expect(removed("forgotten"), orphan)
		h.expectGone(orphan)
	})

	h.step("cron's PATH has no iptables", func(h *host) {
		h.run("env", "PATH=/usr/bin:/bin", "reaper", "sweep", "--grace=0s", allocs[3])
		h.expectGone(allocs[3])
	})
}

func TestAContainerThatResistsHoldsUpNoOther(t *testing.T) {
	h := boot(t, testhost.Options{})
	resisting, other := h.plant(testhost.Seed{Engine: podman}), h.plant(testhost.Seed{Engine: podman})
	// Podman will not remove a container that another depends on, and this one is not Nomad's.
	h.run("podman", "create", "--name=debug", "--network=container:"+resisting.ID, testhost.Image)
	h.removesOnly([]string{other.Name}, func() {
		r := h.sweep(incomplete)
		r.expect(decision{"remove", "forgotten", "failed"}, resisting.Name)
		r.expectFinding("resists-removal", allocOf(resisting))
	})
}

func TestPrestartAsksTheServersIfGivenTheirAddress(t *testing.T) {
	h := boot(t, testhost.Options{})
	orphan := h.abandon(testhost.Web("old", docker, 8080))[0]
	live := h.start(testhost.Web("live", docker, 8081))[0]
	h.must(h.StopAgent(h.ctx))
	h.changesNothing(func() { h.prestart(complete).expect(kept("unverified"), orphan) })
	h.removesOnly([]string{orphan}, func() {
		r := h.prestart(complete, "--nomad-addr", h.ServerURL())
		r.expect(removed("forgotten"), orphan)
		r.expect(kept("live"), live)
	})
	h.expectGone(orphan)
	h.expectServing(8081, live)
}
