package cni_test

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"reaper/internal/cni"
	"reaper/internal/cni/cnitest"
	"reaper/internal/inventory"
	"reaper/internal/inventory/sample"
)

func TestCheckRepair(t *testing.T) {
	const lease = "new/nomad/172.26.64.2"
	id := string(sample.ID(1))
	for name, test := range map[string]struct {
		arrange func(cnitest.Fixture)
		leased  inventory.Fact
		missing []string
	}{
		"leased":               {func(cnitest.Fixture) {}, inventory.Yes, nil},
		"no static plugin":     {func(f cnitest.Fixture) { f.Remove("bin/static", "bin/host-local") }, inventory.Yes, []string{"static"}},
		"no lease":             {func(f cnitest.Fixture) { f.Remove(lease) }, inventory.No, nil},
		"another allocation's": {func(f cnitest.Fixture) { f.Write(lease, string(sample.ID(2))+"\r\neth0") }, inventory.No, nil},
		"another interface's":  {func(f cnitest.Fixture) { f.Write(lease, id+"\r\neth1") }, inventory.No, nil},
		"an unreadable lease":  {func(f cnitest.Fixture) { f.Remove(lease); f.Write(lease+"/directory", "") }, inventory.Unknown, nil},
		"attached afresh":      {func(f cnitest.Fixture) { f.Attach(id, "172.26.64.3") }, inventory.Unknown, nil},
	} {
		f := cnitest.New(t)
		f.Attach(id, "172.26.64.2")
		n := f.List()[0]
		test.arrange(f)
		if f.CheckRepair(&n); n.Leased != test.leased || !slices.Equal(n.MissingForRepair, test.missing) {
			t.Errorf("%s: %+v", name, n)
		}
	}
}

func TestLeasedNeedsEveryAddressFromOneHostLocal(t *testing.T) {
	f := cnitest.New(t)
	f.Attach(string(sample.ID(1)), "172.26.64.2")
	for name, change := range map[string]func(*cni.Entry){
		"dhcp": func(e *cni.Entry) { e.Config = []byte(strings.Replace(string(e.Config), "host-local", "dhcp", 1)) },
		"two sources": func(e *cni.Entry) {
			e.Config = []byte(strings.Replace(string(e.Config), `"firewall"`, `"ptp", "ipam": {"type": "dhcp"}`, 1))
		},
		"no address": func(e *cni.Entry) { e.Result.IPs = nil },
		"one of two": func(e *cni.Entry) {
			_ = json.Unmarshal([]byte(`{"ips": [{"address": "172.26.64.2/20"}, {"address": "fd00::2/64"}]}`), &e.Result)
		},
	} {
		e, _ := cni.ReadEntry(f.List()[0].File)
		change(&e)
		if leased, err := e.Leased(); leased || err != nil {
			t.Errorf("%s: %v, %v", name, leased, err)
		}
	}
}

func TestANoteAppliesOnlyToItsOwnAttachment(t *testing.T) {
	id := string(sample.ID(1))
	f := cnitest.New(t)
	f.Attach(id, "172.26.64.2")
	note, _ := json.Marshal(cni.Note{Entry: []byte(f.Read("results/nomad-" + id + "-eth0"))})
	f.Write("notes/nomad-"+id+"-eth0", string(note))
	if !f.List()[0].RepairBegun {
		t.Error("the note was not found")
	}
	if f.Attach(id, "172.26.64.3"); f.List()[0].RepairBegun {
		t.Error("the note applies to a new attachment")
	}
}
