package policy

import (
	"maps"
	"slices"

	"reaper/internal/inventory"
)

// firewallNotes brings the notes up to date with what the snapshot shows of the firewall.
func firewallNotes(old inventory.FirewallNotes, s *inventory.Snapshot) inventory.FirewallNotes {
	notes := inventory.FirewallNotes{AdminRules: maps.Clone(old.AdminRules), NativeMasquerade: maps.Clone(old.NativeMasquerade)}
	if s.Firewall.Calm != 0 && s.Uptime.Boot != "" {
		notes.Calm = map[string]uint32{s.Uptime.Boot: s.Firewall.Calm}
	}
	for chain, rules := range s.Firewall.AdminRules {
		// Rules that went while the plugins' own stayed were taken away on purpose.
		wiped := func(n inventory.Network) bool { return lostWithChain(n, chain) }
		switch {
		case len(rules) < len(old.AdminRules[chain]) && slices.ContainsFunc(s.Networks, wiped):
		case len(rules) > 0:
			notes.AdminRules = with(notes.AdminRules, chain, rules)
		default:
			delete(notes.AdminRules, chain)
		}
	}
	for _, n := range s.Networks {
		if native := n.Path.NativeMasquerade; native != inventory.Unknown {
			notes.NativeMasquerade = with(notes.NativeMasquerade, n.Name, native)
		}
	}
	return notes
}

// lostWithChain reports whether the network's packets pass the admin chain, and it may have lost rules in the same table.
func lostWithChain(n inventory.Network, chain string) bool {
	return slices.Contains(n.Path.AdminChains, chain) && n.Path.Lacks(inventory.PartForward, inventory.PartAdmin, inventory.PartVisible)
}

func with[V any](m map[string]V, key string, value V) map[string]V {
	if m == nil {
		m = map[string]V{}
	}
	m[key] = value
	return m
}
