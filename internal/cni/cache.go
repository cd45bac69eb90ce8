// Package cni reads what CNI keeps of allocations' networks. It changes nothing.
package cni

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/containernetworking/cni/libcni"
	"github.com/containernetworking/cni/pkg/invoke"

	"reaper/internal/inventory"
)

// Cache is a host's CNI cache, with the plugins that can undo its entries.
type Cache struct {
	// Dir holds the results directory.
	Dir string
	// PluginDirs is the agent's cni_path.
	PluginDirs []string
	// LeaseDirs are the data directories that host-local may have been given.
	LeaseDirs []string
	// BridgeSubnets are those of the agent's own network.
	BridgeSubnets []netip.Prefix
	// ConfigDir is the agent's cni_config_dir.
	ConfigDir string
	// NoteDir holds the notes of the repairs that have begun. It must not outlast a reboot.
	NoteDir string
	// Kernel is nil for the running one.
	Kernel Kernel
	// Parsed and LastReading, unless nil, are what has been read of the entries and of the firewall.
	Parsed      *Parsed
	LastReading *LastReading
}

// Address is the directory of the cache's entries.
func (c *Cache) Address() string { return filepath.Join(c.Dir, "results") }

// files reads the whole cache, which Podman and containerd share.
func (c *Cache) files() ([]cachedFile, error) {
	entries, err := os.ReadDir(c.Address())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var files []string
	for _, e := range entries {
		// A hidden file is a repair's draft of an entry.
		if e.Type().IsRegular() && !strings.HasPrefix(e.Name(), ".") {
			files = append(files, filepath.Join(c.Address(), e.Name()))
		}
	}
	return cmp.Or(c.Parsed, new(Parsed)).read(files), nil
}

const uuid = `[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}`

// entryName matches <network>-<UUID>-<interface>. Podman and containerd, which share the cache,
// use IDs of another form.
var entryName = regexp.MustCompile(`^(.+)-(` + uuid + `)-(.+)$`)

// List reads the attachments that belong to allocations. Their namespaces are left unknown.
func (c *Cache) List() ([]inventory.Network, error) {
	files, err := c.files()
	if err != nil {
		return nil, err
	}
	noted, err := c.noted()
	if err != nil {
		return nil, err
	}
	var networks, unwritten []inventory.Network
	// Nearly every entry has the same configuration.
	checked := map[string]inventory.Network{}
	for _, f := range files {
		file, e, err := f.path, f.entry, f.err
		match := entryName.FindStringSubmatch(filepath.Base(file))
		if match == nil {
			continue
		}
		switch {
		case errors.Is(err, fs.ErrNotExist): // Nomad has just released it.
			continue
		case errors.Is(err, fs.ErrPermission):
			return nil, fmt.Errorf("%w; run reaper as root", err)
		case f.isUnwritten():
			unwritten = append(unwritten, c.unwritten(f, inventory.AllocID(match[2]), match[3]))
			continue
		case err != nil:
			networks = append(networks, inventory.Network{Alloc: inventory.AllocID(match[2]), File: file, Damage: err.Error()})
			continue
		case e.ContainerID != match[2]:
			continue
		}
		n, seen := checked[string(e.Config)]
		if !seen {
			n = c.check(e.Config)
			checked[string(e.Config)] = n
		}
		n.Alloc, n.File, n.Created = inventory.AllocID(e.ContainerID), file, f.info.ModTime().UTC()
		n.Name, n.Interface, n.Addresses, n.NamespacePath = e.NetworkName, e.IfName, e.Addresses(), e.NamespacePath()
		n.Job = inventory.Job{ID: e.arg("NOMAD_JOB_ID"), Namespace: e.arg("NOMAD_NAMESPACE")}
		n.Ports, n.AnyAddress = e.ports()
		for _, m := range e.Mappings {
			n.HostPorts = append(n.HostPorts, m.Host())
		}
		if noted[filepath.Base(file)] {
			note, err := c.ReadNote(file)
			whole, _ := ReadEntry(file) // If it cannot be read its Text is empty, which no note covers.
			n.RepairBegun = err == nil && note.Covers(whole)
		}
		networks = append(networks, n)
	}
	return slices.Concat(networks, c.halfMade(networks), unwritten), nil
}

// check finds what would keep a network of that configuration from being released.
func (c *Cache) check(config []byte) inventory.Network {
	list, err := libcni.NetworkConfFromBytes(config)
	if err != nil {
		return inventory.Network{Damage: "its network configuration does not parse"}
	}
	var needed []string
	for _, plugin := range list.Plugins {
		needed = append(needed, plugin.Network.Type, plugin.Network.IPAM.Type)
	}
	return inventory.Network{MissingPlugins: c.Missing(needed...)}
}

// Missing lists those of the plugins that are in none of the plugin directories.
func (c *Cache) Missing(plugins ...string) []string {
	var missing []string
	for _, name := range plugins {
		if _, err := invoke.FindInPath(name, c.PluginDirs); err != nil && name != "" && !slices.Contains(missing, name) {
			missing = append(missing, name)
		}
	}
	return missing
}
