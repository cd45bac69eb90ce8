// Package cnitest makes CNI caches for unit tests.
package cnitest

import (
	"encoding/base64"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"testing"

	"reaper/internal/cni"
	"reaper/internal/inventory"
)

// Fixture is a cache with fake plugins, on a host whose firewall is fake too.
//
// A plugin logs its call, keeps its input in the file <command>-<plugin>.json, runs the script
// on-<command>-<plugin> if there is one, and fails if there is a file fail-<plugin>. The bridge
// plugin's DEL frees the leases that host-local would, unless there is a file read-only.
type Fixture struct {
	*cni.Cache
	Firewall *Firewall
	t        testing.TB
}

const plugin = `#!/bin/sh
cd %[2]s
input=$(tee "$CNI_COMMAND-%[1]s.json")
echo "$CNI_COMMAND %[1]s [$CNI_NETNS] $CNI_ARGS" $(echo "$input" | grep -o 'HostPort\|172.26.64.2/20' | sort) >>calls
test ! -e "on-$CNI_COMMAND-%[1]s" || . "./on-$CNI_COMMAND-%[1]s"
test ! -e fail-%[1]s || exit 1
leases=$(echo "$input" | sed -n 's/.*"dataDir":"\([^"]*\)".*/\1/p')
if [ "$CNI_COMMAND" = DEL ] && [ -n "$leases" ] && [ ! -e read-only ]; then
	grep -ls "$CNI_CONTAINERID" "$leases"/nomad/* | xargs rm -f
fi
test "$CNI_COMMAND" != ADD || sed "s|NETNS|$CNI_NETNS|" result
`

// New makes an empty cache.
func New(t testing.TB) Fixture {
	dir, firewall := t.TempDir(), &Firewall{}
	f := Fixture{&cni.Cache{
		Dir: dir, PluginDirs: []string{dir + "/bin"}, LeaseDirs: []string{dir + "/old"},
		ConfigDir: dir + "/config", NoteDir: dir + "/notes", Kernel: firewall, BridgeSubnets: []netip.Prefix{netip.MustParsePrefix("172.26.64.0/20")},
	}, firewall, t}
	for _, name := range []string{"bridge", "host-local", "static", "firewall", "portmap"} {
		f.Write("bin/"+name, fmt.Sprintf(plugin, name, dir))
	}
	return f
}

// Read returns a file below the cache's directory, or nothing.
func (f Fixture) Read(name string) string {
	text, _ := os.ReadFile(filepath.Join(f.Dir, name))
	return string(text)
}

// Remove removes files below the cache's directory.
func (f Fixture) Remove(names ...string) {
	f.t.Helper()
	for _, name := range names {
		if err := os.RemoveAll(filepath.Join(f.Dir, name)); err != nil {
			f.t.Fatal(err)
		}
	}
}

// Write writes a file below the cache's directory.
func (f Fixture) Write(name, text string) {
	f.t.Helper()
	path := filepath.Join(f.Dir, name)
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o700)); err != nil {
		f.t.Fatal(err)
	}
}

// Attach writes a lease, and an entry as Nomad 1.5 does, with the namespace only in the result.
func (f Fixture) Attach(id, address string) {
	f.Write("new/nomad/"+address, id+"\r\neth0")
	config := fmt.Sprintf(`{"cniVersion": "0.4.0", "name": "nomad", "plugins": [
		{"type": "bridge", "ipam": {"type": "host-local", "dataDir": "%s/new"}}, {"type": "firewall"},
		{"type": "portmap", "capabilities": {"portMappings": true}}]}`, f.Dir)
	f.Write("results/nomad-"+id+"-eth0", fmt.Sprintf(`{"kind": "cniCacheV1", "containerId": %q, "config": %q, "ifName": "eth0", "networkName": "nomad",
		"cniArgs": [["NOMAD_JOB_ID", "shop"]], "capabilityArgs": {"portMappings": [{"HostPort": 80}]},
		"result": {"cniVersion": "0.4.0", "interfaces": [{"name": "nomad"}, {"name": "eth0", "sandbox": "/ns"}],
			"ips": [{"version": "4", "address": "%s/20"}]}}`, id, base64.StdEncoding.EncodeToString([]byte(config)), address))
}

// List is Cache.List, which must succeed.
func (f Fixture) List() []inventory.Network {
	f.t.Helper()
	networks, err := f.Cache.List()
	if err != nil {
		f.t.Fatal(err)
	}
	return networks
}

// Calls has a line for each run of a plugin.
func (f Fixture) Calls() string { return f.Read("calls") }
