package cni_test

import (
	"testing"

	"reaper/internal/cni"
	"reaper/internal/cni/cnitest"
	"reaper/internal/inventory/sample"
)

func TestAnAddressIsItsOwnOnlyWhileNoOtherEntryHasIt(t *testing.T) {
	dead, other := string(sample.ID(1)), string(sample.ID(2))
	f := cnitest.New(t)
	f.Parsed = new(cni.Parsed)
	f.Attach(dead, "172.26.64.2")
	file := f.List()[0].File
	e, _ := cni.ReadEntry(file)
	list, _ := e.Plugins()
	for _, step := range []struct {
		name   string
		change func()
		owns   bool
	}{
		{"a draft", func() { f.Write("results/.draft", string(e.Text)) }, true},
		{"another address", func() { f.Attach(other, "172.26.64.33") }, true},
		{"a changed entry", func() { f.Attach(other, "172.26.64.2") }, false},
		{"a deleted entry", func() { f.Remove("results/nomad-" + other + "-eth0") }, true},
		{"a new entry", func() { f.Attach(other, "172.26.64.2") }, false},
	} {
		step.change()
		f.Write("new/nomad/172.26.64.2", dead)
		if got := f.OwnsAddresses(e, file, list); got != step.owns {
			t.Errorf("after %s: %v", step.name, got)
		}
	}
}
