package cni

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/containernetworking/cni/libcni"
)

// addressReused reports whether another attachment or lease may have one of the entry's addresses.
// After a reboot the leases start afresh, and a dead allocation's address is the first given out.
func (c *Cache) addressReused(e entry, file string, list *libcni.NetworkConfigList) bool {
	addresses := e.addresses()
	files, err := c.files()
	if err != nil {
		return true
	}
	for _, path := range files {
		other, err := readEntry(path)
		if path != file && err == nil && slices.ContainsFunc(other.addresses(), func(a string) bool { return slices.Contains(addresses, a) }) {
			return true
		}
	}

	dirs := slices.Clone(c.LeaseDirs)
	for _, plugin := range list.Plugins {
		if dir := optionsOf(plugin).IPAM.DataDir; dir != "" {
			dirs = append(dirs, dir)
		}
	}
	return slices.ContainsFunc(dirs, func(dir string) bool { return leasedToOther(dir, addresses, e.ContainerID) })
}

// leasedToOther reads host-local's files: <dir>/<network>/<address>, which start with the holder's ID.
func leasedToOther(dir string, addresses []string, id string) bool {
	networks, err := os.ReadDir(dir)
	if err != nil {
		return !errors.Is(err, fs.ErrNotExist)
	}
	for _, network := range networks {
		for _, address := range addresses {
			lease, err := os.ReadFile(filepath.Join(dir, network.Name(), address))
			if network.IsDir() && !errors.Is(err, fs.ErrNotExist) && !strings.HasPrefix(string(lease), id) {
				return true
			}
		}
	}
	return false
}

// options are the settings of a plugin that bear on a release.
type options struct {
	IPMasq bool
	IPAM   struct{ DataDir string }
}

func optionsOf(plugin *libcni.PluginConfig) options {
	var o options
	_ = json.Unmarshal(plugin.Bytes, &o) // A third party's plugin may use these names for other things.
	return o
}
