package observe_test

import (
	"testing"
	"time"

	"reaper/internal/inventory"
	"reaper/internal/inventory/sample"
	"reaper/internal/observe"
)

func TestANamespaceIsEnteredUnlessItsVethHasACarrier(t *testing.T) {
	w, o := newWorld(), &observe.Observer{Backoff: time.Minute}
	w.attachments = []inventory.Network{sample.Network(sample.ID(1))}
	w.attachments[0].Path.Carrier, w.faults["wired"] = true, errDown
	wired := func(fresh bool) inventory.Fact {
		return look(t, o, w, observe.Request{Inputs: inputs(), Fresh: fresh}).Networks[0].Namespace.Wired
	}
	expect(t, "with a carrier", wired(false), inventory.Yes)
	expect(t, "a fresh look reads the wiring again", wired(true), inventory.No)
	w.attachments[0].Path.Carrier = false
	expect(t, "with none", wired(false), inventory.No)
}

func TestLeasesAreReadOnlyForANetworkThatLacksSomething(t *testing.T) {
	w := newWorld()
	w.attachments = []inventory.Network{sample.Network(sample.ID(1))}
	expect(t, "whole", once(t, w).Networks[0].Leased, inventory.Unknown)
	w.attachments[0].Path.Gaps = []inventory.Gap{{Part: inventory.PartPorts}}
	expect(t, "broken", once(t, w).Networks[0].Leased, inventory.Yes)
}

func TestUnleasedRulesAreReleasedWithNoSuspect(t *testing.T) {
	w := newWorld()
	w.containers, w.unleased = nil, []inventory.Unleased{{Network: "nomad", Address: "172.26.64.9", Count: 2}}
	s := look(t, &observe.Observer{Backoff: time.Minute}, w, observe.Request{Inputs: inputs()})
	expect(t, "outcome", outcome(s, inputs()), "[] 1")
}
