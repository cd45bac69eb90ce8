package change

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/containernetworking/plugins/pkg/netlinksafe"
	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"reaper/internal/cni"
	"reaper/internal/inventory"
)

// The kernel settles where a connection leads at its first packet. A UDP sender that never pauses
// thus goes on missing a rule that came later, or following one that has gone.

// flowFilter picks entries of the kernel's connection tracking.
type flowFilter func(*netlink.ConntrackFlow) bool

func (f flowFilter) MatchConntrackFlow(flow *netlink.ConntrackFlow) bool { return f(flow) }

func forgetFlows(matches flowFilter, families ...netlink.InetFamily) error {
	for _, family := range families {
		if _, err := netlinksafe.ConntrackDeleteFilters(netlink.ConntrackTable, family, matches); err != nil && !cni.Unsupported(err) {
			return fmt.Errorf("delete entries of connection tracking: %w", err)
		}
	}
	return nil
}

func addrOf(ip net.IP) netip.Addr {
	address, _ := netip.AddrFromSlice(ip)
	return address.Unmap()
}

// forgetFlowsTo deletes the UDP entries that the host forwards from those ports to those addresses.
// One of the two may be unknown.
func forgetFlowsTo(addresses []string, ports []int) error {
	if len(addresses)+len(ports) == 0 {
		return nil
	}
	return forgetFlows(func(flow *netlink.ConntrackFlow) bool {
		forwarded := flow.Forward.Protocol == unix.IPPROTO_UDP && !flow.Forward.DstIP.Equal(flow.Reverse.SrcIP)
		return forwarded && (len(ports) == 0 || slices.Contains(ports, int(flow.Forward.DstPort))) &&
			(len(addresses) == 0 || slices.Contains(addresses, flow.Reverse.SrcIP.String()))
	}, unix.AF_INET, unix.AF_INET6)
}

// flowGap is how often flows are forgotten while repairs go on. Each time reads all the host's flows.
const flowGap = time.Second

// mendedPaths collects the repairs whose stray flows are yet to be forgotten.
type mendedPaths struct {
	mu        sync.Mutex
	underWay  int
	waiting   []*repair
	forgotten time.Time
}

func (m *mendedPaths) begin() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.underWay++
}

func (r *repair) queueStrayFlows(context.Context) error {
	r.paths.mu.Lock()
	defer r.paths.mu.Unlock()
	r.paths.waiting = append(r.paths.waiting, new(*r)) // A copy, since the repair has yet to replace its entry.
	return nil
}

// end forgets the stray flows of all who wait, unless it can leave that to a repair that is still under way.
func (m *mendedPaths) end() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.underWay--; len(m.waiting) == 0 || m.underWay > 0 && time.Since(m.forgotten) < flowGap {
		return nil
	}
	err := forgetStrayFlows(m.waiting)
	m.waiting, m.forgotten = nil, time.Now()
	return err
}

// forgetStrayFlows deletes the entries that were made while a rule was missing. No connection that
// works is among them.
func forgetStrayFlows(repairs []*repair) error {
	listed, err := netlinksafe.AddrList(nil, netlink.FAMILY_ALL)
	if err != nil {
		return err
	}
	isHosts := func(a netip.Addr) bool {
		return a.IsLoopback() || slices.ContainsFunc(listed, func(own netlink.Addr) bool { return addrOf(own.IP) == a })
	}
	stray := map[netlink.InetFamily][]flowFilter{}
	for _, r := range repairs {
		for _, address := range r.entry.Prefixes() {
			family := netlink.InetFamily(unix.AF_INET)
			if address.Addr().Is6() {
				family = unix.AF_INET6
			}
			stray[family] = append(stray[family], func(flow *netlink.ConntrackFlow) bool {
				if isHosts(addrOf(flow.Forward.DstIP)) {
					return r.missesPort(flow)
				}
				return r.missesMasquerade(flow, address)
			})
		}
	}
	for family, filters := range stray {
		err = errors.Join(err, forgetFlows(func(flow *netlink.ConntrackFlow) bool {
			return slices.ContainsFunc(filters, func(matches flowFilter) bool { return matches(flow) })
		}, family))
	}
	return err
}

// missesPort picks UDP to one of the allocation's ports that leads elsewhere.
func (r *repair) missesPort(flow *netlink.ConntrackFlow) bool {
	called := inventory.HostPort{Protocol: "udp", Port: int(flow.Forward.DstPort), Address: flow.Forward.DstIP.String()}
	return flow.Forward.Protocol == unix.IPPROTO_UDP && !slices.Contains(r.entry.Addresses(), flow.Reverse.SrcIP.String()) &&
		slices.ContainsFunc(r.entry.Mappings, func(m cni.Mapping) bool { return m.Host().Overlaps(called) })
}

// missesMasquerade picks the allocation's own UDP, and its unanswered TCP, that left with its private address.
func (r *repair) missesMasquerade(flow *netlink.ConntrackFlow, own netip.Prefix) bool {
	tcp, _ := flow.ProtoInfo.(*netlink.ProtoInfoTCP)
	unanswered := flow.Forward.Protocol == unix.IPPROTO_UDP || tcp != nil && tcp.State == nl.TCP_CONNTRACK_SYN_SENT
	peer := addrOf(flow.Reverse.SrcIP)
	bare := addrOf(flow.Forward.SrcIP) == own.Addr() && addrOf(flow.Reverse.DstIP) == own.Addr()
	return r.setup.Link != nil && r.setup.Link.IPMasq && unanswered && bare && !own.Contains(peer) && !peer.IsMulticast()
}
