package cni

import (
	"cmp"
	"encoding/json"
	"errors"
	"io/fs"
	"net/netip"
	"os"
	"slices"
	"strings"

	"github.com/containernetworking/cni/libcni"

	"reaper/internal/inventory"
	"reaper/internal/limit"
)

// Entry is libcni's record of one attachment.
type Entry struct {
	ContainerID    string
	Config         []byte
	IfName         string
	NetworkName    string
	NetNS          string
	CNIArgs        [][2]string
	CapabilityArgs map[string]json.RawMessage
	Result         struct {
		// An interface with no Sandbox is on the host.
		Interfaces []struct{ Name, Mac, Sandbox string }
		IPs        []struct {
			Address netip.Prefix
			Gateway string
		}
		Routes []struct{ Dst string }
		DNS    json.RawMessage
	}

	// Mappings are the ports in CapabilityArgs.
	Mappings []Mapping `json:"-"`
	// Text is the whole file.
	Text []byte `json:"-"`
}

// Mapping is a port that Nomad asks portmap to forward.
type Mapping struct {
	HostPort         int
	ContainerPort    uint16
	Protocol, HostIP string
}

// Host is the host's side of the mapping.
func (m Mapping) Host() inventory.HostPort {
	port := inventory.HostPort{Protocol: strings.ToLower(m.Protocol), Port: m.HostPort}
	if address, err := netip.ParseAddr(m.HostIP); err == nil {
		port.Address = address.String()
	}
	return port
}

// ReadEntry reads one file of the cache.
func ReadEntry(path string) (Entry, error) {
	text, err := limit.ReadText(path, limit.SmallFile)
	if err != nil {
		return Entry{}, err
	}
	return ParseEntry(text)
}

// ParseEntry parses the text of an entry.
func ParseEntry(text []byte) (Entry, error) {
	e := Entry{Text: text}
	if json.Unmarshal(text, &e) != nil || e.ContainerID == "" || e.NetworkName == "" || e.IfName == "" {
		return Entry{}, errors.New("it is not a whole cache entry")
	}
	_ = json.Unmarshal(e.CapabilityArgs["portMappings"], &e.Mappings) // A group need not have ports.
	return e, nil
}

// Reread returns the network's entry as it is now, or fs.ErrNotExist.
func Reread(n inventory.Network) (Entry, error) {
	if !n.FileIsLease() {
		if info, err := os.Stat(n.File); n.HalfMade && err == nil && info.Size() == 0 {
			return entryFor(n)
		}
		return ReadEntry(n.File)
	}
	switch holder, _, err := readLease(n.File); {
	case err != nil:
		return Entry{}, err
	case holder != string(n.Alloc):
		return Entry{}, fs.ErrNotExist
	}
	return entryFor(n)
}

// Describes reports whether the entry is of the attachment that was listed as n.
func (e Entry) Describes(n inventory.Network) bool {
	return e.ContainerID == string(n.Alloc) && e.NamespacePath() == n.NamespacePath && slices.Equal(e.Addresses(), n.Addresses)
}

// Plugins parses the configuration that the attachment was made with, and says where its leases are now.
func (e Entry) Plugins() (*libcni.NetworkConfigList, error) {
	list, err := libcni.NetworkConfFromBytes(e.Config)
	if err != nil { // The error may quote the configuration.
		return nil, errors.New("its network configuration does not parse")
	}
	return list, e.followMovedLeases(list)
}

// NamespacePath falls back on the result, because Nomad 1.5 records no netns.
func (e Entry) NamespacePath() string {
	path := e.NetNS
	for _, link := range e.Result.Interfaces {
		path = cmp.Or(path, link.Sandbox)
	}
	return path
}

// HardwareAddress is that of the interface in the namespace, if the plugins reported it.
func (e Entry) HardwareAddress() string {
	for _, link := range e.Result.Interfaces {
		if link.Name == e.IfName && link.Sandbox != "" {
			return link.Mac
		}
	}
	return ""
}

// HostInterface is the name of the host's end of the veth pair, if the plugins reported it.
func (e Entry) HostInterface(s Setup) string {
	for _, link := range e.Result.Interfaces {
		if link.Sandbox == "" && link.Name != s.Bridge() && link.Name != "lo" {
			return link.Name
		}
	}
	return ""
}

// BridgeMAC is the hardware address that the plugins' CHECK wants the bridge to have. It is empty
// unless the bridge is a gateway, since any other takes the address of one of its changing ports.
func (e Entry) BridgeMAC(s Setup) string {
	for _, link := range e.Result.Interfaces {
		if link.Sandbox == "" && link.Name == s.Bridge() && len(e.BridgeAddresses(s)) > 0 {
			return link.Mac
		}
	}
	return ""
}

// BridgeAddresses are the attachment's gateways, if the bridge itself has them.
func (e Entry) BridgeAddresses(s Setup) []netip.Prefix {
	if s.Bridge() == "" || !s.Link.IsGateway || s.Link.Vlan != 0 {
		return nil
	}
	var addresses []netip.Prefix
	for _, ip := range e.Result.IPs {
		if gateway, err := netip.ParseAddr(ip.Gateway); err == nil {
			addresses = append(addresses, netip.PrefixFrom(gateway, ip.Address.Bits()))
		}
	}
	return addresses
}

// Prefixes lists the attachment's addresses, with their prefix lengths.
func (e Entry) Prefixes() []netip.Prefix {
	var prefixes []netip.Prefix
	for _, ip := range e.Result.IPs {
		prefixes = append(prefixes, ip.Address)
	}
	return prefixes
}

// Addresses lists the attachment's addresses, without their prefix lengths.
func (e Entry) Addresses() []string {
	var addresses []string
	for _, ip := range e.Result.IPs {
		addresses = append(addresses, ip.Address.Addr().String())
	}
	return addresses
}

// ports also reports whether there are any, and none is bound to one address of the host.
func (e Entry) ports() (ports []int, anyAddress bool) {
	anyAddress = len(e.Mappings) > 0
	for _, mapping := range e.Mappings {
		ports, anyAddress = append(ports, mapping.HostPort), anyAddress && mapping.HostIP == ""
	}
	slices.Sort(ports)
	return slices.Compact(ports), anyAddress
}

func (e Entry) arg(name string) string {
	for _, arg := range e.CNIArgs {
		if arg[0] == name {
			return arg[1]
		}
	}
	return ""
}
