package cni_test

import (
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"reaper/internal/cni/cnitest"
	"reaper/internal/inventory"
	"reaper/internal/inventory/sample"
)

func TestListTakesOnlyAllocationsAttachments(t *testing.T) {
	f := cnitest.New(t)
	f.Attach(string(sample.ID(1)), "172.26.64.2")
	f.Attach(strings.Repeat("ab", 32), "10.88.0.2")
	f.Attach("pod-"+string(sample.ID(3)), "10.88.0.3")
	f.Write("results/nomad-"+string(sample.ID(2))+"-eth0", "{")
	if err := os.Remove(f.Dir + "/bin/host-local"); err != nil {
		t.Fatal(err)
	}
	got := f.List()
	file := func(n int) string { return f.Dir + "/results/nomad-" + string(sample.ID(n)) + "-eth0" }
	want := []inventory.Network{{
		Alloc: sample.ID(1), File: file(1), Name: "nomad", Interface: "eth0", Addresses: []string{"172.26.64.2"}, Created: got[0].Created,
		Job: inventory.Job{ID: "shop"}, Ports: []int{80}, AnyAddress: true,
		HostPorts: []inventory.HostPort{{Port: 80}}, NamespacePath: "/ns", MissingPlugins: []string{"host-local"},
	}, {Alloc: sample.ID(2), File: file(2), Damage: "it is not a whole cache entry"}}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestOnlyTheBridgesEmptyEntryIsAHalfMadeNetwork(t *testing.T) {
	f := cnitest.New(t)
	f.Write("results/nomad-"+string(sample.ID(1))+"-eth0", "")
	f.Write("old/nomad/172.26.64.2", string(sample.ID(1))+"\r\neth0")
	f.Write("results/other-"+string(sample.ID(2))+"-eth0", "")
	got := f.List()
	if len(got) != 3 || got[0].Damage == "" || !got[1].FileIsLease() || !got[2].HalfMade || got[2].FileIsLease() || got[2].Damage != "" {
		t.Errorf("%+v", got)
	}
}

func TestOnlyOneAllocationsLeasesInOneDirectoryMakeANetwork(t *testing.T) {
	f := cnitest.New(t)
	f.LeaseDirs = append(f.LeaseDirs, f.Dir+"/new")
	for path, n := range map[string]int{"old/nomad/172.26.64.2": 1, "old/nomad/172.26.64.3": 2, "new/nomad/172.26.64.4": 1} {
		f.Write(path, string(sample.ID(n))+"\r\neth0")
	}
	if networks := f.List(); len(networks) != 3 {
		t.Errorf("%+v", networks)
	}
}
