package change

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sys/unix"

	"reaper/internal/cni"
	"reaper/internal/host"
	"reaper/internal/inventory"
	"reaper/internal/inventory/sample"
)

// wholeAdd leaves out firewall and portmap, whose rules are still there.
const wholeAdd = "ADD bridge"

func TestARepairAddsWithoutGivingUpTheLease(t *testing.T) {
	if !inOwnNamespaces(t) {
		return
	}
	o := newOutage(t)
	before, _ := cni.ReadEntry(o.network.File)
	o.Write("on-ADD-bridge", "ls notes >noted\n"+wire)
	o.must(o.repair())

	if got := pluginCalls(o.Fixture); got != wholeAdd || o.Read(lostLease) == "" || o.Read("noted") == "" {
		t.Errorf("calls %s, lease %q, notes before the ADD %q", got, o.Read(lostLease), o.Read("noted"))
	}
	if input := o.Read("ADD-bridge.json"); strings.Contains(input, "host-local") {
		t.Error(input)
	}
	after, _ := cni.ReadEntry(o.network.File)
	path := o.Dir + "/netns/new"
	if after.NetNS != path || after.Result.Interfaces[1].Sandbox != path || !bytes.Equal(after.Config, before.Config) {
		t.Errorf("%s", after.Text)
	}
	if !o.List()[0].RepairBegun {
		t.Error("the note does not cover the new entry")
	}
	o.must(o.w.FinishRepair(o.network))
	if o.List()[0].RepairBegun || o.noted() {
		t.Error("the note is still there")
	}
}

func TestARepairCorrectsThePeersCaches(t *testing.T) {
	if !inOwnNamespaces(t) {
		return
	}
	o := newOutage(t)
	const outdated = "02:00:00:00:00:ff"
	o.Write("on-ADD-bridge", wire+"ip address add 172.26.64.1/20 dev fresh; ip neighbour add 172.26.64.2 dev fresh nud stale lladdr "+outdated)
	o.must(o.repair())
	if got := o.run("ip neighbour show 172.26.64.2"); got == "" || strings.Contains(got, outdated) {
		t.Errorf("%q", got)
	}
}

func TestARepairDeletesOnlyTheEntrysOwnVeth(t *testing.T) {
	if !inOwnNamespaces(t) {
		return
	}
	for kind, stays := range map[string]bool{
		"address 02:00:00:00:00:0b type veth": false, "address 02:00:00:00:00:0c type veth": true, "address 02:00:00:00:00:0b type bridge": true,
	} {
		t.Run(kind, func(t *testing.T) {
			o := newOutage(t)
			o.run("ip link add stalled " + kind)
			o.must(o.repair())
			if links := o.run("ip -br link"); strings.Contains(links, "stalled") != stays {
				t.Error(links)
			}
		})
	}
}

func TestWhatARepairRefuses(t *testing.T) {
	if !inOwnNamespaces(t) {
		return
	}
	for name, test := range map[string]struct {
		arrange func(*outage)
		problem string
	}{
		"no entry":            {func(o *outage) { o.run(o.tearDown()) }, inventory.ErrGone.Error()},
		"another entry":       {func(o *outage) { o.edit(o.entry, "netns/old", "netns/other") }, "has changed"},
		"no lease":            {func(o *outage) { o.Remove(lostLease) }, "lease"},
		"another's lease":     {func(o *outage) { o.Write(lostLease, string(sample.ID(2))+"\r\neth0") }, "lease"},
		"an unreadable lease": {func(o *outage) { o.Remove(lostLease); o.Write(lostLease+"/directory", "") }, "is a directory"},
		"another namespace":   {func(o *outage) { o.pause.Namespace.Inode++ }, "not in the namespace that was judged"},
		"the host's namespace": {func(o *outage) {
			o.pause.PID = os.Getpid()
			host.Host{}.Locate(&o.pause)
		}, "not in the namespace that was judged"},
		"the old namespace exists":     {func(o *outage) { o.startPause("old"); o.startPause("newer") }, "not known to be gone"},
		"no path that Nomad knows":     {func(o *outage) { o.must(unix.Unmount(o.Dir+"/netns/new", 0)) }, "where the old one was"},
		"an interface that works":      {func(o *outage) { o.run(wire) }, "not known to have made"},
		"an interface being set up":    {func(o *outage) { o.inside("ip link add eth0 type veth peer name p") }, "not known to have made"},
		"nowhere to note the repair":   {func(o *outage) { o.Write("notes", "") }, "note the repair"},
		"one made by hand, afterwards": {func(o *outage) { o.failOnce("exit 1"); o.run(wire) }, "not known to have made"},
		"a repair that was finished": {func(o *outage) {
			o.must(errors.Join(o.repair(), o.w.FinishRepair(o.network)))
			o.network = o.List()[0]
		}, "not known to be gone"},
	} {
		t.Run(name, func(t *testing.T) {
			o := newOutage(t)
			test.arrange(o)
			calls, entry, link, noted := o.Calls(), o.Read(o.entry), o.link(), o.noted()
			if err := o.repair(); !hasProblem(err, test.problem) {
				t.Error(err)
			}
			if o.Calls() != calls || o.Read(o.entry) != entry || o.link() != link || o.noted() != noted {
				t.Errorf("something has changed:\n%s", o.Calls())
			}
		})
	}
}

func TestARepairIsSkippedOnceThePauseContainerHasStopped(t *testing.T) {
	if !inOwnNamespaces(t) {
		return
	}
	o := newOutage(t)
	mend := inventory.Mend{Network: o.network, Pause: inventory.Container{PID: 1 << 30}, Parts: []inventory.Part{inventory.PartInterface}}
	if err := o.w.Repair(t.Context(), mend); !errors.Is(err, inventory.ErrGone) || o.Calls() != "" {
		t.Error(err, o.Calls())
	}
}

// failOnce makes an attempt in which the bridge plugin runs the script, which must spoil it.
func (o *outage) failOnce(script string) {
	o.t.Helper()
	entry := o.Read(o.entry)
	o.Write("on-ADD-bridge", script)
	if err := o.repair(); err == nil || o.Read(o.entry) != entry || !o.List()[0].RepairBegun {
		o.t.Fatalf("after a spoilt attempt: %v, %+v", err, o.List())
	}
	o.Write("on-ADD-bridge", wire)
	o.Remove("calls")
}

func TestARepairFinishesWhatAnEarlierOneLeft(t *testing.T) {
	if !inOwnNamespaces(t) {
		return
	}
	const inside = "nsenter --net=$CNI_NETNS "
	for name, test := range map[string]struct {
		earlier func(*outage)
		calls   string
	}{
		"a failure at once":    {func(o *outage) { o.failOnce("exit 1") }, wholeAdd},
		"a failure halfway":    {func(o *outage) { o.failOnce(wire + "exit 1") }, wholeAdd},
		"no interface":         {func(o *outage) { o.failOnce("") }, wholeAdd},
		"no carrier":           {func(o *outage) { o.failOnce(wire + "ip link set fresh down") }, wholeAdd},
		"no route":             {func(o *outage) { o.failOnce(wire + inside + "ip route delete default") }, wholeAdd},
		"the wrong address":    {func(o *outage) { o.failOnce(strings.ReplaceAll(wire, "64.2/", "64.3/")) }, wholeAdd},
		"a kill before the up": {func(o *outage) { o.failOnce("exit 1"); o.inside("ip link add eth0 type veth peer name p") }, wholeAdd},
		"a kill as the plugin ends": {func(o *outage) {
			o.failOnce("exit 1")
			o.run(wire + inside + "ip link set eth0 address " + lostMAC)
		}, wholeAdd},
		"a result with another address": {func(o *outage) {
			o.edit("result", "64.2/", "64.3/")
			o.failOnce(strings.ReplaceAll(wire, "64.2/", "64.3/"))
			o.edit("result", "64.3/", "64.2/")
		}, wholeAdd},
		"a kill before the entry is replaced": {func(o *outage) {
			entry := o.Read(o.entry)
			o.must(o.repair())
			o.Write(o.entry, entry)
		}, ""},
		"a disk that was full": {func(o *outage) {
			draft := strings.TrimPrefix(draftOf(o.network.File), o.Dir)
			o.Write(draft+"/in the way", "")
			if err := o.repair(); !hasProblem(err, "replace the cache entry") || o.link() == "" {
				o.t.Fatal(err)
			}
			o.Remove(draft)
		}, ""},
		"a whole repair":                {func(o *outage) { o.must(o.repair()) }, ""},
		"a whole repair, listed again":  {func(o *outage) { o.must(o.repair()); o.network = o.List()[0] }, ""},
		"a whole repair, since damaged": {func(o *outage) { o.must(o.repair()); o.inside("ip route delete default") }, wholeAdd},
		"a whole repair, and another restart": {func(o *outage) {
			o.must(o.repair())
			o.must(unix.Unmount(o.Dir+"/netns/new", 0))
			o.run("ip link delete fresh")
			o.startPause("newer")
			o.network = o.List()[0]
		}, wholeAdd},
	} {
		t.Run(name, func(t *testing.T) {
			o := newOutage(t)
			test.earlier(o)
			o.Remove("calls")
			o.must(o.repair())
			if got := pluginCalls(o.Fixture); got != test.calls || o.inside("ip route show default") == "" {
				t.Error(got, o.inside("ip route"))
			}
			if n := o.List()[0]; (host.Host{}).Namespace(n.NamespacePath).Inode != o.pause.Namespace.Inode {
				t.Errorf("%+v", n)
			}
		})
	}
}

func TestARepairUndoesItselfAfterATeardown(t *testing.T) {
	if !inOwnNamespaces(t) {
		return
	}
	for name, test := range map[string]struct {
		plugin, afterwards, calls string
	}{
		"during the first plugin": {"bridge", "", "ADD bridge, DEL portmap, DEL bridge"},
		"during the last":         {"portmap", "", "ADD bridge, ADD portmap, DEL portmap, DEL bridge"},
		"which fails the plugin":  {"portmap", "exit 1", "ADD bridge, ADD portmap, DEL portmap, DEL bridge"},
	} {
		t.Run(name, func(t *testing.T) {
			o := newOutage(t)
			script := "on-ADD-" + test.plugin
			o.Write(script, o.Read(script)+o.tearDown()+test.afterwards)
			if err := o.mend(inventory.PartInterface, inventory.PartPorts); !errors.Is(err, inventory.ErrUndone) {
				t.Error(err)
			}
			if got := pluginCalls(o.Fixture); got != test.calls || o.link() != "" || o.noted() || len(o.List()) > 0 {
				t.Error(got, o.link(), o.noted(), o.List())
			}
		})
	}
}

func TestARepairStopsWhenNomadChangesTheAttachment(t *testing.T) {
	if !inOwnNamespaces(t) {
		return
	}
	t.Run("a new entry", func(t *testing.T) {
		o := newOutage(t)
		o.Write("on-ADD-bridge", wire+"sed -i s/stalled/another/ "+o.entry)
		if err := o.repair(); !errors.Is(err, errAttachedAfresh) || !strings.Contains(o.Read(o.entry), "another") || pluginCalls(o.Fixture) != wholeAdd || o.noted() {
			t.Error(err, o.Calls(), o.Read(o.entry))
		}
	})
	t.Run("a freed lease", func(t *testing.T) {
		o := newOutage(t)
		o.Write("on-ADD-bridge", wire+"rm "+lostLease)
		if err := o.repair(); !errors.Is(err, inventory.ErrUndone) || o.link() != "" {
			t.Error(err, o.Calls())
		}
	})
}

func TestUndoRepair(t *testing.T) {
	if !inOwnNamespaces(t) {
		return
	}
	const all, butFirewall = "DEL portmap, DEL firewall, DEL bridge", "DEL portmap, DEL bridge"
	id, other := string(sample.ID(1)), string(sample.ID(2))
	type outcome struct {
		Calls                      string
		Failed, Link, Lease, Entry bool
	}
	for name, test := range map[string]struct {
		arrange func(*outage)
		want    outcome
	}{
		"before the teardown":     {func(*outage) {}, outcome{Calls: all, Lease: true, Entry: true}},
		"after it":                {func(o *outage) { o.run(o.tearDown()) }, outcome{Calls: butFirewall}},
		"the address is taken":    {func(o *outage) { o.run(o.tearDown()); o.Attach(other, "172.26.64.2") }, outcome{Calls: butFirewall, Lease: true}},
		"it is freed meanwhile":   {func(o *outage) { o.Write("on-DEL-portmap", o.tearDown()) }, outcome{Calls: butFirewall}},
		"the entry was put back":  {func(o *outage) { o.Remove(lostLease) }, outcome{Calls: butFirewall}},
		"the namespace is gone":   {func(o *outage) { o.must(unix.Unmount(o.Dir+"/netns/new", 0)) }, outcome{Calls: all, Link: true, Lease: true, Entry: true}},
		"a plugin fails":          {func(o *outage) { o.Write("fail-portmap", "") }, outcome{Calls: all, Failed: true, Lease: true, Entry: true}},
		"another's interface":     {func(o *outage) { o.run("ip link delete fresh\n" + wire) }, outcome{Calls: all, Link: true, Lease: true, Entry: true}},
		"the repair was finished": {func(o *outage) { o.must(o.w.FinishRepair(o.network)) }, outcome{Link: true, Lease: true, Entry: true}},
		"attached afresh":         {func(o *outage) { o.Attach(id, "172.26.64.2") }, outcome{Link: true, Lease: true, Entry: true}},
		"being attached afresh":   {func(o *outage) { o.run(o.tearDown()); o.Write("new/nomad/172.26.64.3", id+"\r\neth0") }, outcome{Link: true}},
		"afresh meanwhile": {func(o *outage) {
			o.run(o.tearDown())
			o.Write("on-DEL-portmap", "echo "+id+" >new/nomad/172.26.64.3")
		}, outcome{Calls: "DEL portmap"}},
		"and at the same address": {func(o *outage) { o.Remove(o.entry) }, outcome{Link: true, Lease: true}},
	} {
		t.Run(name, func(t *testing.T) {
			o := newOutage(t)
			o.must(o.repair())
			o.Remove("calls")
			test.arrange(o)
			undone, err := o.w.UndoRepair(t.Context(), o.network)
			got := outcome{pluginCalls(o.Fixture), err != nil, o.link() != "", o.Read(lostLease) != "", o.Read(o.entry) != ""}
			if diff := cmp.Diff(test.want, got); diff != "" || o.noted() != got.Failed || undone != (strings.HasSuffix(got.Calls, "bridge") && !got.Failed) {
				t.Error(diff, err, o.noted())
			}
		})
	}
}

func TestANoteEndsWithItsAttachment(t *testing.T) {
	if !inOwnNamespaces(t) {
		return
	}
	for name, test := range map[string]struct {
		arrange func(*outage)
		age     time.Duration
		stays   bool
	}{
		"still attached":  {func(*outage) {}, time.Hour, true},
		"just torn down":  {func(o *outage) { o.run(o.tearDown()) }, 0, true},
		"long torn down":  {func(o *outage) { o.run(o.tearDown()) }, time.Hour, false},
		"attached afresh": {func(o *outage) { o.Attach(string(sample.ID(1)), "172.26.64.2") }, time.Hour, false},
		"released":        {func(o *outage) { o.must(o.w.Release(o.t.Context(), o.network, noAfterwards)) }, 0, false},
	} {
		t.Run(name, func(t *testing.T) {
			o := newOutage(t)
			o.failOnce("exit 1")
			o.Write("scratch/cache1/results/copy", "entry")
			for _, path := range []string{o.NotePath(o.network.File), o.Dir + "/scratch/cache1"} {
				o.must(os.Chtimes(path, time.Time{}, time.Now().Add(-test.age)))
			}
			test.arrange(o)
			o.must(o.w.Tidy())
			if copied := o.Read("scratch/cache1/results/copy") != ""; o.noted() != test.stays || copied != (test.age == 0) {
				t.Errorf("note: %v, copy: %v", o.noted(), copied)
			}
		})
	}
}

func TestOnlyTheCachedAddressesReachTheStaticPlugin(t *testing.T) {
	config, _ := json.Marshal([]byte(`{"cniVersion": "1.0.0", "name": "n", "plugins": [{"type": "bridge",
		"args": {"cni": {"ips": ["10.0.0.2"], "labels": []}, "own": 1},
		"ipam": {"type": "host-local", "subnet": "10.0.0.0/24", "routes": [{"dst": "::/0"}]}}]}`))
	e, err := cni.ParseEntry(fmt.Appendf(nil, `{"containerId": "a", "networkName": "n", "ifName": "eth1", "config": %s,
		"cniArgs": [["IP", "10.0.0.2"], ["K", "v"]], "capabilityArgs": {"ips": ["10.0.0.2"]},
		"result": {"interfaces": [{"name": "eth1", "mac": %q, "sandbox": "/ns"}], "dns": {"domain": "d"},
			"ips": [{"address": "10.0.0.2/24", "gateway": "10.0.0.1"}, {"address": "fd00::2/64"}]}}`, config, lostMAC))
	if err != nil {
		t.Fatal(err)
	}
	args, list, err := withStaticAddresses(e)
	if err != nil {
		t.Fatal(err)
	}
	const want = `{"args":{"cni":{"labels":[],"mac":"` + lostMAC + `"},"own":1},"ipam":{"type":"static",` +
		`"addresses":[{"address":"10.0.0.2/24","gateway":"10.0.0.1"},{"address":"fd00::2/64"}],"routes":[{"dst":"::/0"}],"dns":{"domain":"d"}},"type":"bridge"}`
	if diff := cmp.Diff(want, string(list.Plugins[0].Bytes)); diff != "" || len(args.CNIArgs) != 1 || len(args.CapabilityArgs) != 0 {
		t.Error(diff, args.CNIArgs, args.CapabilityArgs)
	}
}
