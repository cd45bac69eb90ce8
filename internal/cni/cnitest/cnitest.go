// Package cnitest makes CNI caches for unit tests.
package cnitest

import (
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"reaper/internal/cni"
	"reaper/internal/inventory"
)

// Fixture is a cache whose plugins only log their calls.
type Fixture struct {
	*cni.Cache
	t testing.TB
}

// New makes an empty cache.
func New(t testing.TB) Fixture {
	dir := t.TempDir()
	f := Fixture{&cni.Cache{Dir: dir, PluginDirs: []string{dir + "/bin"}, LeaseDirs: []string{dir + "/old"}}, t}
	for _, plugin := range []string{"bridge", "host-local", "firewall", "portmap"} {
		f.Write("bin/"+plugin, fmt.Sprintf(`#!/bin/sh
echo "$CNI_COMMAND %[1]s [$CNI_NETNS] $CNI_ARGS" $(grep -o 'HostPort\|172.26.64.2/20' | sort) >>%[2]s/calls
test ! -e %[2]s/fail-%[1]s`, plugin, dir))
	}
	return f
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
func (f Fixture) Calls() string {
	calls, _ := os.ReadFile(f.Dir + "/calls")
	return string(calls)
}
