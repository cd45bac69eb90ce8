package change

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"

	"github.com/containernetworking/plugins/pkg/ip"

	"github.com/coreos/go-iptables/iptables"

	"reaper/internal/cni"
	"reaper/internal/inventory"
)

// restoreMasquerade calls the function that the bridge and ptp plugins call, so that their DEL finds
// the rules. The plugins themselves would also make an interface.
func (r *repair) restoreMasquerade(ctx context.Context) error {
	var backend *string // The library then picks as the plugins do.
	switch {
	// An old plugin ignores the configuration's back end.
	case r.NativeMasquerade == inventory.No:
		backend = new("iptables")
	case r.NativeMasquerade == inventory.Yes:
		backend = new("nftables")
	case r.setup.Link.IPMasqBackend != "":
		backend = &r.setup.Link.IPMasqBackend
	}
	var addresses []*net.IPNet
	for _, prefix := range r.entry.Prefixes() {
		addresses = append(addresses, ipNet(prefix))
	}
	e, done := r.entry, make(chan error, 1)
	go func() { done <- ip.SetupIPMasqForNetworks(backend, addresses, e.NetworkName, e.IfName, e.ContainerID) }()
	select {
	case err := <-done:
		return err
	case <-ctx.Done(): // The library waits for the lock of iptables-legacy for ever.
		return fmt.Errorf("it did not finish: %w", ctx.Err())
	}
}

// restorePorts runs portmap alone. In iptables, a port that still answers does so throughout.
func (r *repair) restorePorts(ctx context.Context) error {
	portmap := r.setup.Portmap
	// The nftables back end appends its rules without looking for them.
	if r.Path.NativePorts || portmap.Backend == "nftables" {
		list, err := r.entry.Plugins()
		if err != nil {
			return err
		}
		if err := r.del(ctx, r.entry, withPlugins(list, portmap.Config), ""); err != nil {
			return err
		}
	}
	if err := r.addAlone(ctx, portmap.Config); err != nil || !r.Path.PortRulesInTheWay {
		return err
	}
	return r.eachAddress(r.orderPortRules)
}

// orderPortRules moves each of the attachment's DNAT rules behind the marks that portmap has appended for its port, and deletes any that leads astray.
func (r *repair) orderPortRules(ipt *iptables.IPTables, _ netip.Prefix) error {
	chain := r.entry.PortChain()
	listed, err := ipt.List("nat", chain)
	if err != nil {
		return err
	}
	for i, line := range listed {
		match, target, _ := strings.Cut(line, " -j DNAT --to-destination ")
		to, err := netip.ParseAddrPort(target)
		if err != nil {
			continue
		}
		rule := strings.Fields(line)[2:] // after "-A CHAIN"
		isFor := func(m cni.Mapping) bool {
			return m.ContainerPort == to.Port() && strings.Contains(line, fmt.Sprintf(" --dport %d ", m.Host().Port))
		}
		if slices.Contains(r.entry.Addresses(), to.Addr().String()) && slices.ContainsFunc(r.entry.Mappings, isFor) {
			_, port, _ := strings.Cut(match, " -p ")
			marks := func(later string) bool {
				return strings.Contains(later, port+" -j ") && !strings.Contains(later, " -j DNAT ")
			}
			if !slices.ContainsFunc(listed[i:], marks) {
				continue
			}
			if err := ipt.Append("nat", chain, rule...); err != nil {
				return err
			}
		}
		// Of two that are alike, this deletes the first.
		if err := ipt.Delete("nat", chain, rule...); err != nil {
			return err
		}
	}
	return nil
}
