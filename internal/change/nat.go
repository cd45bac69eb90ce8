package change

import (
	"context"
	"fmt"
	"net"

	"github.com/containernetworking/plugins/pkg/ip"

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

// restorePorts runs portmap alone.
func (r *repair) restorePorts(ctx context.Context) error {
	portmap := r.setup.Portmap
	// The nftables back end appends its rules without looking for them.
	if r.Path.PortRulesInTheWay || portmap.Backend == "nftables" {
		list, err := r.entry.Plugins()
		if err != nil {
			return err
		}
		if err := r.del(ctx, r.entry, withPlugins(list, portmap.Config), ""); err != nil {
			return err
		}
	}
	return r.addAlone(ctx, portmap.Config)
}
