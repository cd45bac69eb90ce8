package cni

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"reaper/internal/inventory"
)

// comparison sets one attachment against the host. It expects a part only if the plugin and the
// option for it are configured, and accepts it in any back end.
type comparison struct {
	*firewall
	links map[string]Link
	entry Entry
	setup Setup
	path  inventory.Path
}

// comparePaths fills in the networks' paths, and returns the operator's rules in their admin chains.
func (c *Cache) comparePaths(fw *firewall, files []cachedFile, networks []inventory.Network) (map[string][]string, error) {
	if len(networks) == 0 {
		return nil, nil
	}
	links, err := c.kernel().Links()
	if err != nil {
		return nil, fmt.Errorf("list the host's interfaces: %w", err)
	}
	entries := map[string]Entry{}
	for _, f := range files {
		entries[f.path] = f.entry
	}
	forwards := map[family]inventory.Fact{ipv4: c.kernel().Forwards(ipv4.forwarding), ipv6: c.kernel().Forwards(ipv6.forwarding)}
	setups := map[string]Setup{} // Nearly every entry has the same configuration.
	adminRules := map[string][]string{}
	for i := range networks {
		e := entries[networks[i].File]
		if !e.Describes(networks[i]) {
			continue
		}
		setup, seen := setups[string(e.Config)]
		if !seen {
			list, err := e.Plugins()
			if err != nil {
				continue
			}
			setup = SetupOf(list)
			setups[string(e.Config)] = setup
		}
		p := &comparison{firewall: fw, links: links, entry: e, setup: setup, path: inventory.Path{Read: true}}
		p.compareLinks()
		for _, address := range e.Prefixes() {
			f := familyOf(address.Addr())
			p.compareMasquerade(address.Addr())
			p.comparePorts(address.Addr())
			p.compareFilter(address, adminRules)
			if setup.Link != nil && setup.Link.IsGateway && forwards[f] == inventory.No {
				p.lack(inventory.PartRouting, f.forwarding+" is 0")
			}
		}
		if len(p.path.Gaps) > 0 {
			p.findDrops()
		}
		networks[i].Path = p.path
	}
	return adminRules, nil
}

// lack notes a gap. The first in each part stands for the others.
func (p *comparison) lack(part inventory.Part, what string) {
	if !p.path.Lacks(part) {
		p.path.Gaps = append(p.path.Gaps, inventory.Gap{Part: part, What: what})
	}
}

func (p *comparison) compareLinks() {
	if p.setup.Link == nil {
		return
	}
	name, vethName := p.setup.Bridge(), p.entry.HostInterface(p.setup)
	veth, hasVeth := p.links[vethName]
	p.path.Carrier = veth.Carrier
	if !hasVeth && vethName != "" {
		p.lack(inventory.PartInterface, "its interface is gone")
	}
	if name == "" {
		return
	}
	bridge, mac := p.links[name], p.entry.BridgeMAC(p.setup)
	lacking := slices.DeleteFunc(p.entry.BridgeAddresses(p.setup), func(a netip.Prefix) bool { return slices.Contains(bridge.Addresses, a) })
	switch {
	case !bridge.Bridge:
		p.lack(inventory.PartBridge, "the bridge "+name+" is gone")
	case !bridge.Up:
		p.lack(inventory.PartBridge, "the bridge "+name+" is down")
	case len(lacking) > 0:
		p.lack(inventory.PartBridge, fmt.Sprintf("the bridge %s lacks the address %s", name, lacking[0]))
	case hasVeth && (!veth.Up || veth.Master != bridge.Index):
		p.lack(inventory.PartBridge, "its interface is cut off from the bridge "+name)
	case mac != "" && mac != bridge.MAC:
		p.lack(inventory.PartBridge, "the bridge "+name+" has a hardware address that Nomad does not expect")
	}
}

func (p *comparison) compareMasquerade(address netip.Addr) {
	if p.setup.Link == nil || !p.setup.Link.IPMasq {
		return
	}
	e, f := p.entry, familyOf(address)
	inIPTables := func(t *table) bool {
		return t.has("POSTROUTING", func(r *rule) bool {
			return r.source == only(address) && strings.Contains(r.comment, e.ContainerID) && t.leadsTo(r.target, "ACCEPT") && t.leadsTo(r.target, "MASQUERADE")
		})
	}
	inNFTables := func(t *table) bool {
		return t.leadsTo("postrouting", "masq_checks") && t.has("masq_checks", func(r *rule) bool {
			// The comment begins with a hash, and a long one is cut short.
			_, words, found := strings.Cut(r.comment, ", ")
			return r.source == only(address) && found && strings.HasPrefix("net: "+e.NetworkName+", if: "+e.IfName+", id: "+e.ContainerID, words)
		})
	}
	switch {
	case p.anyTable(natTable, f, inIPTables):
		p.path.NativeMasquerade = inventory.No
	case p.anyTable(MasqueradeTable, f, inNFTables):
		p.path.NativeMasquerade = inventory.Yes
	default:
		p.lack(inventory.PartMasquerade, "its masquerade rules are gone")
	}
}
