package host_test

import (
	"strings"
	"testing"

	"reaper/internal/testhost"
)

func TestReleaseFaults(t *testing.T) {
	h := boot(t, testhost.Options{})
	ranges := `[{"subnet": "2001:db8:6::/64"}]`
	if h.Options().Nomad == "1.9.7" { // That version fails an allocation whose network has no IPv4 address.
		ranges += `, [{"subnet": "198.51.100.0/24"}]`
	}
	h.defineNetworks(map[string]string{
		"lab": labNetwork,
		"six": `{"type": "ptp", "ipMasq": true, "ipam": {"type": "host-local", "ranges": [` + ranges + `]}}`,
	})
	orphans := h.abandon(
		webOnNetwork("leased", "lab", 8080), webOnNetwork("pinned", "lab", 8081), webOnNetwork("six", "six", 8082),
		testhost.Web("bare", docker, 8083), testhost.Web("uncached", docker, 8084),
	)
	leased, pinned, six, bare, uncached := orphans[0], orphans[1], orphans[2], orphans[3], orphans[4]
	// Without its namespace, a plain DEL leaves an attachment's masquerade rules.
	for _, alloc := range []string{six, bare, uncached} {
		h.run("docker", "rm", "--force", "web-"+alloc, testhost.PauseName(alloc))
	}
	labLease := func(h *host, alloc string) string { return h.shell("grep -rl " + alloc + " /opt/cni/ipam || true") }

	h.step("a lease that outlasts the DEL keeps its record", func(h *host) {
		lease := labLease(h, pinned)
		// A mount point cannot be unlinked, and host-local does not say so.
		h.run("mount", "--bind", lease, lease)
		h.undo("umount " + lease)
		r := h.sweep(incomplete, pinned)
		r.expectNetwork(decision{"release", "forgotten", "failed"}, pinned)
		h.expectText("the error", r.Networks[0].Error, lease)
		if len(h.traces(pinned).Cache) == 0 {
			h.t.Error("its cache entry is gone, so no later pass can free the lease")
		}
	})
	h.step("a network with only IPv6", func(h *host) {
		h.expectText("the IPv6 firewall", h.run("ip6tables-save"), six, "MASQUERADE")
		h.sweep(complete, six).expectNetwork(released("forgotten"), six)
		h.expectGone(six)
		if rules := h.run("ip6tables-save"); strings.Contains(rules, six) {
			h.t.Errorf("it has rules left:\n%s", rules)
		}
	})
	h.step("a release while iptables-save fails leaks no rules", func(h *host) {
		h.breakIptablesSave()
		r := h.sweep(incomplete, bare)
		h.expectText("the firewall's error", r.expectSourceFailed("firewall").Error, "iptables-save", "out of order")
		r.expectNetwork(released("forgotten"), bare)
		h.expectGone(bare)
	})
	h.step("the shipped unit", func(h *host) {
		traces := h.traces(uncached)
		h.run("rm", traces.Cache[0], traces.Leases[0])
		if labLease(h, leased) == "" {
			h.t.Fatal("there is no lease under /opt/cni/ipam")
		}
		mend := h.breakIptablesSave()
		s := h.startService()

		h.awaitCleared(leased, pinned)
		if left := labLease(h, leased) + labLease(h, pinned); left != "" {
			h.t.Errorf("a lease under /opt/cni/ipam is left: %s", left)
		}

		// From here on no network changes, so only a failure that is not remembered gets another reading.
		s.awaitPasses(2, "incomplete")
		h.must(s.scrape().check(`reaper_source_up{source="firewall"}`, 0))
		if len(h.traces(uncached).Rules) == 0 {
			h.t.Fatal("the rules that reaper could not see are gone")
		}
		mend()
		h.awaitCleared(uncached)
		s.awaitMetric(`reaper_source_up{source="firewall"}`, 1)
	})
}

// breakIptablesSave makes the program fail for reaper alone, until mend is called or the step ends.
func (h *host) breakIptablesSave() (mend func()) {
	h.t.Helper()
	const path = "/usr/local/bin/iptables-save"
	h.writeForStep(path, "#!/bin/sh\n"+`[ "$(cat /proc/$PPID/comm)" = reaper ] || exec /usr/sbin/iptables-save "$@"`+"\necho out of order >&2; exit 1\n")
	return func() { h.run("rm", path) }
}
