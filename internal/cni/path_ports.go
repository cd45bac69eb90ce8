package cni

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/containernetworking/plugins/pkg/utils"

	"reaper/internal/inventory"
)

// The chains that portmap shares among all attachments, in iptables.
const (
	portsChain    = "CNI-HOSTPORT-DNAT"
	markChain     = "CNI-HOSTPORT-SETMARK"
	markMasqChain = "CNI-HOSTPORT-MASQ"
)

// forward is one of portmap's DNAT rules.
type forward struct {
	inventory.HostPort
	destination netip.Prefix
	to          netip.AddrPort
	// owner is the ID of a container, which need not be an allocation. The nftables back end names no network.
	owner, network string
	table          *table
	chain          string
}

func listForwards(tables []*table) map[int][]forward {
	forwards := map[int][]forward{}
	add := func(t *table, r *rule, owner, network string) {
		if r.target == "DNAT" && len(r.ports) == 1 {
			port := inventory.HostPort{Protocol: r.protocol, Port: r.ports[0]}
			if r.destination.IsValid() {
				port.Address = r.destination.Addr().String()
			}
			forwards[port.Port] = append(forwards[port.Port], forward{port, r.destination, r.to, owner, network, t, r.chain})
		}
	}
	for _, t := range tables {
		if t.Name == PortTable {
			for _, r := range t.rules {
				add(t, r, r.comment, "")
			}
		}
		for _, jump := range t.chains[portsChain] {
			network, owner := readComment(jump.comment)
			for _, r := range t.chains[jump.target] {
				if r.protocol == jump.protocol && len(r.ports) == 1 && slices.Contains(jump.ports, r.ports[0]) {
					add(t, r, owner, network)
				}
			}
		}
	}
	return forwards
}

func (p *comparison) owns(f forward) bool {
	return f.owner == p.entry.ContainerID && (f.network == "" || f.network == p.entry.NetworkName)
}

// comparePorts looks for each of the family's port rules, and for any that matches ahead of it.
func (p *comparison) comparePorts(address netip.Addr) {
	// portmap serves only the first address of each family.
	first := slices.IndexFunc(p.entry.Prefixes(), func(a netip.Prefix) bool { return a.Addr().Is4() == address.Is4() })
	if p.setup.Portmap == nil || p.entry.Prefixes()[first].Addr() != address {
		return
	}
	for _, m := range p.entry.Mappings {
		port := m.Host()
		if port.Address != "" && strings.Contains(port.Address, ":") != address.Is6() {
			continue
		}
		var own *forward
		for i, f := range p.forwards[port.Port] {
			switch {
			case f.table.Family != familyOf(address).nftables || !f.Overlaps(port):
			case !p.owns(f):
				p.inTheWay(port, f, own)
			case own == nil:
				own = &p.forwards[port.Port][i]
			}
		}
		whole := own != nil && own.to == netip.AddrPortFrom(address, m.ContainerPort) && p.isMasked(*own)
		if !whole || !p.isEntered(own.table) {
			p.lack(inventory.PartPorts, "its port rules are gone")
			// The nftables back end writes the shared rules afresh, in one transaction.
			entered := p.setup.Portmap.Backend == "nftables" || p.anyTable(natTable, familyOf(address), p.isEntered)
			p.path.SharedRulesGone = p.path.SharedRulesGone || !entered
		}
		p.path.NativePorts = p.path.NativePorts || own != nil && own.table.native()
	}
	if p.path.Lacks(inventory.PartPorts) && !p.path.PortRulesInTheWay {
		p.path.PortRulesInTheWay = p.anyTable(natTable, familyOf(address), func(t *table) bool { return len(t.chains[p.entry.PortChain()]) > 0 })
	}
}

// PortChain names the chain of iptables that has the attachment's port rules.
func (e Entry) PortChain() string {
	return utils.MustFormatChainNameWithPrefix(e.NetworkName, e.ContainerID, "DN-")
}

// inTheWay notes another's rule, unless the attachment's own comes first. Between two back ends
// there is no telling which does.
func (p *comparison) inTheWay(port inventory.HostPort, other forward, own *forward) {
	if own != nil && own.table == other.table || !p.isEntered(other.table) && own != nil {
		return
	}
	id, _ := inventory.ParseAllocID(other.owner)
	if !slices.ContainsFunc(p.path.Gaps, func(gap inventory.Gap) bool { return gap.Part == inventory.PartFirst && gap.Owner == id }) {
		what := fmt.Sprintf("a rule of %s takes its port %s first", cmp.Or(inventory.Short(other.owner), "another's"), port)
		p.path.Gaps = append(p.path.Gaps, inventory.Gap{Part: inventory.PartFirst, What: what, Owner: id})
	}
}

// isMasked looks for the rules that let the allocation, and the host's loopback, call the port.
func (p *comparison) isMasked(f forward) bool {
	options, wanted := p.setup.Portmap.Options, 1
	if !options.Masks() {
		return true
	}
	if f.to.Addr().Is4() && !options.MasqAll {
		wanted = 2
	}
	chain, masks := f.chain, func(r *rule) bool {
		return r.target == cmp.Or(options.ExternalSetMarkChain, markChain) && r.protocol == f.Protocol && slices.Contains(r.ports, f.Port)
	}
	if f.table.native() {
		chain, masks = "masquerading", func(r *rule) bool { return r.comment == f.owner }
	}
	for _, r := range f.table.chains[chain] {
		if r.target == "DNAT" && r.protocol == f.Protocol && slices.Contains(r.ports, f.Port) && r.destination == f.destination {
			break // No packet gets any further.
		}
		if masks(r) {
			wanted--
		}
	}
	return wanted <= 0
}

// isEntered looks for the rules that all attachments share, and that lead packets to their own.
func (p *comparison) isEntered(t *table) bool {
	if t.native() {
		enters := func(chain string) bool {
			return t.leadsTo(chain, "hostports") || t.leadsTo(chain, "hostports_all") && t.leadsTo("hostports_all", "hostports")
		}
		return enters("prerouting") && enters("output")
	}
	marks := t.leadsTo(markChain, "MARK") && t.leadsTo(markMasqChain, "MASQUERADE") && t.leadsTo("POSTROUTING", markMasqChain)
	needsMarks := p.setup.Portmap.Masks() && p.setup.Portmap.ExternalSetMarkChain == ""
	return t.leadsTo("PREROUTING", portsChain) && t.leadsTo("OUTPUT", portsChain) && (marks || !needsMarks)
}
