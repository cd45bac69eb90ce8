package change

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"
	"golang.org/x/sys/unix"

	"reaper/internal/cni"
)

// netNamespace is an allocation's network namespace, held open.
type netNamespace struct {
	file  netns.NsHandle
	info  os.FileInfo
	links *netlink.Handle
}

func openNetNamespace(path string) (*netNamespace, error) {
	file, err := netns.GetFromPath(path)
	if err != nil {
		return nil, err
	}
	ns := &netNamespace{file: file}
	if ns.info, err = os.Stat(descriptorPath(file)); err == nil {
		ns.links, err = netlink.NewHandleAt(file, unix.NETLINK_ROUTE)
	}
	if err != nil {
		_ = file.Close()
		return nil, err
	}
	return ns, nil
}

func (ns *netNamespace) close() {
	ns.links.Close()
	_ = ns.file.Close()
}

// isAt reports whether the path leads to this namespace.
func (ns *netNamespace) isAt(path string) bool {
	info, err := os.Stat(path)
	return err == nil && os.SameFile(info, ns.info)
}

// pathIn finds the file in dir on which the namespace is mounted.
func (ns *netNamespace) pathIn(dir string) (string, error) {
	files, err := os.ReadDir(dir)
	if err != nil {
		return "", err
	}
	for _, file := range files {
		if path := filepath.Join(dir, file.Name()); ns.isAt(path) {
			return path, nil
		}
	}
	return "", fmt.Errorf("the pause container's namespace is not in %s, where the old one was; replace the allocation", dir)
}

// link returns nil if there is no interface of that name.
func (ns *netNamespace) link(name string) (netlink.Link, error) {
	return unlessMissing(ns.links.LinkByName(name))
}

func unlessMissing(link netlink.Link, err error) (netlink.Link, error) {
	if _, missing := errors.AsType[netlink.LinkNotFoundError](err); missing {
		return nil, nil
	}
	return link, err
}

func (ns *netNamespace) addresses(link netlink.Link) ([]netip.Prefix, error) {
	listed, err := ns.links.AddrList(link, netlink.FAMILY_ALL)
	var addresses []netip.Prefix
	for _, address := range listed {
		if prefix, err := netip.ParsePrefix(address.IPNet.String()); err == nil && address.Flags&unix.IFA_F_DADFAILED == 0 {
			addresses = append(addresses, prefix)
		}
	}
	return addresses, err
}

// mayWork reports whether the interface is up, with an address other than the kernel's own.
func (ns *netNamespace) mayWork(link netlink.Link) bool {
	addresses, err := ns.addresses(link)
	given := slices.ContainsFunc(addresses, func(p netip.Prefix) bool { return p.Addr().Is4() || !p.Addr().IsLinkLocalUnicast() })
	return link.Attrs().Flags&net.FlagUp != 0 && (given || err != nil)
}

// check looks for the entry's interface, addresses and routes.
func (ns *netNamespace) check(e cni.Entry) error {
	link, err := ns.link(e.IfName)
	switch {
	case err != nil:
		return err
	case link == nil:
		return fmt.Errorf("there is no interface %s", e.IfName)
	case link.Attrs().RawFlags&unix.IFF_LOWER_UP == 0:
		return fmt.Errorf("the interface %s is down", e.IfName)
	}
	addresses, err := ns.addresses(link)
	if err != nil {
		return err
	}
	for _, address := range e.Prefixes() {
		if !slices.Contains(addresses, address) {
			return fmt.Errorf("the interface %s lacks the address %s", e.IfName, address)
		}
	}
	// A route may be in any table, and of two networks that ask for one, only the first may have it.
	routes, err := ns.links.RouteListFiltered(netlink.FAMILY_ALL, &netlink.Route{Table: unix.RT_TABLE_UNSPEC}, netlink.RT_FILTER_TABLE)
	if err != nil {
		return err
	}
	for _, wanted := range e.Result.Routes {
		_, destination, _ := net.ParseCIDR(wanted.Dst)
		leadsThere := func(r netlink.Route) bool {
			return r.Type == unix.RTN_UNICAST && r.Dst.String() == destination.String()
		}
		if !slices.ContainsFunc(routes, leadsThere) {
			return fmt.Errorf("there is no route to %s", wanted.Dst)
		}
	}
	return nil
}

// announce has the kernel send a gratuitous ARP or a neighbour advertisement for each address. It
// does so when a hardware address is set, even to what it was, if the interface asks for that.
func (ns *netNamespace) announce(ifName string) error {
	link, err := ns.links.LinkByName(ifName)
	if err != nil {
		return err
	}
	// /proc/sys/net shows the network namespace of the thread that opens it.
	return onThrowawayThread(func() error {
		if err := errors.Join(enterHostMounts(), netns.Set(ns.file)); err != nil {
			return err
		}
		for _, setting := range []string{"ipv4/conf/" + ifName + "/arp_notify", "ipv6/conf/" + ifName + "/ndisc_notify"} {
			path := "/proc/sys/net/" + setting
			was, err := os.ReadFile(path)
			if err != nil { // The family is switched off.
				continue
			}
			if err := os.WriteFile(path, []byte("1"), 0); err != nil {
				return err
			}
			defer func() { _ = os.WriteFile(path, was, 0) }()
		}
		err := ns.links.LinkSetHardwareAddr(link, link.Attrs().HardwareAddr)
		// Such an interface has a device's own hardware address, which the peers know.
		if errors.Is(err, unix.EOPNOTSUPP) || errors.Is(err, unix.EBUSY) {
			return nil
		}
		return err
	})
}

// forgetNeighbour has the namespace ask again for the addresses that it knows under that hardware address.
func (ns *netNamespace) forgetNeighbour(mac string) error {
	neighbours, err := ns.links.NeighList(0, netlink.FAMILY_ALL)
	for _, neighbour := range neighbours {
		if neighbour.HardwareAddr.String() == mac {
			_ = ns.links.NeighDel(&neighbour) // It expires by itself too.
		}
	}
	return err
}

// removeHostLinks deletes what is left on the host of the entry's interfaces. One stalled
// connection keeps the old namespace alive, and its veth would go on answering for the address.
func removeHostLinks(e cni.Entry) error {
	for _, old := range e.Result.Interfaces {
		if old.Sandbox != "" {
			continue
		}
		link, err := unlessMissing(netlink.LinkByName(old.Name))
		if err != nil {
			return err
		}
		if link == nil {
			continue
		}
		sameVeth := link.Type() == "veth" && link.Attrs().HardwareAddr.String() == old.Mac
		// The bandwidth plugin names its ifb device after the allocation, and fails if that exists.
		if sameVeth || link.Type() == "ifb" {
			if err := netlink.LinkDel(link); err != nil && !errors.Is(err, unix.ENODEV) {
				return fmt.Errorf("delete the old interface %s: %w", old.Name, err)
			}
		}
	}
	return nil
}
