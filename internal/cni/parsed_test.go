package cni_test

import (
	"os"
	"strings"
	"testing"
	"time"

	"reaper/internal/cni"
	"reaper/internal/cni/cnitest"
	"reaper/internal/inventory/sample"
)

func TestAnEntryIsParsedAgainIfItMayHaveChanged(t *testing.T) {
	const before, after, longer = "172.26.64.2", "172.26.64.3", "172.26.64.33"
	now := time.Now()
	old := now.Add(-time.Hour)
	for name, c := range map[string]struct {
		dated, redated time.Time
		written, want  string
		replaced       bool
	}{
		"no sign of a change": {old, old, after, before, false},
		"another date":        {old, old.Add(time.Second), after, after, false},
		"another size":        {old, old, longer, longer, false},
		"another file":        {old, old, after, after, true},
		"read while new":      {now.Add(time.Hour), now.Add(time.Hour), after, after, false},
	} {
		t.Run(name, func(t *testing.T) {
			must := func(err error) {
				t.Helper()
				if err != nil {
					t.Fatal(err)
				}
			}
			f := cnitest.New(t)
			f.Parsed = new(cni.Parsed)
			f.Attach(string(sample.ID(1)), before)
			file := f.Dir + "/results/nomad-" + string(sample.ID(1)) + "-eth0"
			must(os.Chtimes(file, c.dated, c.dated))
			f.List()

			text, err := os.ReadFile(file)
			must(err)
			if c.replaced {
				must(os.Rename(file, f.Dir+"/aside"))
			}
			must(os.WriteFile(file, []byte(strings.ReplaceAll(string(text), before, c.written)), 0o600))
			must(os.Chtimes(file, c.redated, c.redated))
			if got := f.List()[0].Addresses[0]; got != c.want {
				t.Errorf("got %s, want %s", got, c.want)
			}
		})
	}
}

func TestADamagedEntryIsDamagedInEveryListing(t *testing.T) {
	f := cnitest.New(t)
	f.Parsed = new(cni.Parsed)
	name := "results/nomad-" + string(sample.ID(1)) + "-eth0"
	f.Write(name, "{")
	old := time.Now().Add(-time.Hour)
	if err := os.Chtimes(f.Dir+"/"+name, old, old); err != nil {
		t.Fatal(err)
	}
	for listing := range 2 {
		if got := f.List(); len(got) != 1 || got[0].Damage == "" {
			t.Errorf("listing %d: %+v", listing, got)
		}
	}
}
