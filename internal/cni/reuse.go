package cni

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/containernetworking/cni/libcni"

	"reaper/internal/inventory"
)

// OwnsAddresses reports whether the entry's addresses are surely still its own. After a reboot the
// leases start afresh, and a dead allocation's address is the first to be given out again.
//
// With host-local it is not enough that nobody else has the address yet, since Nomad may lease it
// at any moment. Only the entry's own lease keeps that from happening, and the plugins run in
// reverse, so the lease is the last thing to go.
func (c *Cache) OwnsAddresses(e Entry, file string, list *libcni.NetworkConfigList) bool {
	addresses := e.Addresses()
	files, err := c.files()
	shares := func(other cachedFile) bool {
		return other.path != file && slices.ContainsFunc(other.entry.Addresses(), func(a string) bool { return slices.Contains(addresses, a) })
	}
	if err != nil || slices.ContainsFunc(files, shares) {
		return false
	}

	dirs, leased := slices.Clone(c.LeaseDirs), false
	for _, plugin := range list.Plugins {
		leased = leased || plugin.Network.IPAM.Type == "host-local"
		if dir := optionsOf(plugin).IPAM.DataDir; dir != "" {
			dirs = append(dirs, dir)
		}
	}
	for _, address := range addresses {
		holders, err := leaseHolders(dirs, address)
		if err != nil || leased && len(holders) == 0 || slices.ContainsFunc(holders, func(id string) bool { return id != e.ContainerID }) {
			return false
		}
	}
	return true
}

// Attached reports whether the allocation has an entry for the network that the rules are of, or
// the lease that marks a half-made one. Such rules go with that network, and not by themselves.
func (c *Cache) Attached(id inventory.AllocID, rules inventory.RuleSet) (bool, error) {
	files, err := c.files()
	if err != nil {
		return false, err
	}
	for _, f := range files {
		if f.entry.ContainerID == string(id) && (rules.Network == "" || rules.Network == f.entry.NetworkName) {
			return true, nil
		}
	}
	if rules.Network != BridgeNetwork {
		return false, nil
	}
	for _, address := range rules.Addresses {
		if holders, err := leaseHolders(c.LeaseDirs, address); err != nil || slices.Contains(holders, string(id)) {
			return err == nil, err
		}
	}
	return false, nil
}

// leaseHolders lists who has a lease on the address, in any network.
func leaseHolders(dirs []string, address string) ([]string, error) {
	var holders []string
	for _, dir := range dirs {
		networks, err := os.ReadDir(dir)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		for _, network := range networks {
			holder, _, err := readLease(filepath.Join(dir, network.Name(), address))
			if !network.IsDir() || errors.Is(err, fs.ErrNotExist) {
				continue
			}
			// A lease that cannot be read has a holder all the same.
			holders = append(holders, holder)
		}
	}
	return holders, nil
}
