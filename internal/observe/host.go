package observe

import (
	"context"
	"errors"
	"path/filepath"
	"slices"
	"time"

	"reaper/internal/inventory"
	"reaper/internal/policy"
)

func (ob *observation) listNetworks(ctx context.Context) {
	start := time.Now()
	networks, err := ob.Networks.List()
	ob.findNamespaces(networks)
	ob.snapshot.Networks = networks
	ob.record(inventory.Source{Name: inventory.SourceCNI, Address: ob.Networks.Address()}, start, err)

	// Read after the cache: Nomad deletes the rules first, so rules seen now without an entry
	// were not caught in the middle of a release.
	rules := ob.firewallRules(ctx)
	for id, count := range rules {
		ob.trace(id, func(t *inventory.Traces) { t.FirewallRules = count })
	}
	for i := range networks {
		networks[i].HasRules = rules[networks[i].Alloc] > 0
	}
}

func (ob *observation) listDirectories() {
	start := time.Now()
	var err error
	if dirs := ob.snapshot.Agent.AllocDirs; len(dirs) > 0 {
		var directories map[inventory.AllocID]string
		directories, err = ob.Host.Directories(dirs[0])
		for id, path := range directories {
			ob.trace(id, func(t *inventory.Traces) { t.Directory = path })
		}
	}
	ob.record(inventory.Source{Name: inventory.SourceHost}, start, err)
}

// traceSuspects reads the mounts and the processes that bear on the suspects.
func (ob *observation) traceSuspects(suspects []policy.Suspect) {
	if len(suspects) > 0 {
		start := time.Now()
		ob.record(inventory.Source{Name: inventory.SourceHost}, start, errors.Join(ob.traceMounts(suspects), ob.traceProcesses(suspects)))
	}
}

func (ob *observation) traceMounts(suspects []policy.Suspect) error {
	below, err := ob.Host.Mounts()
	if err != nil {
		return err
	}
	s := ob.snapshot
	for i := range s.Containers {
		if c := &s.Containers[i]; c.IsCSIPlugin() {
			c.CSIMounted = inventory.FactOf(slices.ContainsFunc(c.CSIRoots, func(root string) bool { return len(below(root)) > 0 }))
		}
	}
	for _, suspect := range suspects {
		if dir := s.Traces[suspect.ID].Directory; dir != "" {
			ob.trace(suspect.ID, func(t *inventory.Traces) { t.SecretsMounts = secrets(below(dir)) })
		}
	}
	return nil
}

// secrets picks the tmpfs mounts that Nomad makes for a task's secrets.
func secrets(mounts []string) []string {
	return slices.DeleteFunc(mounts, func(mount string) bool {
		name := filepath.Base(mount)
		return name != "secrets" && name != "private"
	})
}

func (ob *observation) traceProcesses(suspects []policy.Suspect) error {
	s := ob.snapshot
	bearers := ob.Rules.Prestart || ob.Thorough || s.EngineSilent()
	users := map[uint64][]inventory.AllocID{}
	for _, suspect := range suspects {
		for _, inode := range suspect.Namespaces {
			users[inode] = append(users[inode], suspect.ID)
		}
	}
	var processes map[inventory.AllocID][]inventory.Process
	if len(users) > 0 || bearers {
		var err error
		if processes, err = ob.Host.Processes(users, bearers); err != nil {
			return err
		}
	}
	for _, suspect := range suspects {
		ob.trace(suspect.ID, func(t *inventory.Traces) { t.Scanned, t.Processes = true, processes[suspect.ID] })
	}
	return nil
}
