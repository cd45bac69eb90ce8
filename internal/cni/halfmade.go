package cni

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"

	"reaper/internal/inventory"
)

// BridgeNetwork is the name of the network that Nomad itself defines.
const BridgeNetwork = "nomad"

// halfMade finds the bridge networks that have a lease but no cache entry. libcni writes the entry
// only after the last plugin, so an agent that dies during the set-up leaves the lease and the
// port rules with nothing else to show for them. An entry from before a reboot may have the same address.
func (c *Cache) halfMade(cached []inventory.Network) []inventory.Network {
	accounted := map[string]bool{}
	for _, n := range cached {
		accounted[string(n.Alloc)] = true
	}
	var networks []inventory.Network
	for _, dir := range c.LeaseDirs {
		leases, _ := os.ReadDir(filepath.Join(dir, BridgeNetwork)) // Each version of Nomad uses only one.
		position := map[inventory.AllocID]int{}
		for _, lease := range leases {
			path := filepath.Join(dir, BridgeNetwork, lease.Name())
			if _, err := netip.ParseAddr(lease.Name()); err != nil {
				continue
			}
			holder, ifName, _ := readLease(path)
			id, ok := inventory.ParseAllocID(holder)
			info, err := lease.Info()
			if !ok || accounted[holder] || ifName == "" || err != nil {
				continue
			}
			if i, seen := position[id]; seen {
				networks[i].Addresses = append(networks[i].Addresses, lease.Name())
				continue
			}
			position[id] = len(networks)
			networks = append(networks, inventory.Network{
				Alloc: id, File: path, HalfMade: true, Name: BridgeNetwork, Interface: ifName, Addresses: []string{lease.Name()},
				Created: info.ModTime().UTC(), MissingPlugins: c.Missing("bridge", "host-local", "firewall", "portmap"),
				// With Docker the namespace is the pause container's, which is judged by itself.
				NamespacePath: "/run/netns/" + holder,
			})
		}
	}
	return networks
}

// isUnwritten reports whether the file is an empty entry of the bridge network, which a kill of the agent or a
// power cut leaves. It says no more than a missing one.
func (f cachedFile) isUnwritten() bool {
	if f.err == nil || f.info.Size() > 0 {
		return false
	}
	match := entryName.FindStringSubmatch(filepath.Base(f.path))
	return match != nil && match[1] == BridgeNetwork
}

// unwritten describes such an entry. The lease, if there is one, is a half-made network of its own.
func (c *Cache) unwritten(f cachedFile, id inventory.AllocID, ifName string) inventory.Network {
	return inventory.Network{
		Alloc: id, File: f.path, HalfMade: true, Name: BridgeNetwork, Interface: ifName,
		Created: f.info.ModTime().UTC(), MissingPlugins: c.Missing("portmap"), NamespacePath: id.NamespaceFile(),
	}
}

// entryFor writes the cache entry that a half-made network would have had, as far as a DEL reads
// it. The plugins find their rules and leases by the network's name and the allocation's ID.
func entryFor(n inventory.Network) (Entry, error) {
	var ranges, ips []string
	for _, text := range n.Addresses {
		address, err := netip.ParseAddr(text)
		if err != nil {
			return Entry{}, err
		}
		prefix, version := netip.PrefixFrom(address, address.BitLen()-8), "6"
		if address.Is4() {
			version = "4"
		}
		ranges = append(ranges, fmt.Sprintf(`[{"subnet": %q}]`, prefix.Masked()))
		ips = append(ips, fmt.Sprintf(`{"version": %q, "address": %q}`, version, prefix))
	}
	var byAddress string
	if n.FileIsLease() {
		byAddress = fmt.Sprintf(`{"type": "bridge", "bridge": %q, "ipMasq": true, "ipam": {"type": "host-local", "dataDir": %q, "ranges": [%s]}},`,
			n.Name, filepath.Dir(filepath.Dir(n.File)), strings.Join(ranges, ","))
		// The bridge plugin adds its rules first. Without those, the firewall plugin has none either.
		if n.MayHaveRules() {
			byAddress += `{"type": "firewall", "backend": "iptables", "iptablesAdminChainName": "NOMAD-ADMIN"},`
		}
	}
	config, err := json.Marshal(fmt.Appendf(nil, `{"cniVersion": "0.4.0", "name": %q, "plugins": [
		%s {"type": "portmap", "capabilities": {"portMappings": true}}]}`, n.Name, byAddress))
	if err != nil {
		return Entry{}, err
	}
	// portmap deletes the allocation's whole chain, but only if it is told of some mapping.
	return ParseEntry(fmt.Appendf(nil, `{"kind": "cniCacheV1", "containerId": %q, "ifName": %q, "networkName": %q, "netns": %q, "config": %s,
		"capabilityArgs": {"portMappings": [{"hostPort": 1, "containerPort": 1, "protocol": "tcp"}]},
		"result": {"cniVersion": "0.4.0", "ips": [%s]}}`, n.Alloc, n.Interface, n.Name, n.NamespacePath, config, strings.Join(ips, ",")))
}
