package cni

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/containernetworking/cni/libcni"

	"reaper/internal/inventory"
	"reaper/internal/limit"
)

var (
	iptablesComment = regexp.MustCompile(`^(?:dnat |snat )?name: "([^"]*)" id: "([^"]*)"$`)
	// nativeComment matches both plugins' comments. That of portmap is the bare ID.
	nativeComment = regexp.MustCompile(`^(?:[0-9a-f-]+, net: (.*), if: (.*), id: )?(` + uuid + `)$`)
)

// readComment reads whose an iptables rule is, if it has a plugin's comment.
func readComment(comment string) (network, container string) {
	if match := iptablesComment.FindStringSubmatch(comment); match != nil {
		return match[1], match[2]
	}
	return "", ""
}

// namedRule is one NAT rule that names an allocation, as a set of one.
type namedRule struct {
	alloc inventory.AllocID
	inventory.RuleSet
}

// namedRules lists the rules that the host's plugins can delete: those in their own nftables
// tables, and those that the host's iptables shows.
func namedRules(tables []*table) []namedRule {
	var named []namedRule
	for _, t := range tables {
		for _, r := range t.rules {
			if n, ok := t.name(r); ok && !t.aside {
				named = append(named, n)
			}
		}
	}
	return named
}

func (t *table) name(r *rule) (namedRule, bool) {
	set := inventory.RuleSet{Ports: r.ports}
	if r.source.IsSingleIP() && !r.source.Addr().IsLoopback() {
		set.Addresses = []string{r.source.Addr().String()}
	}
	var container string
	switch {
	case r.comment == "":
	case t.Name == natTable:
		set.Network, container = readComment(r.comment)
		set.Chains = []string{r.chain}
		if strings.HasPrefix(r.target, "CNI-") {
			set.Chains[0] = r.target
		}
		set.AnyAddress = t.forwardsFromAnyAddress(r.target)
	case t.native():
		if match := nativeComment.FindStringSubmatch(r.comment); match != nil {
			set.Network, set.Interface, container, set.NativeTable = match[1], match[2], match[3], t.Name
		}
		set.AnyAddress = r.target == "DNAT" && !r.destination.IsValid()
	}
	id, ok := inventory.ParseAllocID(container)
	return namedRule{id, set}, ok
}

// forwardsFromAnyAddress reports whether the chain is portmap's, and none of its ports is bound to one address.
func (t *table) forwardsFromAnyAddress(chain string) bool {
	bound := func(r *rule) bool { return r.target == "DNAT" && strings.Contains(r.text, " -d ") }
	return strings.HasPrefix(chain, "CNI-DN-") && t.leadsTo(chain, "DNAT") && !t.has(chain, bound)
}

// ruleSets joins each allocation's rules by network and table.
func (fw *firewall) ruleSets() map[inventory.AllocID][]inventory.RuleSet {
	sets := map[inventory.AllocID][]inventory.RuleSet{}
	for _, r := range fw.namedRules {
		i := slices.IndexFunc(sets[r.alloc], func(set inventory.RuleSet) bool { return samePlace(set, r.RuleSet) })
		if i < 0 {
			i = len(sets[r.alloc])
			sets[r.alloc] = append(sets[r.alloc], inventory.RuleSet{Network: r.Network, NativeTable: r.NativeTable, Interface: r.Interface})
		}
		set := &sets[r.alloc][i]
		set.Count++
		if len(r.Ports) > 0 {
			set.AnyAddress = r.AnyAddress && (set.AnyAddress || len(set.Ports) == 0)
		}
		set.Addresses, set.Ports, set.Chains = union(set.Addresses, r.Addresses), union(set.Ports, r.Ports), union(set.Chains, r.Chains)
	}
	return sets
}

func samePlace(a, b inventory.RuleSet) bool {
	return a.Network == b.Network && a.NativeTable == b.NativeTable && a.Interface == b.Interface
}

func union[T cmp.Ordered](a, b []T) []T {
	a = append(a, b...)
	slices.Sort(a)
	return slices.Compact(a)
}

// describe fills in what the agent's configuration says about the sets.
func (c *Cache) describe(sets map[inventory.AllocID][]inventory.RuleSet) {
	if len(sets) == 0 {
		return
	}
	var defined map[string]bool
	missing := c.Missing("portmap", "bridge", "host-local")
	for ofAlloc := range maps.Values(sets) {
		for i := range ofAlloc {
			set := &ofAlloc[i]
			if set.Network != BridgeNetwork && defined == nil {
				defined = c.definedNetworks()
			}
			set.AgentsNetwork = set.Network == BridgeNetwork || defined[set.Network]
			for _, plugin := range missing {
				if plugin == "portmap" && Forwards(*set) || plugin != "portmap" && set.NativeTable != PortTable {
					set.MissingPlugins = append(set.MissingPlugins, plugin)
				}
			}
		}
	}
}

// Forwards reports whether some of the rules are the portmap plugin's.
func Forwards(set inventory.RuleSet) bool { return len(set.Ports) > 0 || set.NativeTable == PortTable }

// definedNetworks names the networks in ConfigDir. One that cannot be read is not the agent's.
func (c *Cache) definedNetworks() map[string]bool {
	names := map[string]bool{}
	for _, text := range c.definitions() {
		var config struct{ Name string }
		if json.Unmarshal(text, &config) == nil && config.Name != "" {
			names[config.Name] = true
		}
	}
	return names
}

// definitions reads those of the files in ConfigDir that can be read.
func (c *Cache) definitions() [][]byte {
	var texts [][]byte
	files, _ := libcni.ConfFiles(c.ConfigDir, []string{".conflist", ".conf", ".json"})
	for _, file := range files {
		if text, err := limit.ReadText(file, limit.SmallFile); err == nil {
			texts = append(texts, text)
		}
	}
	return texts
}

// RulesLeft counts the rules of a set that are still there.
//
// A chain can be deleted only when it is empty and nothing jumps to it, so a set whose chains are
// gone is gone. nftables answers that by name. Otherwise the whole table is read, as the plugins
// themselves do for each rule that they delete there.
func (c *Cache) RulesLeft(ctx context.Context, id inventory.AllocID, set inventory.RuleSet) (int, error) {
	if c.chainsGone(set.Chains) {
		return 0, nil
	}
	fw, err := c.readFirewall(ctx)
	if err != nil {
		return 0, err
	}
	left := 0
	for _, r := range fw.namedRules {
		if r.alloc == id && samePlace(r.RuleSet, set) {
			left++
		}
	}
	return left, nil
}

func (c *Cache) chainsGone(chains []string) bool {
	tables, err := c.kernel().Tables()
	if err != nil || len(chains) == 0 {
		return false
	}
	for _, table := range tables {
		if table.Name != natTable {
			continue
		}
		if table.Legacy || slices.ContainsFunc(chains, func(chain string) bool { return !c.kernel().Lacks(table, chain) }) {
			return false
		}
	}
	return true
}
