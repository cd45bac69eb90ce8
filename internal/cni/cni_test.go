package cni_test

import (
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"reaper/internal/cni"
	"reaper/internal/inventory"
	"reaper/internal/inventory/sample"
)

// fixture is a cache whose plugins only log their calls.
type fixture struct {
	*cni.Cache
	t   *testing.T
	dir string
}

func newFixture(t *testing.T) fixture {
	dir := t.TempDir()
	f := fixture{&cni.Cache{Dir: dir, PluginDirs: []string{dir + "/bin"}, LeaseDirs: []string{dir + "/old"}, ScratchDir: dir + "/scratch"}, t, dir}
	for _, plugin := range []string{"bridge", "host-local", "firewall", "portmap"} {
		f.write("bin/"+plugin, fmt.Sprintf(`#!/bin/sh
echo "$CNI_COMMAND %[1]s [$CNI_NETNS] $CNI_ARGS" $(grep -o 'HostPort\|172.26.64.2/20' | sort) >>%[2]s/calls
test ! -e %[2]s/fail-%[1]s`, plugin, dir))
	}
	return f
}

func (f fixture) write(name, text string) {
	f.t.Helper()
	path := filepath.Join(f.dir, name)
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o700)); err != nil {
		f.t.Fatal(err)
	}
}

// attach writes a lease, and an entry as Nomad 1.5 does, with the namespace only in the result.
func (f fixture) attach(id, address string) {
	f.write("new/nomad/"+address, id+"\r\neth0")
	config := fmt.Sprintf(`{"cniVersion": "0.4.0", "name": "nomad", "plugins": [
		{"type": "bridge", "ipam": {"type": "host-local", "dataDir": "%s/new"}}, {"type": "firewall"},
		{"type": "portmap", "capabilities": {"portMappings": true}}]}`, f.dir)
	f.write("results/nomad-"+id+"-eth0", fmt.Sprintf(`{"kind": "cniCacheV1", "containerId": %q, "config": %q, "ifName": "eth0", "networkName": "nomad",
		"cniArgs": [["NOMAD_JOB_ID", "shop"]], "capabilityArgs": {"portMappings": [{"HostPort": 80}]},
		"result": {"cniVersion": "0.4.0", "interfaces": [{"name": "nomad"}, {"name": "eth0", "sandbox": "/ns"}],
			"ips": [{"version": "4", "address": "%s/20"}]}}`, id, base64.StdEncoding.EncodeToString([]byte(config)), address))
}

func (f fixture) list() []inventory.Network {
	f.t.Helper()
	networks, err := f.List()
	if err != nil {
		f.t.Fatal(err)
	}
	return networks
}

func (f fixture) calls() string {
	calls, _ := os.ReadFile(f.dir + "/calls")
	return string(calls)
}

func nothing() error { return nil }

func TestListTakesOnlyAllocationsAttachments(t *testing.T) {
	f := newFixture(t)
	f.attach(string(sample.ID(1)), "172.26.64.2")
	f.attach(strings.Repeat("ab", 32), "10.88.0.2")
	f.attach("pod-"+string(sample.ID(3)), "10.88.0.3")
	f.write("results/nomad-"+string(sample.ID(2))+"-eth0", "")
	if err := os.Remove(f.dir + "/bin/host-local"); err != nil {
		t.Fatal(err)
	}
	got := f.list()
	file := func(n int) string { return f.dir + "/results/nomad-" + string(sample.ID(n)) + "-eth0" }
	want := []inventory.Network{{
		Alloc: sample.ID(1), File: file(1), Name: "nomad", Interface: "eth0", Addresses: []string{"172.26.64.2"}, Created: got[0].Created,
		Job: inventory.Job{ID: "shop"}, NamespacePath: "/ns", MissingPlugins: []string{"host-local"},
	}, {Alloc: sample.ID(2), File: file(2), Damage: "it is not a whole cache entry"}}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestReleaseUsesTheNamespaceOnlyIfItExists(t *testing.T) {
	for exists, path := range map[inventory.Fact]string{inventory.Yes: "/ns", inventory.No: ""} {
		f := newFixture(t)
		f.attach(string(sample.ID(1)), "172.26.64.2")
		n := f.list()[0]
		n.Namespace.Exists = exists
		for range 2 { // The second time, it is already gone.
			if err := f.Release(t.Context(), n, nothing); err != nil {
				t.Fatal(err)
			}
		}
		rest := " [" + path + "] NOMAD_JOB_ID=shop 172.26.64.2/20"
		if diff := cmp.Diff("DEL portmap"+rest+" HostPort\nDEL firewall"+rest+"\nDEL bridge"+rest+"\n", f.calls()); diff != "" || len(f.list()) > 0 {
			t.Error(diff, f.list())
		}
	}
}

func TestTheFirewallRunsOnlyWhileTheAddressIsItsOwn(t *testing.T) {
	dead, live := string(sample.ID(1)), string(sample.ID(2))
	for name, test := range map[string]struct {
		arrange  func(fixture)
		firewall bool
	}{
		"its own lease":        {func(fixture) {}, true},
		"another address":      {func(f fixture) { f.attach(live, "172.26.64.3") }, true},
		"another attachment":   {func(f fixture) { f.attach(live, "172.26.64.2"); f.attach(dead, "172.26.64.2") }, false},
		"Podman's attachment":  {func(f fixture) { f.attach(strings.Repeat("ab", 32), "172.26.64.2"); f.attach(dead, "172.26.64.2") }, false},
		"another lease":        {func(f fixture) { f.write("new/nomad/172.26.64.2", live+"\r\neth0") }, false},
		"in another directory": {func(f fixture) { f.write("old/nomad/172.26.64.2", live) }, false},
		"free for the taking":  {func(f fixture) { _ = os.RemoveAll(f.dir + "/new") }, false},
	} {
		f := newFixture(t)
		f.attach(dead, "172.26.64.2")
		test.arrange(f)
		if err := f.Release(t.Context(), f.list()[0], nothing); err != nil {
			t.Fatal(err)
		}
		if calls := f.calls(); strings.Contains(calls, "firewall") != test.firewall || !strings.Contains(calls, "bridge") {
			t.Errorf("%s:\n%s", name, calls)
		}
	}
}

func TestTheEntryOutlastsEveryFailure(t *testing.T) {
	for name, test := range map[string]struct {
		arrange    func(fixture)
		afterwards error
	}{
		"a plugin fails":         {func(f fixture) { f.write("fail-firewall", "") }, nil},
		"the namespace stays":    {func(fixture) {}, errors.New("busy")},
		"it was attached afresh": {func(f fixture) { f.attach(string(sample.ID(1)), "172.26.64.9") }, nil},
	} {
		f := newFixture(t)
		f.attach(string(sample.ID(1)), "172.26.64.2")
		n := f.list()[0]
		test.arrange(f)
		if err := f.Release(t.Context(), n, func() error { return test.afterwards }); err == nil || len(f.list()) != 1 {
			t.Errorf("%s: %v, leaving %v", name, err, f.list())
		}
	}
}

func TestALeaseWithoutAnEntryIsAHalfMadeNetwork(t *testing.T) {
	f := newFixture(t)
	f.attach(string(sample.ID(1)), "172.26.64.9")
	for path, lease := range map[string]string{
		"nomad/172.26.64.2": string(sample.ID(2)) + "\r\neth0", "nomad/fd00::2": string(sample.ID(2)) + "\r\neth0",
		"nomad/172.26.64.8": string(sample.ID(1)) + "\r\neth0", "nomad/172.26.64.3": strings.Repeat("ab", 32) + "\r\neth0",
		"nomad/last_reserved_ip.0": "172.26.64.9", "other/10.0.0.2": string(sample.ID(3)) + "\r\neth0",
	} {
		f.write("old/"+path, lease)
	}
	networks := f.list()
	if len(networks) != 2 || !networks[1].HalfMade || networks[1].Alloc != sample.ID(2) || len(networks[1].Addresses) != 2 {
		t.Fatalf("%+v", networks)
	}
	// These plugins release nothing, so the lease stands for one that has been given out again.
	if err := f.Release(t.Context(), networks[1], nothing); err != nil || len(f.list()) != 2 {
		t.Error(err, f.list())
	}
	if _, err := os.Stat(networks[1].File); err != nil {
		t.Errorf("reaper itself deleted a lease: %v", err)
	}
	const want = "DEL portmap []\nDEL bridge []\n"
	f.write("old/nomad/172.26.64.2", string(sample.ID(4))+"\r\neth0")
	if err := f.Release(t.Context(), networks[1], nothing); err != nil || strings.ReplaceAll(f.calls(), "] \n", "]\n") != want {
		t.Error(err, f.calls())
	}
}

func TestOnlyOneAllocationsLeasesInOneDirectoryMakeANetwork(t *testing.T) {
	f := newFixture(t)
	f.LeaseDirs = append(f.LeaseDirs, f.dir+"/new")
	for path, n := range map[string]int{"old/nomad/172.26.64.2": 1, "old/nomad/172.26.64.3": 2, "new/nomad/172.26.64.4": 1} {
		f.write(path, string(sample.ID(n))+"\r\neth0")
	}
	if networks := f.list(); len(networks) != 3 {
		t.Errorf("%+v", networks)
	}
}

func TestAnAttachmentToAnotherNamespaceIsNotReleased(t *testing.T) {
	f := newFixture(t)
	f.attach(string(sample.ID(1)), "172.26.64.2")
	judged := f.list()[0]
	judged.NamespacePath = "/earlier"
	if err := f.Release(t.Context(), judged, nothing); err == nil || f.calls() != "" {
		t.Error(err, f.calls())
	}
}
