package inventory

import "time"

// Namespace is what was seen of a network namespace.
type Namespace struct {
	Exists Fact   `json:"exists,omitempty"`
	Inode  uint64 `json:"inode,omitempty"`
	// Wired reports that an interface other than loopback is up.
	Wired Fact `json:"wired,omitempty"`
}

// Network is a cached CNI attachment whose container ID is an allocation ID. The plugins'
// configuration, which may hold credentials, stays in the file.
type Network struct {
	Alloc     AllocID  `json:"alloc_id"`
	File      string   `json:"file"`
	Name      string   `json:"name,omitempty"`
	Interface string   `json:"interface,omitempty"`
	Addresses []string `json:"addresses,omitempty"`
	// Ports are the host's ports that are forwarded to it.
	Ports []int `json:"ports,omitempty"`
	// AnyAddress reports that the ports are forwarded from every address of the host.
	AnyAddress bool `json:"any_address,omitempty"`
	// HostPorts are the same ports, with their protocols and addresses.
	HostPorts []HostPort `json:"host_ports,omitempty"`

	Created time.Time `json:"created,omitzero"`
	Job     Job       `json:"job,omitzero"`
	// HalfMade marks a network of Nomad's bridge that has no cache entry, or an empty one.
	// File is then its lease, or that empty entry.
	HalfMade bool `json:"half_made,omitempty"`

	NamespacePath string    `json:"namespace_path,omitempty"`
	Namespace     Namespace `json:"namespace,omitzero"`
	// HasRules reports that NAT rules name the allocation. A reboot leaves none.
	HasRules bool `json:"has_rules,omitempty"`
	// RulesUnread reports that the firewall could not be read, so that HasRules proves nothing.
	RulesUnread bool `json:"rules_unread,omitempty"`
	Path        Path `json:"path,omitzero"`

	// Leased reports whether the addresses come from host-local, and the allocation holds every
	// lease. It is looked up only for a network that has lost something.
	Leased Fact `json:"leased,omitempty"`
	// RepairBegun reports that reaper began to repair the network, and has not finished.
	RepairBegun bool `json:"repair_begun,omitempty"`
	// MissingForRepair are the plugins that putting the interface back needs and the agent's cni_path lacks.
	MissingForRepair []string `json:"missing_for_repair,omitempty"`

	// MissingPlugins are the plugins that a release needs and the agent's cni_path lacks.
	MissingPlugins []string `json:"missing_plugins,omitempty"`
	// Damage says why the cache entry could not be read.
	Damage string `json:"damage,omitempty"`
}

// FileIsLease reports whether the network is known by its lease alone.
func (n Network) FileIsLease() bool { return n.HalfMade && len(n.Addresses) > 0 }

// MayHaveRules reports whether the firewall has, or may have, NAT rules that name the allocation.
func (n Network) MayHaveRules() bool { return n.HasRules || n.RulesUnread }

// RuleSet is the NAT rules that CNI plugins have made for one allocation on one network.
type RuleSet struct {
	// Network is empty where the rules do not name it.
	Network string `json:"network"`
	Count   int    `json:"count"`
	// Addresses are those that its rules masquerade, and Ports the host's ports that they forward.
	Addresses []string `json:"addresses,omitempty"`
	Ports     []int    `json:"ports,omitempty"`
	// AnyAddress reports that the rules forward the ports from every address of the host.
	AnyAddress bool `json:"any_address,omitempty"`
	// NativeTable names the nftables table that holds the rules, if they are not iptables rules.
	NativeTable string `json:"native_table,omitempty"`
	// Interface is the allocation's interface, where the rules name it.
	Interface string `json:"interface,omitempty"`
	// Chains are the iptables chains that cannot be deleted without the rules going too.
	Chains []string `json:"-"`
	// AgentsNetwork reports that the network is Nomad's bridge, or is in the agent's cni_config_dir.
	AgentsNetwork bool `json:"agents_network,omitempty"`
	// MissingPlugins are the plugins that a release needs and the agent's cni_path lacks.
	MissingPlugins []string `json:"missing_plugins,omitempty"`
}
