package change

import (
	"context"
	"fmt"
	"net/netip"
	"time"

	"github.com/gofrs/flock"

	"reaper/internal/cni"
	"reaper/internal/inventory"
)

// ReleaseUnleased deletes the stray UDP flows to those addresses of the network, and the firewall plugin's
// accept rules for any that nobody has. The rules name only an address, so it holds host-local's lock meanwhile: an
// allocation that took the address in between would be cut off from every other machine.
func (w *Networks) ReleaseUnleased(ctx context.Context, network string, addresses ...string) error {
	ctx, cancel := context.WithTimeout(ctx, networkTimeout)
	defer cancel()
	locks := w.Cache.LeaseLocks(network)
	for _, path := range locks {
		lock := flock.New(path)
		if _, err := lock.TryLockContext(ctx, 5*time.Millisecond); err != nil {
			return fmt.Errorf("lock the leases: %w", err)
		}
		defer func() { _ = lock.Unlock() }()
	}
	sets, err := w.Cache.Unleased(ctx, addresses...)
	if err != nil {
		return err
	}
	if len(sets) == 0 || len(locks) == 0 {
		return fmt.Errorf("nothing is left for the address, or it has been leased: %w", inventory.ErrGone)
	}
	for _, set := range sets {
		if set.Count > 0 {
			if err := w.unaccept(ctx, network, set.Address); err != nil {
				return err
			}
		}
		if len(set.Ports) > 0 {
			if err := forgetFlowsTo([]string{set.Address}, set.Ports); err != nil {
				return err
			}
		}
	}
	if sets, err = w.Cache.Unleased(ctx, addresses...); len(sets) > 0 {
		return fmt.Errorf("%s still has %d accept rules, and flows from %d ports", sets[0].Address, sets[0].Count, len(sets[0].Ports))
	}
	return err
}

func (w *Networks) unaccept(ctx context.Context, network, text string) error {
	address, err := netip.ParseAddr(text)
	if err != nil {
		return err
	}
	version := "6"
	if address.Is4() {
		version = "4"
	}
	e, err := cni.ParseEntry(fmt.Appendf(nil, `{"kind": "cniCacheV1", "containerId": "unleased", "ifName": "eth0", "networkName": %q,
		"result": {"cniVersion": "0.4.0", "ips": [{"version": %q, "address": %q}]}}`, network, version, netip.PrefixFrom(address, address.BitLen())))
	if err != nil {
		return err
	}
	return w.delWith(ctx, e, "", `{"type": "firewall", "backend": "iptables"}`)
}
