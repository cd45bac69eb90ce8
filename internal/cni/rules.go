package cni

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/containernetworking/cni/libcni"
	"golang.org/x/sync/errgroup"

	"reaper/internal/inventory"
	"reaper/internal/limit"
)

const rulesTimeout = 5 * time.Second

// rule is one NAT rule that names an allocation, as a set of one.
type rule struct {
	alloc inventory.AllocID
	inventory.RuleSet
}

// Rules reads the NAT rules that CNI plugins have commented with an allocation's ID, in iptables
// and in the plugins' own nftables tables. It fails if any table that exists cannot be read.
func (c *Cache) Rules(ctx context.Context) (map[inventory.AllocID][]inventory.RuleSet, error) {
	rules, err := c.readRules(ctx)
	if err != nil {
		return nil, err
	}
	sets := gather(rules)
	c.describe(sets)
	return sets, nil
}

func (c *Cache) kernel() Kernel {
	if c.Kernel == nil {
		return netfilter{}
	}
	return c.Kernel
}

func (c *Cache) readRules(ctx context.Context) ([]rule, error) {
	ctx, cancel := context.WithTimeout(ctx, rulesTimeout)
	defer cancel()
	tables, err := c.kernel().Tables()
	if err != nil {
		return nil, fmt.Errorf("list the firewall's tables: %w", err)
	}
	var readers []func() ([]rule, error)
	for _, family := range iptablesFamilies {
		if slices.ContainsFunc(tables, family.hasNAT) {
			readers = append(readers, func() ([]rule, error) { return family.read(ctx) })
		}
	}
	for _, table := range tables {
		if len(nativeChains[table.Name]) > 0 {
			readers = append(readers, func() ([]rule, error) { return readNative(c.kernel(), table) })
		}
	}
	var all errgroup.Group
	found := make([][]rule, len(readers))
	for i, read := range readers {
		all.Go(func() (err error) {
			found[i], err = read()
			return err
		})
	}
	if err := all.Wait(); err != nil {
		return nil, err
	}
	return slices.Concat(found...), nil
}

// gather joins each allocation's rules by network and table.
func gather(rules []rule) map[inventory.AllocID][]inventory.RuleSet {
	sets := map[inventory.AllocID][]inventory.RuleSet{}
	for _, r := range rules {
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
	files, _ := libcni.ConfFiles(c.ConfigDir, []string{".conflist", ".conf", ".json"})
	for _, file := range files {
		var config struct{ Name string }
		if text, err := limit.ReadText(file, limit.SmallFile); err == nil && json.Unmarshal(text, &config) == nil && config.Name != "" {
			names[config.Name] = true
		}
	}
	return names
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
	rules, err := c.readRules(ctx)
	left := 0
	for _, r := range rules {
		if r.alloc == id && samePlace(r.RuleSet, set) {
			left++
		}
	}
	return left, err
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
