package observe

import (
	"context"
	"time"

	"reaper/internal/inventory"
)

func (ob *observation) cacheSource() inventory.Source {
	return inventory.Source{Name: inventory.SourceCNI, Address: ob.Networks.Address()}
}

func (ob *observation) listNetworks(ctx context.Context) {
	s, start := ob.snapshot, time.Now()
	networks, err := ob.Networks.List()
	ob.record(ob.cacheSource(), start, err)

	// The firewall is read after the cache. Nomad writes an entry after its rules and deletes it after
	// them, so an entry that was listed has had all its rules, and rules with no entry are not in mid-release.
	start = time.Now()
	firewall, err := ob.Networks.Firewall(ctx, networks, ob.Inputs.Notes.Firewall.Calm[s.Uptime.Boot])
	ob.record(inventory.Source{Name: inventory.SourceFirewall}, start, err)
	for id, sets := range firewall.Rules {
		ob.trace(id, func(t *inventory.Traces) { t.Rules = sets })
	}

	start = time.Now()
	for i := range networks {
		n := &networks[i]
		n.HasRules, n.RulesUnread = len(firewall.Rules[n.Alloc]) > 0, err != nil
		n.Namespace = ob.namespaceOf(*n)
		if n.Namespace.Exists == inventory.No || n.RepairBegun || len(n.Path.Gaps) > 0 {
			ob.Networks.CheckRepair(n)
		}
	}
	ob.record(ob.cacheSource(), start, nil)
	s.Networks, s.Firewall = networks, inventory.Firewall{AdminRules: firewall.AdminRules, Unleased: firewall.Unleased, Calm: firewall.Calm}
}

// namespaceOf takes a veth's carrier for the sign that its namespace is wired, since entering one
// costs far more. A look before an action enters it all the same.
func (ob *observation) namespaceOf(n inventory.Network) inventory.Namespace {
	namespace := ob.Host.Namespace(n.NamespacePath)
	switch {
	case namespace.Exists != inventory.Yes:
	case n.Path.Carrier && !ob.Fresh:
		namespace.Wired = inventory.Yes
	default:
		namespace.Wired = ob.Host.Wired(n.NamespacePath)
	}
	return namespace
}
