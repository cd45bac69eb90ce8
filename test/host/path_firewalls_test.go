package host_test

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"reaper/internal/testhost"
	"reaper/internal/testhost/hosttest"
)

// openBus is a system bus for firewalld, which will not start without one.
const openBus = `<busconfig><type>system</type><listen>unix:path=/run/dbus/system_bus_socket</listen><auth>EXTERNAL</auth>
<policy context="default"><allow own="*"/><allow send_destination="*"/><allow receive_sender="*"/></policy></busconfig>`

func TestARepairOpensNothingThatWasClosed(t *testing.T) {
	hosttest.Require(t)
	if err := testhost.InstallPackages(t.Context(), "dbus-daemon", "gir1.2-nm-1.0", "python3-firewall", "python3-nftables"); err != nil {
		t.Fatal(err)
	}
	h := boot(t, testhost.Options{Nomad: testhost.DefaultNomad, ProcessDrivers: true, Unpack: []string{"firewalld", "ufw"}})
	open := h.startOnPorts(ownNamespaceWeb("open", "bridge", 8080))[0]
	closed := h.startOnPorts(ownNamespaceWeb("closed", "bridge", 8081))[0]
	f := &fenced{open, closed, " -d " + closed.made.Address() + " -j DROP"}
	h.step("drops in FORWARD and DOCKER-USER", f.staysBehindDrops)
	h.step("a flush takes those drops too", f.waitsForTheDrops)
	h.step("a drop that comes after the repair", f.makesWayForLateDrops)
	h.step("a rule that rejects everything", f.goesBeforeTheLastReject)
	h.step("drops in NOMAD-ADMIN", f.waitsForTheAdminChain)
	h.step("ufw", f.underUFW)
	h.step("firewalld", f.underFirewalld)
	h.step("a saved ruleset whose addresses are now other jobs'", f.afterAnOldRuleset)
	h.step("iptables-legacy", f.onLegacy)
}

// fenced is two allocations, and the end of a rule by which the operator closes one of them.
type fenced struct {
	open, closed portAlloc
	drop         string
}

// repairs checks that a repair brings back the open port and no more.
func (f *fenced) repairs(h *host) repairReport {
	h.t.Helper()
	r := h.repair(complete)
	r.expectRepair(pathEnded("repaired"), f.open.id)
	h.expectAnswers(f.open)
	h.expectUnreachable(f.closed)
	return r
}

func (f *fenced) staysBehindDrops(h *host) {
	for _, rules := range []string{"iptables -A FORWARD", "iptables -A FORWARD -j DOCKER-USER; iptables -A DOCKER-USER"} {
		h.shell("iptables -F; " + rules + f.drop)
		before := h.shell("iptables -S FORWARD")
		r := f.repairs(h)
		i := slices.IndexFunc(r.repairs, func(e entry) bool { return e.AllocID == f.closed.id })
		h.expectText("the result", r.repairs[i].Evidence, "may be dropped by", f.closed.made.Address())
		if now := h.shell("iptables -S FORWARD"); !strings.HasPrefix(now, before) {
			h.t.Errorf("FORWARD was\n%s\nand is\n%s", before, now)
		}
	}
}

func (f *fenced) waitsForTheDrops(h *host) {
	h.repair(complete).expectSound()
	h.shell("iptables -F")
	h.changesNothing(func() {
		r := h.repair(complete)
		r.expectRepair(kept("unguarded"), f.open.id, f.closed.id)
		h.expectText("the finding", r.brokenPath(f.closed.id).Evidence, "-A DOCKER-USER -d "+f.closed.made.Address())
	})
	h.expectUnreachable(f.closed)
	h.shell("iptables -A FORWARD -j DOCKER-USER; iptables -A DOCKER-USER" + f.drop)
	f.repairs(h)

	// A drop that goes while the paths are whole was meant to go.
	h.shell("iptables -F DOCKER-USER")
	h.repair(complete).expectSound()
}

// A repair cannot tell a long pause in a reload from its end.
func (f *fenced) makesWayForLateDrops(h *host) {
	h.shell("iptables -F")
	h.mend(f.open, f.closed)
	h.shell("iptables -A FORWARD" + f.drop)
	f.repairs(h)
}

func (f *fenced) goesBeforeTheLastReject(h *host) {
	h.shell("iptables -F; iptables -A FORWARD" + f.drop + "; iptables -A FORWARD -j REJECT")
	f.repairs(h)

	// One that the operator puts in front is theirs to overrule.
	h.run("iptables", "-I", "FORWARD", "-j", "DROP")
	var next string
	h.changesNothing(func() { next = h.repair(complete).brokenPath(f.open.id).Next })
	h.shell(next)
	h.expectAnswers(f.open, f.closed)
	h.repair(complete).expectSound()
}

func (f *fenced) waitsForTheAdminChain(h *host) {
	guard := "iptables -I NOMAD-ADMIN" + f.drop
	h.shell("iptables -F; " + guard)
	f.repairs(h)

	// With no policy to drop them, the port rules alone would let the packets in.
	h.shell("nft flush ruleset")
	var next string
	h.changesNothing(func() {
		for range 2 {
			r := h.repair(complete)
			r.expectRepair(kept("unguarded"), f.open.id, f.closed.id)
			h.expectText("the finding", r.brokenPath(f.closed.id).Evidence, "-A NOMAD-ADMIN -d "+f.closed.made.Address())
			next = r.brokenPath(f.open.id).Next
		}
	})
	h.shell("iptables -P FORWARD DROP; iptables -N NOMAD-ADMIN; " + guard)
	f.repairs(h)

	h.shell("iptables -F; iptables -A FORWARD" + f.drop)
	h.shell(next + " " + f.closed.id)
	h.expectAnswers(f.open)
	h.expectUnreachable(f.closed)

	// The rules are forgotten once the paths are whole without them.
	h.shell("iptables -D FORWARD" + f.drop)
	h.repair(complete).expectSound()
	h.shell("iptables -F")
	h.mend(f.open, f.closed)
}

// survives runs each command, and waits until the daemon has made both paths whole.
func (f *fenced) survives(s *service, commands ...string) {
	s.t.Helper()
	for _, command := range commands {
		before := s.scrape()[repairsDone]
		s.shell(command)
		s.await("the repairs after "+command, func() error {
			if s.scrape()[repairsDone] < before+2 {
				return errors.New("there have not been two")
			}
			found := s.sweep(complete, "--dry-run").Findings
			return unless(len(found) == 0, fmt.Sprint(found))
		})
		s.expectAnswers(f.open)
		s.expectUnreachable(f.closed)
	}
}

func (f *fenced) underUFW(h *host) {
	h.undo("ufw disable")
	h.shell(`cp /usr/share/ufw/iptables/*.rules /etc/ufw/; cp /usr/share/ufw/ufw.conf /etc/ufw/
		sed -i 's/^MANAGE_BUILTINS=.*/MANAGE_BUILTINS=yes/; s/^IPV6=.*/IPV6=no/; s/^IPT_SYSCTL=.*/IPT_SYSCTL=/' /etc/default/ufw
		sed -i 's/^LOGLEVEL=.*/LOGLEVEL=off/' /etc/ufw/ufw.conf
		ufw route deny to ` + f.closed.made.Address())
	s := h.startService("REAPER_INTERVAL=1h")
	f.survives(s, "ufw --force enable", "ufw reload", "/lib/ufw/ufw-init restart")
}

func (f *fenced) underFirewalld(h *host) {
	h.write("/opt/bus.conf", openBus)
	// firewalld lets in whatever has been forwarded to a port, so the drop is a direct rule.
	h.write("/etc/firewalld/direct.xml", `<direct><rule ipv="ipv4" table="filter" chain="FORWARD" priority="0">`+f.drop+`</rule></direct>`)
	h.shell("mkdir -p /run/dbus; systemd-run --quiet --unit=bus --property=Type=notify dbus-daemon --nofork --config-file=/opt/bus.conf")
	h.undo("systemctl stop fire bus")
	const running = "; until firewall-cmd --state; do systemctl is-active fire; done"
	s := h.startService("REAPER_INTERVAL=1h")
	f.survives(s, "systemd-run --quiet --unit=fire firewalld --nofork --nopid"+running, "firewall-cmd --reload", "systemctl restart fire"+running)
}

func (f *fenced) afterAnOldRuleset(h *host) {
	h.shell("nft flush ruleset; iptables -P FORWARD DROP")
	h.repair(complete, "--force", f.open.id, f.closed.id) // The last step's drop is not to come back.
	h.repair(complete).expectSound()
	spare := h.startOnPorts(ownNamespaceWeb("spare", "bridge", 8082))[0]
	h.shell("iptables-save >/opt/saved")
	old := []portAlloc{f.open, f.closed, spare}
	for _, a := range old {
		h.must(h.StopJob(h.ctx, a.job))
	}
	h.await("their networks to go", func() error { return unless(h.shell("ls /var/lib/cni/results") == "", "some are there") })

	// host-local gives out the address after this one. The old open port's goes to a job with another port, and the reverse.
	h.write("/run/cni/nomad/last_reserved_ip.0", netip.MustParseAddr(f.open.made.Address()).Prev().String())
	f.closed = h.startOnPorts(ownNamespaceWeb("private", "bridge", 8090))[0]
	f.open = h.startOnPorts(ownNamespaceWeb("public", "bridge", f.open.port))[0]
	want := h.pluginRules()
	h.shell("iptables-restore </opt/saved")
	h.expectServing(f.open.port, f.closed.id)

	h.mend(f.open, f.closed)
	h.expectUnreachable(old[1:]...)
	h.expectPluginRules(want)
}

// onLegacy moves the host to the other back end, of whose changes the kernel tells nobody.
func (f *fenced) onLegacy(h *host) {
	h.shell(`nft flush ruleset; for program in iptables iptables-save iptables-restore; do ln -sf /usr/sbin/xtables-legacy-multi /etc/alternatives/$program; done`)
	h.expectText("the version", h.run("iptables", "--version"), "legacy")
	s := h.startService()
	f.survives(s, "iptables --wait -P FORWARD DROP; iptables --wait -F; iptables --wait -A FORWARD -d "+f.closed.made.Address()+" -j DROP; iptables --wait -t nat -F")
}
