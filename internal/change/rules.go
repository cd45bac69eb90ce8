package change

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"path/filepath"

	"github.com/containernetworking/cni/libcni"
	"github.com/containernetworking/cni/pkg/utils"

	"reaper/internal/cni"
	"reaper/internal/inventory"
)

// ReleaseRules deletes rules that have no cache entry or lease behind them, and checks that
// they are gone.
//
// Only the portmap and bridge plugins run. They find rules by the names of the network
// and the allocation, so another allocation may have the same address and port.
func (w *Networks) ReleaseRules(ctx context.Context, id inventory.AllocID, rules inventory.RuleSet) error {
	ctx, cancel := context.WithTimeout(ctx, networkTimeout)
	defer cancel()
	switch attached, err := w.Cache.Attached(id, rules); {
	case err != nil:
		return err
	case attached:
		return errAttachedAfresh
	}
	e := cni.Entry{
		// Rules that do not name their network or interface are not found by it either.
		ContainerID: string(id), NetworkName: cmp.Or(rules.Network, cni.BridgeNetwork), IfName: cmp.Or(rules.Interface, "eth0"),
		// portmap deletes all the allocation's mappings, but only if it is told of some mapping.
		CapabilityArgs: map[string]json.RawMessage{"portMappings": json.RawMessage(`[{"hostPort": 1, "containerPort": 1, "protocol": "tcp"}]`)},
	}
	// host-local makes a path of the name.
	if utils.ValidateNetworkName(e.NetworkName) != nil {
		return fmt.Errorf("no CNI plugin takes %q as a network's name; delete the rules by hand", e.NetworkName)
	}

	// A plugin fails if some of the rules have gone already, so only what is left counts.
	var failure error
	if cni.Forwards(rules) {
		failure = w.unforward(ctx, e, rules)
	}
	masquerades := rules.NativeTable != cni.PortTable
	if masquerades {
		failure = cmp.Or(failure, w.unmasquerade(ctx, e, rules.Addresses...))
	}
	left, err := w.Cache.RulesLeft(ctx, id, rules)
	if left > 0 && masquerades {
		// A DEL that was cut short leaves a chain, but not the rule that gave its address. Any
		// address of the family then does. These two are reserved for examples.
		_ = w.unmasquerade(ctx, e, "192.0.2.1", "2001:db8::1")
		left, err = w.Cache.RulesLeft(ctx, id, rules)
	}
	switch {
	case err != nil:
		return fmt.Errorf("check that the rules are gone: %w", err)
	case left > 0:
		return fmt.Errorf("%d of the rules are left: %w", left, cmp.Or(failure, errors.New("the CNI plugins did not find them; delete them by hand")))
	case len(rules.Ports) == 0:
		return nil
	}
	return forgetFlowsTo(rules.Addresses, rules.Ports)
}

func (w *Networks) unforward(ctx context.Context, e cni.Entry, rules inventory.RuleSet) error {
	backend := "iptables"
	if rules.NativeTable != "" {
		backend = "nftables"
	}
	return w.delWith(ctx, e, "", fmt.Sprintf(`{"type": "portmap", "backend": %q, "capabilities": {"portMappings": true}}`, backend))
}

// unmasquerade runs a DEL for each address, because the plugin gives up at its first failure.
func (w *Networks) unmasquerade(ctx context.Context, e cni.Entry, addresses ...string) error {
	// The plugin deletes no rules unless it has addresses to give back. It finds no lease here.
	bridge := fmt.Sprintf(`{"type": "bridge", "ipMasq": true, "ipam": {"type": "host-local", "dataDir": %q, "subnet": "192.0.2.0/24"}}`,
		filepath.Join(w.ScratchDir, "leases"))
	var failure error
	for _, text := range addresses {
		address, err := netip.ParseAddr(text)
		if err != nil {
			return err
		}
		path, discard, err := standIn(e.IfName, []netip.Prefix{netip.PrefixFrom(address, address.BitLen())})
		if err != nil {
			return fmt.Errorf("make a stand-in namespace: %w", err)
		}
		failure = cmp.Or(failure, w.delWith(ctx, e, path, bridge))
		discard()
	}
	return failure
}

// delWith runs a DEL of one plugin, which is given as JSON.
func (w *Networks) delWith(ctx context.Context, e cni.Entry, namespace, plugin string) error {
	list, err := libcni.NetworkConfFromBytes(fmt.Appendf(nil, `{"cniVersion": "0.4.0", "name": %q, "plugins": [%s]}`, e.NetworkName, plugin))
	if err != nil {
		return err
	}
	return w.del(ctx, e, list, namespace)
}
