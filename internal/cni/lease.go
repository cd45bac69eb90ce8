package cni

import (
	"cmp"
	"encoding/json"
	"errors"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/containernetworking/cni/libcni"
)

// defaultLeaseDir is where host-local keeps leases unless it is given a dataDir.
const defaultLeaseDir = "/var/lib/cni/networks"

// movedLeaseDir is where Nomad has kept the leases of its own network since 1.9.4.
const movedLeaseDir = "/var/run/cni"

// followMovedLeases points host-local at movedLeaseDir, if the attachment holds its lease there.
// An agent that is upgraded moves the leases, and leaves the cached configurations as they were.
func (e Entry) followMovedLeases(list *libcni.NetworkConfigList) error {
	if list.Name != BridgeNetwork || len(e.Result.IPs) == 0 {
		return nil
	}
	for i, plugin := range list.Plugins {
		if plugin.Network.IPAM.Type != "host-local" || optionsOf(plugin).IPAM.DataDir != "" {
			continue
		}
		// A lease that cannot be read is not known to have moved.
		if moved, _ := e.holds(filepath.Join(movedLeaseDir, list.Name, e.Addresses()[0])); !moved {
			continue
		}
		var config struct{ IPAM map[string]json.RawMessage }
		err := json.Unmarshal(plugin.Bytes, &config)
		if err == nil {
			config.IPAM["dataDir"] = json.RawMessage(`"` + movedLeaseDir + `"`)
			list.Plugins[i], err = libcni.InjectConf(plugin, map[string]any{"ipam": config.IPAM})
		}
		if err != nil {
			return errors.New("its network configuration does not parse")
		}
	}
	return nil
}

// readLease reads one of host-local's files, which is named after its address.
func readLease(path string) (holder, ifName string, err error) {
	lease, err := os.ReadFile(path)
	holder, ifName, _ = strings.Cut(string(lease), "\n")
	return strings.TrimSpace(holder), strings.TrimSpace(ifName), err
}

// leaseDirs lists the directories in which the configuration has host-local keep its leases.
func leaseDirs(list *libcni.NetworkConfigList) []string {
	var dirs []string
	for _, plugin := range list.Plugins {
		if plugin.Network.IPAM.Type == "host-local" {
			dirs = append(dirs, filepath.Join(cmp.Or(optionsOf(plugin).IPAM.DataDir, defaultLeaseDir), list.Name))
		}
	}
	return dirs
}

// Leases lists the files by which the attachment holds its addresses now.
func (e Entry) Leases() ([]string, error) {
	list, err := e.Plugins()
	if err != nil {
		return nil, err
	}
	var held []string
	for _, dir := range leaseDirs(list) {
		for _, address := range e.Addresses() {
			path := filepath.Join(dir, address)
			switch holds, err := e.holds(path); {
			case err != nil:
				return nil, err
			case holds:
				held = append(held, path)
			}
		}
	}
	return held, nil
}

// HoldsOtherLease reports whether the allocation's interface has leased an address that is not the
// entry's. That is the first sign of a new attachment, whose own entry is written last.
func (e Entry) HoldsOtherLease() (bool, error) {
	list, err := e.Plugins()
	if err != nil {
		return false, err
	}
	for _, dir := range leaseDirs(list) {
		leases, err := os.ReadDir(dir)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return false, err
		}
		for _, lease := range leases {
			if _, err := netip.ParseAddr(lease.Name()); err != nil || slices.Contains(e.Addresses(), lease.Name()) {
				continue
			}
			if holds, err := e.holds(filepath.Join(dir, lease.Name())); holds || err != nil {
				return holds, err
			}
		}
	}
	return false, nil
}

func (e Entry) holds(lease string) (bool, error) {
	holder, ifName, err := readLease(lease)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	// Old versions of host-local record no interface.
	return holder == e.ContainerID && (ifName == e.IfName || ifName == ""), err
}
