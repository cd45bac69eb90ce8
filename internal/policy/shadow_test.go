package policy_test

import (
	"testing"

	"reaper/internal/inventory"
	"reaper/internal/inventory/sample"
	"reaper/internal/policy"
)

func TestALoneNetworkOnALivePort(t *testing.T) {
	const stays = "pause:maybe-foreign network:maybe-foreign"
	lone := func(port int, anyAddress bool) step {
		return func(s *scene) {
			without("web")(s)
			s.Networks[0].Ports, s.Networks[0].AnyAddress = []int{port}, anyAddress
			live := sample.Allocation(sample.ID(2), "run", "pending", "pending")
			live.Ports = []int{80}
			s.Listed[live.ID] = live
		}
	}
	repairing := inputs(func(in *policy.Inputs) { in.RepairNetworks = true })
	cases{
		"with --repair-networks": {steps(lone(80, true), repairing), "pause:+forgotten network:+forgotten"},
		"without it":             {steps(lone(80, true)), stays},
		"on another port":        {steps(lone(81, true), repairing), stays},
		"bound to one address":   {steps(lone(80, false), repairing), stays},
		"in use":                 {steps(lone(80, true), repairing, process(inventory.Process{MountNS: 9, InNamespace: true})), "pause:in-use network:in-use"},
	}.check(t, (*scene).fates)
}

func TestAHalfMadeNetworkOnALivePort(t *testing.T) {
	const stays = "pause:maybe-foreign network:maybe-foreign"
	halfMade := func(rules inventory.RuleSet) step {
		return func(s *scene) {
			without("web")(s)
			s.Networks[0].HalfMade, s.Networks[0].Name = true, "nomad"
			traces := s.Traces[s.id]
			traces.Rules = []inventory.RuleSet{rules}
			s.Traces[s.id] = traces
			live := sample.Allocation(sample.ID(2), "run", "pending", "pending")
			live.Ports = []int{80}
			s.Listed[live.ID] = live
		}
	}
	repairing := inputs(func(in *policy.Inputs) { in.RepairNetworks = true })
	shadowing := inventory.RuleSet{Network: "nomad", Ports: []int{80}, AnyAddress: true}
	cases{
		"with --repair-networks": {steps(halfMade(shadowing), repairing), "pause:+forgotten network:+forgotten"},
		"without it":             {steps(halfMade(shadowing)), stays},
		"on another port":        {steps(halfMade(inventory.RuleSet{Network: "nomad", Ports: []int{81}, AnyAddress: true}), repairing), stays},
		"bound to one address":   {steps(halfMade(inventory.RuleSet{Network: "nomad", Ports: []int{80}}), repairing), stays},
		"another network's port": {steps(halfMade(inventory.RuleSet{Network: "theirs", Ports: []int{80}, AnyAddress: true}), repairing), stays + " rules:unverified"},
	}.check(t, (*scene).fates)
}
