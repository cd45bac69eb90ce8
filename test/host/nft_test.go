package host_test

import (
	"strings"
	"testing"

	"reaper/internal/testhost"
)

// The other tests need Nomad's bridge mode, and that needs iptables. So this is all that such a host runs.
func TestAHostWithOnlyNft(t *testing.T) {
	h := boot(t, testhost.Options{Nomad: testhost.DefaultNomad, CurrentCNI: true, OnlyNft: true, ProcessDrivers: true})
	if found := h.shell("for program in iptables ip6tables iptables-save; do command -v $program || true; done"); found != "" {
		t.Fatalf("the host has %s", found)
	}
	h.writeNetwork("native", nativeBridge, nativePorts)
	h.restartAgentInOrder()
	echo := h.echoAtNeighbour(testhost.NeighbourAddress)
	// The first makes the rules that all share. Two at once could make them twice.
	allocs := h.startOnPorts(webOnNetwork("web", "native", 8080))
	allocs = append(allocs, h.startOnPorts(ownNamespaceWeb("own", "cni/native", 8081))...)
	expectWhole := func(h *host) {
		h.t.Helper()
		h.expectAnswers(allocs...)
		for _, a := range allocs {
			h.must(h.callOut(a, echo).Close())
		}
		h.repair(complete, "--fail-on-findings").expectSound()
	}

	h.step("a healthy host has no finding", func(h *host) {
		expectWhole(h)
		h.reaper(complete, "doctor")
	})
	for _, fault := range []string{"nft flush ruleset", "ip link del native"} {
		h.step(fault, func(h *host) {
			h.shell(fault)
			h.expectUnreachable(allocs...)
			h.mend(allocs...)
			expectWhole(h)
		})
	}
	h.step("the advice for rules that stay needs no iptables", func(h *host) {
		stranger := testhost.NewAllocID()
		h.shell(`nft add rule ip cni_hostport hostports tcp dport 9000 dnat to 198.51.100.200:80 comment '"` + stranger + `"'`)
		h.run("ip", "netns", "add", stranger)
		// Rules stay while they may lead to a process.
		h.run("systemd-run", "--unit=stranger", "--service-type=exec", "--property=NetworkNamespacePath=/run/netns/"+stranger, "sleep", "infinity")
		h.undo("systemctl stop stranger; reaper sweep --force " + stranger)
		found := h.sweep(complete, "--force", stranger).Findings
		if len(found) != 1 || found[0].Code != "leftover-firewall" {
			h.t.Fatal(found)
		}
		h.expectText("what its command prints", h.shell(found[0].Next), "dport 9000")
	})
	h.step("a restart of Docker", func(h *host) {
		h.loseNetworks(allocs[0])
		h.repair(complete).expectRepair(repairEnded("repaired"), allocs[0].id)
		expectWhole(h)
	})
	h.step("orphans give their ports to the replacements", func(h *host) {
		orphans := portAllocIDs(allocs)
		h.must(h.LoseState(h.ctx))
		for i, a := range allocs {
			allocs[i].id = h.running(a.job)
			allocs[i].made = h.traces(allocs[i].id)
			h.expectText("the rules", h.run("nft", "list", "ruleset"), orphans[i])
		}
		h.removesOnly(orphans[:1], func() { h.sweepEverything(complete).expectNetwork(released("forgotten"), orphans...) })
		h.expectGone(orphans...)
		expectWhole(h)
		rules := h.run("nft", "list", "ruleset")
		for _, orphan := range orphans {
			if strings.Contains(rules, orphan) {
				h.t.Errorf("%s is still in the rules:\n%s", orphan, rules)
			}
		}
	})
}
