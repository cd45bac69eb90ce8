package host_test

import (
	"encoding/json"
	"fmt"
	"net"
	"regexp"
	"slices"
	"strings"
	"testing"

	"reaper/internal/testhost"
)

const (
	nativeBridge = `{"type": "bridge", "bridge": "native", "isGateway": true, "ipMasq": true, "ipMasqBackend": "nftables", "hairpinMode": true,
		"ipam": {"type": "host-local", "subnet": "198.51.100.0/24", "routes": [{"dst": "0.0.0.0/0"}]}}`
	nativePorts = `{"type": "portmap", "backend": "nftables", "capabilities": {"portMappings": true}}`
	// acceptNative is the operator's own: the network has no firewall plugin, and Docker drops forwarded packets.
	acceptNative = "iptables -A FORWARD -o native -j ACCEPT; iptables -A FORWARD -i native -j ACCEPT"
	// reload empties every table, as a restart of nftables.service does, and loads the operator's rules.
	reload = "nft flush ruleset; iptables -P FORWARD DROP; ip6tables -P FORWARD DROP; " + acceptNative

	// meshPlugin stands for consul-cni. It fails on a namespace that it has seen, or if told to.
	meshPlugin = `#!/bin/sh
input=$(cat)
case $CNI_COMMAND in
VERSION) echo '{"cniVersion": "0.4.0", "supportedVersions": ["0.4.0"]}' ;;
ADD) test ! -e /opt/mesh-fails && nsenter --net=$CNI_NETNS iptables -t nat -N MESH || exit 1
	echo "$input" | sed 's/.*"prevResult"://; s/,"type":"mesh"}$//' ;;
esac
`
)

// pathHost has a Docker task and a process task on Nomad's bridge, which has IPv6 too, and the same
// on a network that uses the plugins' nftables back ends.
type pathHost struct {
	bridged, native, all []portAlloc
	// quiet are the allocations that nobody can call.
	quiet       []string
	echo, echo6 string
	rules       []string
}

func TestThePathToALiveAllocation(t *testing.T) {
	h := boot(t, testhost.Options{
		Nomad: testhost.DefaultNomad, CurrentCNI: true, ProcessDrivers: true, AgentConfig: `client { bridge_network_subnet_ipv6 = "2001:db8:1::/64" }`,
	})
	p := startPathHost(h)
	h.step("a healthy host has no finding", func(h *host) { h.repair(complete, "--fail-on-findings").expectSound() })
	h.step("each part is put back", p.eachPartIsPutBack)
	h.step("port rules are mended in place", p.mendsPortRulesInPlace)
	h.step("a new allocation has made the bridge again", p.adoptsANewBridge)
	h.step("flows that began in the gap", p.freesStrayFlows)
	h.step("forwarding is switched off", p.leavesForwardingOff)
	h.step("the agent keeps what was repaired", func(h *host) { p.agentKeepsThem(h) })
	h.step("prestart repairs first", func(h *host) {
		h.installDropIn()
		h.writeForStep(envFile, "")
		h.shell(reload)
		p.agentKeepsThem(h)
	})
	h.step("leases that an upgrade has moved", p.followsMovedLeases)
	h.step("a reload, then a restart of Docker, on a full disk", p.outlastsAFullDisk)
	h.step("the daemon", p.daemonHearsOfIt)
}

func startPathHost(h *host) *pathHost {
	h.must(h.WireIPv6(h.ctx))
	h.write(testhost.CNIPath+"/mesh", meshPlugin)
	h.writeNetwork("native", nativeBridge, nativePorts)
	h.writeNetwork("meshed", nativeBridge, `{"type": "mesh"}`, nativePorts)
	h.writeNetwork("direct", `{"type": "macvlan", "master": "spare", "ipam": {"type": "host-local", "subnet": "203.0.113.0/24"}}`)
	h.shell("ip link add spare up type veth peer name spare-peer; ip link set spare-peer up; " + acceptNative)
	// The networks share a bridge, so they must not give out the same addresses.
	h.shell(`sed -i 's|"subnet"|"rangeStart": "198.51.100.100", &|' /opt/cni/config/meshed.conflist`)
	h.restartAgentInOrder()

	p := &pathHost{echo: h.echoAtNeighbour(testhost.NeighbourAddress), echo6: h.echoAtNeighbour(testhost.NeighbourIPv6Address)}
	// The first of each makes the rules that all share. Two at once could make them twice.
	first := h.startOnPorts(testhost.Web("db", docker, 8080), webOnNetwork("native", "native", 8082))
	more := h.startOnPorts(ownNamespaceWeb("own", "bridge", 8081), ownNamespaceWeb("own-native", "cni/native", 8083), webOnNetwork("meshed", "meshed", 8084))
	p.bridged, p.native = []portAlloc{first[0], more[0]}, []portAlloc{first[1], more[1], more[2]}
	p.all = slices.Concat(p.bridged, p.native)
	p.quiet = h.start(ownNamespaceWeb("portless", "bridge", 0), ownNamespaceWeb("direct", "cni/direct", 0))
	p.rules = h.pluginRules()
	p.expectWhole(h)
	return p
}

// expectWhole checks the traffic in and out, in both families, and that no rule is missing or doubled.
func (p *pathHost) expectWhole(h *host) {
	h.t.Helper()
	h.expectAnswers(p.all...)
	for _, a := range p.all {
		h.must(h.callOut(a, p.echo).Close())
	}
	for _, a := range p.bridged {
		h.await("an answer over IPv6", func() error {
			page, err := h.Get(h.ctx, testhost.NeighbourIPv6, a.port)
			return unless(page == a.id, fmt.Sprintf("it is %q: %v", page, err))
		})
		h.must(h.callOut(a, p.echo6).Close())
	}
	h.expectPluginRules(p.rules)
}

func (p *pathHost) eachPartIsPutBack(h *host) {
	var calls []net.Conn
	for _, a := range p.all {
		calls = append(calls, h.callOut(a, p.echo))
	}
	for _, fault := range []struct {
		script, says string
		breaks       []portAlloc
	}{
		{"iptables -t nat -F; ip6tables -t nat -F", "masquerade rules are gone", p.bridged},
		{"iptables -t nat -F PREROUTING", "port rules are gone", p.bridged},
		{"iptables -F; " + acceptNative, "rules in FORWARD", p.bridged},
		{"ip6tables -F NOMAD-ADMIN", "NOMAD-ADMIN", p.bridged},
		{"nft flush chain ip cni_hostport prerouting", "port rules are gone", p.native},
		{"nft delete table inet cni_plugins_masquerade", "masquerade rules are gone", p.native},
		{reload, "port rules are gone", p.all},
		{"ip link del nomad; ip link del native", "is gone", p.all},
		{"ip link set nomad down; ip address flush dev native", "the bridge", p.all},
	} {
		h.step(fault.script, func(h *host) {
			h.shell(fault.script)
			r := h.sweep(findings, "--fail-on-findings", noRepairs)
			for _, a := range fault.breaks {
				h.expectText("the finding", r.brokenPath(a.id).Evidence, fault.says)
			}
			h.mend(fault.breaks...)
			p.expectWhole(h)
			for _, call := range calls {
				h.expectEcho(call)
			}
		})
	}
}

// mendsPortRulesInPlace starts from what a flush in the middle of a set-up leaves, and from a restored older address.
func (p *pathHost) mendsPortRulesInPlace(h *host) {
	a := p.bridged[0]
	chain := h.shell(`iptables -t nat -S CNI-HOSTPORT-DNAT | sed -n '/` + a.id + `/{s/.* -j //p;q}'`)
	whole := h.run("iptables", "-t", "nat", "-S", chain)
	// portmap's DEL would take the chain away, and the port with it. Another reference makes that fail.
	h.shell("iptables -t nat -N HOLDER; iptables -t nat -A HOLDER -j " + chain)
	defer h.shell("iptables -t nat -F HOLDER; iptables -t nat -X HOLDER")
	astray := fmt.Sprintf("-I %s -p tcp --dport %d -j DNAT --to-destination ", chain, a.port)
	unmarked, own := "-D "+chain+" 1", regexp.MustCompile(`[\d.]+:`).FindString(whole)
	for _, fault := range []string{unmarked, astray + "172.26.64.99:80", astray + own + "81"} {
		h.shell("iptables -t nat " + fault)
		h.mend(a)
		h.expectAnswers(a)
		h.repair(complete, "--fail-on-findings").expectSound()
		if now := h.run("iptables", "-t", "nat", "-S", chain); !slices.Equal(slices.Sorted(strings.Lines(now+"\n")), slices.Sorted(strings.Lines(whole+"\n"))) {
			h.t.Errorf("after %s the chain is\n%s\nand was\n%s", fault, now, whole)
		}
	}
}

func (p *pathHost) adoptsANewBridge(h *host) {
	h.shell("ip link del nomad; ip link add nomad type bridge") // As an ADD leaves it that goes no further.
	h.mend(p.bridged...)
	h.run("ip", "link", "del", "nomad")
	newcomer := h.startOnPorts(ownNamespaceWeb("newcomer", "bridge", 8090))[0]
	h.mend(p.bridged...)
	h.expectAnswers(newcomer)
	h.must(h.StopJob(h.ctx, newcomer.job))
	h.await("its network to go", func() error { return unless(len(h.traces(newcomer.id).All()) == 0, "it is there") })
	p.expectWhole(h)
}

func (p *pathHost) freesStrayFlows(h *host) {
	// A rule that asks about connections keeps the kernel tracking them, as any real firewall does.
	h.shell("nft flush ruleset; iptables -t nat -A POSTROUTING -o elsewhere -j MASQUERADE; " + acceptNative)
	var checks []func()
	for i, a := range slices.Concat(p.bridged, p.native[:2]) {
		called := h.beginCall(a, p.echo)
		served, collector := h.listenUDP(h.within(a), ":80"), h.listenUDP(h.atNeighbour, fmt.Sprint(":", 5000+i))
		h.stream(h.listenUDP(h.atNeighbour, ":0"), testhost.HostAddress, a.port)
		h.stream(h.listenUDP(h.within(a), ":0"), testhost.NeighbourAddress, 5000+i)
		checks = append(checks, func() {
			h.awaitDatagram(served, testhost.NeighbourAddress)
			h.awaitDatagram(collector, testhost.HostAddress)
			h.await("the call to be answered", called)
		})
	}
	h.mend(p.all...)
	for _, check := range checks {
		check()
	}
}

func (p *pathHost) leavesForwardingOff(h *host) {
	h.shell("echo 0 >/proc/sys/net/ipv4/ip_forward; iptables -t nat -F")
	r := h.repair(complete)
	r.expectRepair(pathEnded("partial"), portAllocIDs(p.bridged)...)
	r.expectRepair(kept("unrepairable"), portAllocIDs(p.native)...)
	h.expectUnreachable(p.all...)
	h.shell(r.brokenPath(p.bridged[0].id).Next)
	h.repair(complete).expectSound()
	p.expectWhole(h)
}

// agentKeepsThem restarts the agent, which fails an allocation unless the plugins' CHECK passes.
func (p *pathHost) agentKeepsThem(h *host) {
	ids := append(portAllocIDs(p.all), p.quiet...)
	const list = "stat --format='%n %y' /var/lib/cni/results/*"
	before := h.shell(list)
	h.restartAgentInOrder()
	h.restartTasks(ids...)
	p.expectWhole(h)
	if now := h.shell(list); now != before {
		h.t.Errorf("Nomad has made networks afresh:\n%s\n%s", before, now)
	}
}

// followsMovedLeases makes an entry as Nomad 1.9.3 wrote it, before the leases were in /var/run/cni.
func (p *pathHost) followsMovedLeases(h *host) {
	a := p.bridged[1]
	entry, original := h.cacheEntry(a), h.run("cat", a.made.Cache[0])
	var config []byte
	h.must(json.Unmarshal(entry["config"], &config))
	old := regexp.MustCompile(`"dataDir":\s*"/var/run/cni"`).ReplaceAll(config, []byte(`"other": ""`))
	if len(old) == len(config) {
		h.t.Fatalf("no dataDir in %s", config)
	}
	entry["config"], _ = json.Marshal(old)
	text, err := json.Marshal(entry)
	h.must(err)
	h.write(a.made.Cache[0], string(text))
	h.shell("iptables -t nat -F")
	h.mend(p.bridged...)
	h.write(a.made.Cache[0], original)
}

func (p *pathHost) outlastsAFullDisk(h *host) {
	plain, meshed := []portAlloc{p.bridged[0], p.native[0]}, p.native[2]
	ids := portAllocIDs(plain)
	h.shell(reload)
	h.must(h.RestartDocker(h.ctx, ids[0], ids[1], meshed.id))
	h.shell(`touch /opt/mesh-fails; cd /var/lib/cni; cp -a results saved; mount -t tmpfs -o size=256k full results; cp -a saved/* results
		cat /dev/zero >results/.filler || true`)

	var links []string
	for range 2 {
		r := h.repair(incomplete, "--keep", "db")
		r.expectRepair(repairEnded("failed"), ids[0], ids[1], meshed.id)
		h.expectText("the errors", r.stderr, "no space left")
		r.lostNetwork(ids[0])
		h.expectAnswers(plain...)
		h.expectOnlyLoopback(meshed.id)
		links = append(links, h.inPauseNamespace(ids[0], "ip -oneline link show eth0"))
	}
	if links[0] != links[1] {
		h.t.Errorf("a retry has replaced the interface: %q", links)
	}

	h.shell("rm /opt/mesh-fails /var/lib/cni/results/.filler")
	h.repair(complete, "--keep", "db").expectRepair(repairEnded("repaired"), ids[0], ids[1], meshed.id)
	p.expectWhole(h)
	h.repair(complete).expectSound()
}

func (p *pathHost) daemonHearsOfIt(h *host) {
	saved := h.shell("nft list table ip cni_hostport")
	s := h.startService("REAPER_INTERVAL=1h")
	s.awaitPasses(0, "complete")
	for _, fault := range []string{reload, "ip link del nomad"} {
		h.shell(fault)
		h.expectAnswers(p.all...)
		h.await("all to be repaired", func() error { return unless(len(h.sweep(complete, "--dry-run").Findings) == 0, "there are findings") })
		p.expectWhole(h)
	}

	h.step("a normal stop leaves no rule", func(h *host) {
		for _, job := range []string{"db", "own", "native", "own-native", "meshed", "portless", "direct"} {
			h.must(h.StopJob(h.ctx, job))
		}
		particular := regexp.MustCompile(`[0-9a-f]{8}-[0-9a-f]{4}|-A CNI-FORWARD -[sd] |CNI-DN-`)
		h.await("the rules to go", func() error {
			left := slices.DeleteFunc(h.pluginRules(), func(rule string) bool { return !particular.MatchString(rule) })
			return unless(len(left) == 0, strings.Join(left, "\n"))
		})
		h.repair(complete).expectSound()
	})
	h.step("a dead allocation's native rule is restored in front of a live one's", func(h *host) {
		next := h.startOnPorts(webOnNetwork("next", "native", p.native[0].port))[0]
		h.write("/opt/saved.nft", "delete table ip cni_hostport\n"+saved+"\n")
		h.run("nft", "-f", "/opt/saved.nft")
		h.expectAnswers(next)
		h.await("the dead rules to go", func() error {
			return unless(!strings.Contains(h.shell("nft list ruleset"), p.native[1].id), "they are there")
		})
	})
}
