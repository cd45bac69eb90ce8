package change

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"reaper/internal/cni"
	"reaper/internal/inventory"
)

// restoreBridge does in place what the bridge plugin did. The allocation keeps its interface, and
// with it every connection.
func (r *repair) restoreBridge(context.Context) error {
	if r.setup.Link.Vlan != 0 || len(r.setup.Link.VlanTrunk) > 0 {
		return errors.New("reaper does not set up VLANs; replace the allocation")
	}
	bridge, err := r.raiseBridge()
	// A new interface is attached by the plugin, and gets a new entry.
	if err != nil || r.Mends(inventory.PartInterface) {
		return err
	}
	if err := errors.Join(r.routeLoopback(r.entry), r.attachVeth(bridge)); err != nil {
		return err
	}
	if was, now := r.entry.BridgeMAC(r.setup), bridge.Attrs().HardwareAddr.String(); was != "" && was != now {
		return r.adoptBridge(was, now)
	}
	return nil
}

// raiseBridge sees to it that the bridge exists, is up and has the gateway's addresses.
func (r *repair) raiseBridge() (netlink.Link, error) {
	r.shared.Lock()
	defer r.shared.Unlock()
	name, options := r.setup.Bridge(), r.setup.Link.Options
	bridge, err := unlessMissing(netlink.LinkByName(name))
	if err == nil && bridge == nil {
		bridge, err = r.makeBridge()
	}
	switch {
	case err != nil:
		return nil, err
	case bridge.Type() != "bridge":
		return nil, fmt.Errorf("%s is not a bridge", name)
	case options.PromiscMode:
		err = netlink.SetPromiscOn(bridge)
	}
	// Until its hardware address has been set, a bridge takes the lowest of its ports', and Nomad's check would fail.
	own := &bridge.Attrs().HardwareAddr
	if len(*own) == 0 { // Its last port has gone.
		*own, _ = net.ParseMAC(r.entry.BridgeMAC(r.setup))
	}
	if options.IsGateway && len(*own) > 0 {
		err = errors.Join(err, netlink.LinkSetHardwareAddr(bridge, *own))
	}
	if err := errors.Join(err, netlink.LinkSetUp(bridge)); err != nil {
		return nil, err
	}
	for _, gateway := range r.entry.BridgeAddresses(r.setup) {
		// The address was the bridge's a moment ago, and while it is tested nothing can use it.
		err := netlink.AddrAdd(bridge, &netlink.Addr{IPNet: ipNet(gateway), Flags: unix.IFA_F_NODAD})
		if err != nil && !errors.Is(err, unix.EEXIST) {
			return nil, fmt.Errorf("give it the address %s: %w", gateway, err)
		}
	}
	return bridge, nil
}

// makeBridge gives the bridge its old hardware address, which the allocations and Nomad's check know.
func (r *repair) makeBridge() (netlink.Link, error) {
	name := r.setup.Bridge()
	if !r.setup.Link.IsGateway {
		return nil, fmt.Errorf("%s is no gateway, so it needs ports that reaper does not know; bring it back as it was made", name)
	}
	attributes := netlink.NewLinkAttrs()
	attributes.Name, attributes.MTU = name, r.setup.Link.MTU
	attributes.HardwareAddr, _ = net.ParseMAC(r.entry.BridgeMAC(r.setup)) // With none, the kernel picks one.
	// A new allocation may be making it too.
	if err := netlink.LinkAdd(&netlink.Bridge{LinkAttrs: attributes}); err != nil && !errors.Is(err, unix.EEXIST) {
		return nil, err
	}
	// As with the plugin, no allocation may announce itself to the host as a router.
	if err := setOnHost("ipv6/conf/"+name+"/accept_ra", "0"); err != nil {
		return nil, err
	}
	return netlink.LinkByName(name)
}

func (r *repair) attachVeth(bridge netlink.Link) error {
	veth, err := netlink.LinkByName(r.entry.HostInterface(r.setup))
	switch {
	case err != nil:
		return err
	case veth.Attrs().MasterIndex == bridge.Attrs().Index:
		return r.raisePort(veth)
	case veth.Type() != "veth" || veth.Attrs().MasterIndex != 0:
		return fmt.Errorf("%s has been put to another use", veth.Attrs().Name)
	}
	// It stays down until it is isolated, so that even a kill leaves it closed.
	if r.setup.Link.PortIsolation {
		if err := netlink.LinkSetDown(veth); err != nil {
			return err
		}
	}
	if err := netlink.LinkSetMaster(veth, bridge); err != nil {
		return err
	}
	return r.raisePort(veth)
}

func (r *repair) raisePort(veth netlink.Link) error {
	options := r.setup.Link.Options
	if err := errors.Join(netlink.LinkSetHairpin(veth, options.HairpinMode), netlink.LinkSetIsolated(veth, options.PortIsolation)); err != nil {
		return err
	}
	return netlink.LinkSetUp(veth)
}

// adoptBridge tells the allocation and its cache entry of a bridge that a newer allocation has made.
func (r *repair) adoptBridge(oldMAC, newMAC string) error {
	ns, err := openNetNamespace(r.entry.NamespacePath())
	if err != nil {
		return fmt.Errorf("open its namespace: %w", err)
	}
	defer ns.close()
	if err := ns.forgetNeighbour(oldMAC); err != nil {
		return err
	}
	// The bridge is the first interface of the result.
	replacement, err := cni.ParseEntry(bytes.Replace(r.entry.Text, []byte(`"`+oldMAC+`"`), []byte(`"`+newMAC+`"`), 1))
	if err != nil {
		return err
	}
	r.mended.Store(r.File, cni.Note{Entry: r.entry.Text, Replacement: replacement.Text})
	r.replacement = replacement
	return nil
}

// routeLoopback lets the host's loopback call the ports. portmap sets that on the link that leads
// to the allocation, and a new link lacks it.
func (r *repair) routeLoopback(e cni.Entry) error {
	hasIPv4 := slices.ContainsFunc(e.Prefixes(), func(p netip.Prefix) bool { return p.Addr().Is4() })
	if r.setup.Link == nil || r.setup.Portmap == nil || !r.setup.Portmap.Masks() || len(e.Mappings) == 0 || !hasIPv4 {
		return nil
	}
	return setOnHost("ipv4/conf/"+cmp.Or(r.setup.Bridge(), e.HostInterface(r.setup))+"/route_localnet", "1")
}

// setOnHost writes one of the host's network settings, unless its address family is switched off.
func setOnHost(setting, value string) error {
	err := inHostMounts(func() error { return os.WriteFile("/proc/sys/net/"+setting, []byte(value), 0) })
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

func ipNet(prefix netip.Prefix) *net.IPNet {
	return &net.IPNet{IP: prefix.Addr().AsSlice(), Mask: net.CIDRMask(prefix.Bits(), prefix.Addr().BitLen())}
}
