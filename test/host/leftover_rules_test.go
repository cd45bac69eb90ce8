package host_test

import (
	"net/netip"
	"slices"
	"strings"
	"testing"

	"reaper/internal/testhost"
)

// An agent that is killed after the last plugin leaves this, once it has collected the allocation.
func TestAHalfMadeNetworkOnALivePort(t *testing.T) {
	h := boot(t, testhost.Options{})
	dead := h.abandon(testhost.Web("shadow", docker, 8080), testhost.Web("harmless", docker, 8081))
	for _, alloc := range dead {
		h.run("rm", h.traces(alloc).Cache[0])
		h.run("docker", "rm", "--force", "web-"+alloc)
		h.run("mv", directoryOf(alloc), "/opt/"+alloc)
	}
	h.must(h.Forget(h.ctx, dead...))
	live := h.start(testhost.Web("live", docker, 8080))[0]
	if page, err := h.Get(h.ctx, testhost.Neighbour, 8080); err == nil {
		t.Fatalf("want a dead port, got %q", page)
	}

	h.changesNothing(func() { h.sweep(complete, noRepairs).expectNetwork(kept("maybe-foreign"), dead...) })
	r := h.sweep(complete)
	r.expectNetwork(released("forgotten"), dead[0])
	r.expectNetwork(kept("maybe-foreign"), dead[1])
	h.expectServing(8080, live)
}

func TestRulesWithNoCacheEntry(t *testing.T) {
	// The leases of older versions are in another place, and outlast their network.
	h := boot(t, testhost.Options{Nomad: testhost.DefaultNomad})
	dead := h.abandon(testhost.Web("shadow", docker, 8080), testhost.Web("portmap", docker, 8081), testhost.Web("bridge", docker, 8082))
	shadow, address := dead[0], h.traces(dead[0]).Address()
	for _, alloc := range dead {
		traces := h.traces(alloc)
		h.run("docker", "rm", "--force", "web-"+alloc, testhost.PauseName(alloc))
		h.run("rm", traces.Cache[0], traces.Leases[0])
	}
	// host-local gives out the address after this one.
	h.write("/run/cni/nomad/last_reserved_ip.0", netip.MustParseAddr(address).Prev().String())
	// The dead rule leads to port 80, where this one does not listen.
	job := testhost.Bridged(testhost.Job("live", testhost.Task("web", docker, strings.Replace(testhost.Serve, "httpd", "httpd -p 81", 1))), 8080)
	job.TaskGroups[0].Networks[0].ReservedPorts[0].To = 81
	live := h.start(job)[0]

	h.step("the plugins are missing", func(h *host) {
		h.run("mv", testhost.CNIPath+"/portmap", "/opt/cni/away")
		h.undo("mv /opt/cni/away " + testhost.CNIPath + "/portmap")
		h.changesNothing(func() {
			r := h.sweepEverything(complete, shadow)
			r.expectIn(ruleEntries, kept("unreleasable"), shadow)
			r.expectIn(directoryEntries, kept("network-kept"), shadow)
			r.expectFindingSays("unreleasable-rules", shadow, "portmap")
		})
	})
	for i, plugin := range []string{"portmap", "bridge"} {
		h.step("killed after "+plugin, func(h *host) {
			h.reaper(-1, "sweep", "--grace=0s", h.wrapPlugin(plugin, "$real; kill -KILL $PPID"), dead[1+i])
			h.sweepEverything(complete, dead[1+i])
			h.expectNothingLeft(dead[1+i])
		})
	}
	h.step("a dead port rule is in front of a live one with the same address", func(h *host) {
		before, forward := h.traces(live), h.forwardRules(address)
		if page, err := h.Get(h.ctx, testhost.Neighbour, 8080); err == nil || before.Address() != address {
			h.t.Fatalf("want a dead port and the address %s, got %q and %s", address, page, before.Address())
		}
		h.changesNothing(func() {
			h.sweepLeftovers(complete, "--dry-run").expectIn(ruleEntries, decision{"release", "forgotten", ""}, shadow)
		})
		h.startService()
		h.awaitCleared(shadow)
		h.expectServing(8080, live)
		if after := h.traces(live); !slices.Equal(after.All(), before.All()) || !slices.Equal(h.forwardRules(address), forward) {
			h.t.Errorf("the live network changed: %q and %q", after.All(), h.forwardRules(address))
		}
	})
	h.step("Nomad's own teardown after a restart of Docker", func(h *host) {
		h.must(h.RestartDocker(h.ctx, live))
		h.must(h.StopJob(h.ctx, "live"))
		h.must(h.AwaitStatus(h.ctx, live, "stop", "complete"))
		h.await("Nomad to release the network", func() error { return unless(len(h.traces(live).Cache) == 0, "it has a cache entry") })
		h.expectText("what Nomad leaves", strings.Join(h.traces(live).Rules, "\n"), "MASQUERADE")
		outlastStuckAfter()
		h.sweepLeftovers(complete).expectIn(ruleEntries, released("finished"), live)
		h.expectGone(live)
	})
}

// The directory is the only proof that the namespace is this agent's, so it must not go first.
func TestANamespaceBehindRulesGoesBeforeTheDirectory(t *testing.T) {
	h := bootForPodmanJobs(t, testhost.Options{Nomad: testhost.DefaultNomad})
	dead := h.abandon(testhost.Web("mounted", podman, 8080), testhost.Web("unmounted", podman, 8081), testhost.Web("wired", podman, 8082))
	for _, alloc := range dead {
		traces := h.traces(alloc)
		h.run("podman", "stop", "--time=0", "web-"+alloc) // The rm of Podman 3 has no --time.
		h.run("podman", "rm", "web-"+alloc)
		h.run("rm", traces.Cache[0], traces.Leases[0])
	}
	h.run("ip", "-netns", dead[0], "link", "delete", "eth0")
	h.run("umount", "/run/netns/"+dead[1])
	h.must(h.Forget(h.ctx, dead...))

	h.sweepEverything(complete).expectIn(ruleEntries, released("forgotten"), dead...)
	h.expectNothingLeft(dead...)
}

// libcni makes the file before it writes to it, and syncs neither.
func TestAnEmptyCacheEntry(t *testing.T) {
	h := bootForPodmanJobs(t, testhost.Options{Nomad: testhost.DefaultNomad})
	dead := h.abandon(testhost.Web("paused", docker, 8080), testhost.Web("mounted", podman, 8081), testhost.Web("unleased", podman, 8082))
	live := h.start(testhost.Web("live", docker, 8080), testhost.Web("damaged", podman, 8083))
	h.run("rm", h.traces(dead[2]).Leases[0])
	for _, alloc := range append(dead, live[1]) {
		h.run("truncate", "--size=0", h.traces(alloc).Cache[0])
	}

	h.sweepEverything(complete)
	h.expectNothingLeft(dead[:2]...)
	h.sweepEverything(complete) // With no lease, its masquerade rules show only once the entry has gone.
	h.expectNothingLeft(dead[2])
	h.expectServing(8080, live[0])
	h.expectServing(8083, live[1])
}
