package cni

import (
	"cmp"
	"encoding/json"
	"net/netip"

	"github.com/containernetworking/cni/libcni"
)

// Options are the settings of the reference plugins that reaper goes by.
type Options struct {
	// These are of bridge, and in part of ptp.
	Bridge                                  string
	IsGateway, IsDefaultGateway, IPMasq     bool
	IPMasqBackend                           string
	HairpinMode, PromiscMode, PortIsolation bool
	MTU, Vlan                               int
	VlanTrunk                               []json.RawMessage
	IPAM                                    struct {
		DataDir, Subnet string
		Ranges          [][]struct{ Subnet string }
	}

	// These are of firewall and portmap.
	Backend                string
	IptablesAdminChainName string
	SNAT                   *bool
	MasqAll                bool
	ExternalSetMarkChain   string
	Capabilities           struct{ PortMappings bool }
}

func optionsOf(plugin *libcni.PluginConfig) Options {
	var o Options
	_ = json.Unmarshal(plugin.Bytes, &o) // A third party's plugin may use these names for other things.
	return o
}

// Masks reports whether portmap masquerades the host's and the allocation's own calls to a port.
func (o Options) Masks() bool { return o.SNAT == nil || *o.SNAT }

// Plugin is one reference plugin of a network.
type Plugin struct {
	Config *libcni.PluginConfig
	Options
}

// Setup is what a network's configuration has the reference plugins put on the host. A plugin that
// the network does not use is nil.
type Setup struct {
	// Link is bridge or ptp, which route the allocation's packets through the host.
	Link              *Plugin
	Firewall, Portmap *Plugin
}

// SetupOf reads a configuration, and fills in the plugins' defaults.
func SetupOf(list *libcni.NetworkConfigList) Setup {
	var s Setup
	for _, config := range list.Plugins {
		p := &Plugin{config, optionsOf(config)}
		switch config.Network.Type {
		case "bridge":
			p.Bridge, p.IsGateway = cmp.Or(p.Bridge, "cni0"), p.IsGateway || p.IsDefaultGateway
			s.Link = p
		case "ptp":
			p.Bridge, p.IsGateway = "", true
			s.Link = p
		case "firewall":
			p.IptablesAdminChainName = cmp.Or(p.IptablesAdminChainName, "CNI-ADMIN")
			s.Firewall = p
		case "portmap":
			if p.Capabilities.PortMappings {
				s.Portmap = p
			}
		}
	}
	return s
}

// Bridge is the name of the network's bridge, or empty.
func (s Setup) Bridge() string {
	if s.Link == nil {
		return ""
	}
	return s.Link.Bridge
}

// Masquerades reports whether a reference plugin adds masquerade rules for the network.
func Masquerades(list *libcni.NetworkConfigList) bool {
	link := SetupOf(list).Link
	return link != nil && link.IPMasq
}

// subnets lists the ranges that host-local gives addresses from.
func (o Options) subnets() []netip.Prefix {
	texts := []string{o.IPAM.Subnet}
	for _, set := range o.IPAM.Ranges {
		for _, r := range set {
			texts = append(texts, r.Subnet)
		}
	}
	var subnets []netip.Prefix
	for _, text := range texts {
		if subnet, err := netip.ParsePrefix(text); err == nil {
			subnets = append(subnets, subnet)
		}
	}
	return subnets
}
