package host_test

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/hashicorp/nomad/api"

	"reaper/internal/testhost"
)

// labNetwork keeps its leases where the shipped unit's sandbox cannot write.
const labNetwork = `{"type": "ptp", "ipMasq": true, "ipam": {"type": "host-local", "dataDir": "/opt/cni/ipam",
	"subnet": "198.51.100.0/24", "routes": [{"dst": "0.0.0.0/0"}]}}`

func TestRepairOtherNetworks(t *testing.T) {
	h := boot(t, testhost.Options{Nomad: testhost.DefaultNomad, AgentConfig: `client { bridge_network_subnet_ipv6 = "2001:db8:1::/64" }`})
	h.must(h.WireIPv6(h.ctx))
	h.defineNetworks(map[string]string{"lab": labNetwork + `, {"type": "tuning", "mtu": 1400}`})
	// Docker drops forwarded packets, and Nomad makes an exception only for its own bridge.
	h.shell("iptables -N CNI-ADMIN; iptables -A CNI-ADMIN -d 198.51.100.0/24 -j ACCEPT; iptables -A CNI-ADMIN -d 203.0.113.0/24 -j ACCEPT")
	// Of a group's network blocks, Nomad attaches only the first. The second interface is made here.
	twice := testhost.Web("twice", docker, 8082)
	twice.TaskGroups[0].Networks = append(twice.TaskGroups[0].Networks, &api.NetworkResource{Mode: "cni/lab"})
	allocs := h.startOnPorts(testhost.Web("dual", docker, 8080), webOnNetwork("custom", "lab", 8081), twice)
	const secondPort = 8083
	h.attachSecondNetwork(allocs[2].id, secondPort)
	allocs[2].made = h.traces(allocs[2].id)
	ids := portAllocIDs(allocs)

	expectEveryWay := func(h *host) {
		h.t.Helper()
		h.expectAsMade(allocs...)
		h.await("an answer over IPv6", func() error {
			page, err := h.Get(h.ctx, testhost.NeighbourIPv6, allocs[0].port)
			return unless(page == ids[0], fmt.Sprintf("it is %q: %v", page, err))
		})
		h.expectServing(secondPort, ids[2])
	}
	expectEveryWay(h)
	before := h.describeNetworks(ids)

	h.loseNetworks(allocs...)
	s := h.startService("REAPER_INTERVAL=1s")
	h.step("each interface is as it was", func(h *host) {
		(&service{h, s.pid}).awaitMetric(repairsDone, 4)
		expectEveryWay(h)
		if diff := cmp.Diff(before, h.describeNetworks(ids)); diff != "" {
			h.t.Errorf("(-at first +now):\n%s", diff)
		}
	})
	h.step("the agent accepts them when it restarts", func(h *host) {
		h.restartAgentInOrder()
		h.restartTasks(ids...)
		expectEveryWay(h)
	})
	h.step("the jobs stop", func(h *host) { h.stopAndAwaitNothingLeft(allocs...) })
}

// describeNetworks lists the allocations' addresses, sizes of packet and routes, and the IPv6 firewall.
func (h *host) describeNetworks(allocs []string) []string {
	h.t.Helper()
	described := []string{h.shell("{ ip6tables -S; ip6tables -t nat -S; } | grep -v DOCKER")} // Docker 28 moves its own rules as it restarts.
	for _, alloc := range allocs {
		described = append(described, h.inPauseNamespace(alloc,
			`ip -oneline address show scope global | awk '{print $2, $4}'; ip link show up | grep -o 'mtu [0-9]*'; ip route; ip -6 route | grep -v ^fe80`+" || true"))
	}
	return described
}

// attachSecondNetwork gives the allocation an eth1 with a port of its own, and records that in the
// CNI cache, as a tool built on libcni would.
func (h *host) attachSecondNetwork(alloc string, port int) {
	h.t.Helper()
	const header = `"cniVersion": "0.4.0", "name": "second"`
	mappings := fmt.Sprintf(`{"portMappings": [{"hostPort": %d, "containerPort": 80, "protocol": "tcp"}]}`, port)
	plugins := []struct{ name, settings string }{
		{"bridge", `"bridge": "second", "isGateway": true, "ipam": {"type": "host-local", "subnet": "203.0.113.0/24"}`},
		{"firewall", `"backend": "iptables"`},
		// The replies would otherwise leave by eth0.
		{"portmap", `"capabilities": {"portMappings": true}, "masqAll": true`},
	}
	namespace, result := h.pauseNamespace(alloc), "null"
	var list []json.RawMessage
	for _, plugin := range plugins {
		config := fmt.Sprintf(`"type": %q, %s`, plugin.name, plugin.settings)
		list = append(list, json.RawMessage("{"+config+"}"))
		input := fmt.Sprintf(`{%s, %s, "runtimeConfig": %s, "prevResult": %s}`, header, config, mappings, result)
		result = h.run("env", "CNI_COMMAND=ADD", "CNI_CONTAINERID="+alloc, "CNI_NETNS="+namespace, "CNI_IFNAME=eth1", "CNI_PATH="+testhost.CNIPath,
			"sh", "-c", `printf %s "$1" | "$0"`, testhost.CNIPath+"/"+plugin.name, input)
	}
	listed, err := json.Marshal(list)
	h.must(err)
	config, err := json.Marshal(fmt.Appendf(nil, `{%s, "plugins": %s}`, header, listed))
	h.must(err)
	h.write("/var/lib/cni/results/second-"+alloc+"-eth1", fmt.Sprintf(`{"kind": "cniCacheV1", "containerId": %q, "ifName": "eth1",
		"networkName": "second", "netns": %q, "config": %s, "capabilityArgs": %s, "result": %s}`, alloc, namespace, config, mappings, result))
}
