package observe_test

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"reaper/internal/inventory"
	"reaper/internal/inventory/sample"
	"reaper/internal/observe"
)

func TestAVolumeThatBindsADirectoryKeepsIt(t *testing.T) {
	w, in := withDirectory(), removingDirectories()
	w.volumes = []inventory.Volume{{Name: "data"}}
	expect(t, "outcome", outcome(look(t, new(observe.Observer), w, observe.Request{Inputs: in}), in), "[] 0")
}

func TestADirectoryWithNoNoteGetsOneLookUp(t *testing.T) {
	w, in := withDirectory(), inputs()
	in.KeepsNotes = true
	look(t, new(observe.Observer), w, observe.Request{Inputs: in})
	expect(t, "with no note", w.drain("lookup"), "lookup")
	in.Notes.Allocations = map[inventory.AllocID]inventory.Note{sample.ID(1): {Asked: true}}
	look(t, new(observe.Observer), w, observe.Request{Inputs: in})
	expect(t, "with one", w.drain("lookup"), "")
}

func TestAMissingAllocDirIsNotAnEmptyOne(t *testing.T) {
	w := newWorld()
	expect(t, "missing", once(t, w).AllocDirRead, false)
	w.directories = map[inventory.AllocID]string{}
	expect(t, "empty", once(t, w).AllocDirRead, true)
}

func TestAnotherNodeIsAskedAboutUntilItIsDown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, o := newWorld(), &observe.Observer{Backoff: time.Minute}
		w.elsewhere, w.otherNodeReady = sample.Allocation(sample.ID(1), "stop", "running", "running"), true
		w.elsewhere.NodeID = "other"
		next := func() string {
			time.Sleep(o.Backoff)
			return outcome(look(t, o, w, observe.Request{Inputs: inputs()}), inputs())
		}
		for range 5 {
			expect(t, "ready", next(), "[] 0")
		}
		w.otherNodeReady, w.faults["other node"] = false, errDown
		expect(t, "no answer", next(), "[nomad] 0")
		w.setFault("other node", nil)
		expect(t, "down", next(), "[] 1")

		in := inputs()
		w.otherNodeReady, in.Notes.NodeIDs = true, map[string][]string{sample.AllocDir: {"other"}}
		w.drain()
		expect(t, "once this agent's", outcome(look(t, new(observe.Observer), w, observe.Request{Inputs: in}), in), "[] 1")
		expect(t, "calls", w.drain("other node"), "")
	})
}

func TestAPauseThatWasSeenHoldsUntilItIsSeenToEnd(t *testing.T) {
	for name, test := range map[string]struct {
		arrange func(*world, *observe.Sources)
		want    inventory.Fact
	}{
		"ended":                    {func(w *world, _ *observe.Sources) { w.variable = inventory.No }, inventory.No},
		"out of the token's reach": {func(*world, *observe.Sources) {}, inventory.Yes},
		"no answer":                {func(w *world, _ *observe.Sources) { w.faults["variable"] = errDown }, inventory.Yes},
		"no servers to ask":        {func(_ *world, s *observe.Sources) { s.Servers = nil }, inventory.Yes},
	} {
		w, in := newWorld(), inputs()
		sources := w.sources()
		test.arrange(w, &sources)
		in.FleetPauseFile = "/noted"
		s := new(observe.Observer).Observe(t.Context(), sources, observe.Request{Inputs: in})
		expect(t, name, s.Paused, test.want)
		expect(t, name+" says how to lift it", strings.HasSuffix(s.PausedBy, "delete /noted"), test.want == inventory.Yes)
	}
}
