package host_test

import (
	"slices"
	"testing"

	"reaper/internal/testhost"
)

// An orphan's forwarding rules come before its replacement's, with or without its containers.
func TestShadowedPort(t *testing.T) {
	t.Parallel()
	for name, byHand := range map[string]bool{"by a running orphan": false, "by one removed by hand": true} {
		t.Run(name, func(t *testing.T) {
			h := bootForPodmanJobs(t, testhost.Options{})
			orphans := h.start(testhost.Web("docker", docker, 8080), testhost.Web("podman", podman, 8081))
			h.must(h.LoseState(h.ctx))
			replacements := []string{h.running("docker"), h.running("podman")}
			var addresses []string
			for i, orphan := range orphans {
				h.expectServing(8080+i, orphan)
				addresses = append(addresses, h.traces(orphan).Address())
			}
			remove := orphans
			if byHand {
				remove = nil
				h.run("docker", "rm", "--force", "web-"+orphans[0], testhost.PauseName(orphans[0]))
				h.run("podman", "rm", "--force", "web-"+orphans[1])
				if page, err := h.Get(h.ctx, testhost.Neighbour, 8080); err == nil {
					t.Fatalf("the port should be dead, but %s answers", page)
				}
			}

			h.removesOnly(remove, func() {
				r := h.sweep(complete)
				r.expectNetwork(released("forgotten"), orphans...)
				r.expectNetwork(kept("live"), replacements...)
			})

			for i, replacement := range replacements {
				h.expectServing(8080+i, replacement)
				if rules := h.forwardRules(addresses[i]); len(rules) > 0 {
					t.Errorf("the orphan's address is still let through: %q", rules)
				}
			}
			h.expectGone(orphans...)
		})
	}
}

// The firewall plugin deletes by address. Loopback would go on working; the neighbour would not.
func TestAddressReusedByALiveAllocation(t *testing.T) {
	// Older versions keep their leases through a reboot, and so never reuse the address.
	h := boot(t, testhost.Options{Nomad: testhost.DefaultNomad})
	dead := h.start(testhost.Web("web", docker, 8080))[0]
	address := h.traces(dead).Address()
	h.must(h.RebootWiped(h.ctx))
	h.must(h.StartAgent(h.ctx))
	live := h.running("web")
	before, rules := h.traces(live), h.forwardRules(address)
	if before.Address() != address || len(rules) == 0 {
		t.Fatalf("the replacement has %s, not %s, or no rules: %q", before.Address(), address, rules)
	}

	h.removesOnly([]string{dead}, func() { h.sweep(complete).expectNetwork(released("forgotten"), dead) })

	h.expectGone(dead)
	if after := h.traces(live); !slices.Equal(after.All(), before.All()) || !slices.Equal(h.forwardRules(address), rules) {
		t.Errorf("the live network changed: %q and %q", after.All(), h.forwardRules(address))
	}
	h.expectServing(8080, live)
}

func TestReleaseThatCannotFinish(t *testing.T) {
	h := boot(t, testhost.Options{})
	allocs := h.abandon(testhost.Web("first", docker, 8080), testhost.Web("second", docker, 8081))

	h.step("plugins are missing", func(h *host) {
		h.run("mv", testhost.CNIPath, "/opt/cni/away")
		h.undo("mv /opt/cni/away " + testhost.CNIPath)
		before := h.traces(allocs[0]).All()
		r := h.sweep(incomplete, allocs[0])
		r.expectNetwork(kept("network-blocked"), allocs[0])
		r.expectFinding("cni-plugin-missing", "")
		if after := h.traces(allocs[0]).All(); !slices.Equal(after, before) {
			h.t.Errorf("what a later release needs has changed: %q", after)
		}
		h.expectText("doctor", h.reaper(incomplete, "doctor").Stdout, testhost.CNIPath, "portmap")
	})
	h.step("a plugin fails", func(h *host) {
		broken := h.wrapPlugin("portmap", `echo '{"code": 999, "msg": "out of order"}'; exit 1`)
		r := h.sweep(incomplete, broken, allocs[1])
		r.expectNetwork(decision{"release", "forgotten", "failed"}, allocs[1])
		h.expectText("the network's error", r.Networks[0].Error, "out of order")
		// The masquerade rules can only be found through its namespace.
		h.awaitContainer(testhost.PauseName(allocs[1]), "running")
	})
	h.step("the next pass finishes both", func(h *host) {
		h.sweep(complete).expectNetwork(released("forgotten"), allocs...)
		h.expectGone(allocs...)
	})
}

func (h *host) forwardRules(address string) []string {
	h.t.Helper()
	rules, err := h.ForwardRules(h.ctx, address)
	h.must(err)
	return rules
}

// wrapPlugin returns a flag that gives reaper the agent's CNI plugins, with a script in place of one.
// The script has the real plugin in $real.
func (h *host) wrapPlugin(plugin, script string) string {
	h.t.Helper()
	dir := h.run("mktemp", "--directory", "/opt/cni/wrapped.XXXXXX")
	h.run("cp", "--archive", testhost.CNIPath+"/.", dir)
	h.write(dir+"/"+plugin, "#!/bin/sh\nreal="+testhost.CNIPath+"/"+plugin+"\n"+
		`[ "$CNI_COMMAND" = DEL ] || exec $real`+"\n"+script+"\n")
	return "--cni-path=" + dir
}
