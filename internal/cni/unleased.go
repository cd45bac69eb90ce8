package cni

import (
	"cmp"
	"context"
	"net/netip"
	"path/filepath"
	"slices"
	"sync"

	"github.com/containernetworking/cni/libcni"

	"reaper/internal/inventory"
)

// pool is a subnet from which host-local gives this agent's allocations their addresses.
type pool struct {
	network string
	subnet  netip.Prefix
	dataDir string
	// mapsPorts reports that the network has the portmap plugin.
	mapsPorts bool
}

// unleased finds the accept rules for addresses of the agent's networks that have neither a lease nor a
// cache entry. A set-up takes its lease before it adds its rules, and a teardown deletes them before it
// frees the lease. listed was read before the firewall, and so still has an attachment that has been torn down since.
//
// It also finds the stray flows that no cache entry maps. Their address may be anyone's by now.
func (c *Cache) unleased(fw *firewall, stray []Flow, files []cachedFile, listed []inventory.Network) []inventory.Unleased {
	taken := map[string]bool{}
	for _, n := range listed {
		for _, address := range n.Addresses {
			taken[address] = true
		}
	}
	for _, f := range files {
		if f.err != nil && !f.isUnwritten() && entryName.MatchString(filepath.Base(f.path)) { // It may have any address.
			return nil
		}
		for _, address := range f.entry.Addresses() {
			taken[address] = true
		}
	}
	found := map[netip.Addr]inventory.Unleased{}
	for _, t := range fw.tables {
		for _, r := range t.chains[AcceptChain] {
			if address, ok := acceptedAddress(r); ok && !t.aside && !taken[address.String()] && len(c.Missing("firewall")) == 0 {
				found[address] = inventory.Unleased{Count: found[address].Count + 1}
			}
		}
	}
	for _, f := range stray {
		if !slices.ContainsFunc(files, func(file cachedFile) bool { return f.mappedBy(file.entry) }) {
			found[f.To] = inventory.Unleased{Count: found[f.To].Count, Ports: union(found[f.To].Ports, []int{f.Port})}
		}
	}
	if len(found) == 0 {
		return nil
	}
	var all []inventory.Unleased
	pools, allRules := c.pools(), sync.OnceValues(func() ([]*rule, error) { return c.allRules(fw) })
	for address, u := range found {
		i := poolOf(pools, address)
		// Only host-local's lock can keep an address from being given out, and there is none until that has run.
		if i < 0 || len(c.LeaseLocks(pools[i].network)) == 0 {
			continue
		}
		if holders, err := leaseHolders(c.dataDirs(pools[i]), address.String()); err != nil || len(holders) > 0 {
			u.Count = 0
			// The operator may forward a port to the holder.
			u.Ports = slices.DeleteFunc(u.Ports, func(port int) bool {
				rules, err := allRules()
				return err != nil || slices.ContainsFunc(rules, func(r *rule) bool { return r.mayMake(Flow{port, address}) })
			})
		}
		if u.Count > 0 || len(u.Ports) > 0 {
			u.Network, u.Address = pools[i].network, address.String()
			all = append(all, u)
		}
	}
	slices.SortFunc(all, func(a, b inventory.Unleased) int { return cmp.Compare(a.Address, b.Address) })
	return all
}

func poolOf(pools []pool, address netip.Addr) int {
	return slices.IndexFunc(pools, func(p pool) bool { return p.subnet.Contains(address) })
}

// acceptedAddress returns the address of a rule that has the very form of the firewall plugin's.
func acceptedAddress(r *rule) (netip.Addr, bool) {
	if r.source.IsSingleIP() {
		return r.source.Addr(), r.text == "-A "+AcceptChain+" -s "+r.source.String()+" -j ACCEPT"
	}
	return r.destination.Addr(), r.destination.IsSingleIP() &&
		r.text == "-A "+AcceptChain+" -d "+r.destination.String()+" -m conntrack --ctstate RELATED,ESTABLISHED -j ACCEPT"
}

// pools lists those of cni_config_dir, and then those of the agent's own network, which an operator may have copied.
func (c *Cache) pools() []pool {
	var pools []pool
	for _, text := range c.definitions() {
		list, err := libcni.NetworkConfFromBytes(text)
		if err != nil {
			continue
		}
		for _, plugin := range list.Plugins {
			options := optionsOf(plugin)
			for _, subnet := range options.subnets() {
				if plugin.Network.IPAM.Type == "host-local" {
					pools = append(pools, pool{list.Name, subnet, cmp.Or(options.IPAM.DataDir, defaultLeaseDir), SetupOf(list).Portmap != nil})
				}
			}
		}
	}
	for _, subnet := range c.BridgeSubnets {
		pools = append(pools, pool{network: BridgeNetwork, subnet: subnet, mapsPorts: true})
	}
	return pools
}

func (c *Cache) dataDirs(p pool) []string {
	if p.dataDir == "" {
		return c.LeaseDirs
	}
	return append([]string{p.dataDir}, c.LeaseDirs...)
}

// LeaseLocks lists the files that host-local may lock while it gives out one of the network's addresses.
func (c *Cache) LeaseLocks(network string) []string {
	dirs := slices.Clone(c.LeaseDirs)
	for _, p := range c.pools() {
		if p.network == network {
			dirs = append(dirs, p.dataDir)
		}
	}
	var locks []string
	for _, dir := range dirs {
		if path, err := filepath.EvalSymlinks(filepath.Join(dir, network, "lock")); err == nil {
			locks = append(locks, path)
		}
	}
	return union(nil, locks)
}

// Unleased reads afresh which of the addresses have accept rules and no holder, or stray flows.
func (c *Cache) Unleased(ctx context.Context, addresses ...string) ([]inventory.Unleased, error) {
	found, err := c.Firewall(ctx, nil, 0)
	return slices.DeleteFunc(found.Unleased, func(set inventory.Unleased) bool { return !slices.Contains(addresses, set.Address) }), err
}
