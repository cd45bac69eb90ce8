package inventory

import (
	"fmt"
	"slices"
)

// Part is one of the things that must be in place for an allocation's network to work.
type Part string

// The parts that reaper can put back, in the order in which it does so.
const (
	PartBridge     Part = "bridge"
	PartInterface  Part = "interface"
	PartMasquerade Part = "masquerade"
	PartPorts      Part = "ports"
	// PartForward is the firewall plugin's: the jump from FORWARD, and the address's accept rules.
	PartForward Part = "forward"
	// PartAdmin is Nomad's own accept rule in NOMAD-ADMIN.
	PartAdmin Part = "admin"
	// PartOrder is missing if a rule that drops packets has come behind a jump from FORWARD that reaper put back.
	PartOrder Part = "order"
)

// The parts that a repair leaves alone, except that --force mends PartReached.
const (
	// PartFirst is missing if another's port rule matches ahead of the allocation's own.
	PartFirst Part = "first"
	// PartReached is missing if a rule rejects everything ahead of the jump from FORWARD.
	PartReached Part = "reached"
	// PartRouting is the kernel's forwarding of packets.
	PartRouting Part = "routing"
	// PartVisible is missing if iptables cannot show the filter table.
	PartVisible Part = "visible"
)

// Gap is a part that is not in place.
type Gap struct {
	Part Part `json:"part"`
	// What says so in words.
	What string `json:"what"`
	// Owner is whose rule is in the way, if that is an allocation's.
	Owner AllocID `json:"owner,omitempty"`
}

// Path is how the host's links and firewall compare with what a network's plugins have set up.
type Path struct {
	// Read reports that the comparison was made, so that no gaps means none.
	Read bool  `json:"read,omitempty"`
	Gaps []Gap `json:"gaps,omitempty"`
	// Carrier reports that the host's end of its veth pair has a carrier, so that both ends are up.
	Carrier bool `json:"-"`
	// MayDrop names the rules and chains of others that may drop its packets even with every part
	// in place. It is filled in only if there are gaps.
	MayDrop []string `json:"may_drop,omitempty"`
	// AdminChains are the keys in Firewall.AdminRules of the chains that its packets pass.
	AdminChains []string `json:"admin_chains,omitempty"`
	// NativeMasquerade says whether its masquerade rules were found in the plugins' own nftables table.
	NativeMasquerade Fact `json:"native_masquerade,omitempty"`
	// SharedRulesGone reports that rules which all attachments share are among those that are missing.
	SharedRulesGone bool `json:"shared_rules_gone,omitempty"`
	// NativePorts reports that it has port rules in portmap's own nftables table, which an ADD would double.
	NativePorts bool `json:"native_ports,omitempty"`
	// PortRulesInTheWay reports that it has port rules in iptables behind which an ADD would append the missing ones.
	PortRulesInTheWay bool `json:"port_rules_in_the_way,omitempty"`
}

// Lacks reports whether there is a gap in one of the parts.
func (p Path) Lacks(parts ...Part) bool {
	return slices.ContainsFunc(p.Gaps, func(gap Gap) bool { return slices.Contains(parts, gap.Part) })
}

// HostPort is a port of the host that is forwarded to an allocation.
type HostPort struct {
	Protocol string `json:"protocol"`
	Port     int    `json:"port"`
	// Address is empty for every address of the host.
	Address string `json:"address,omitempty"`
}

// Overlaps reports whether some packet is for both.
func (p HostPort) Overlaps(other HostPort) bool {
	everywhere := func(address string) bool { return address == "" || address == "0.0.0.0" || address == "::" }
	sameHost := p.Address == other.Address || everywhere(p.Address) || everywhere(other.Address)
	return p.Protocol == other.Protocol && p.Port == other.Port && sameHost
}

func (p HostPort) String() string { return fmt.Sprintf("%d/%s", p.Port, p.Protocol) }

// Firewall is what one reading of the firewall shows, apart from the networks' paths.
type Firewall struct {
	// Rules are the NAT rules that name an allocation. A snapshot keeps them in its Traces.
	Rules map[AllocID][]RuleSet `json:"-"`
	// AdminRules are the operator's own rules in each of the firewall plugin's admin chains, and
	// their drops that each network's packets may meet in FORWARD before the plugin's rules.
	AdminRules map[string][]string `json:"admin_rules,omitempty"`
	Unleased   []Unleased          `json:"unleased,omitempty"`
	// Calm is the kernel's count of changes to the firewall, if it has one and no flow is astray. Only a
	// change can leave one, and reading the flows of a busy host takes long.
	Calm uint32 `json:"calm,omitempty"`
}

// Unleased is what the kernel still has for an address of the agent's networks, from an allocation that has given it up.
type Unleased struct {
	Network string `json:"network"`
	Address string `json:"address"`
	// Count is the number of the firewall plugin's accept rules for it. They name no allocation, so they count only while nobody has the address.
	Count int `json:"count"`
	// Ports are those of the host from which UDP flows lead to it, although no rule does and no network is meant to get them.
	Ports []int `json:"ports,omitempty"`
}

// Mend says what to put back of one network.
type Mend struct {
	Network
	// Pause is the container whose namespace gets the interface, if that is among the parts.
	Pause Container
	Parts []Part
	// JumpFirst puts the jump from FORWARD ahead of the operator's rules.
	JumpFirst bool
	// Guarded are the admin chains that must still hold rules of the operator's.
	Guarded []string
	// NativeMasquerade says where the network's masquerade rules were last seen.
	NativeMasquerade Fact
}

// Mends reports whether one of the parts is to be put back.
func (m Mend) Mends(parts ...Part) bool {
	return slices.ContainsFunc(parts, func(part Part) bool { return slices.Contains(m.Parts, part) })
}
