package observe

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"reaper/internal/inventory"
	"reaper/internal/policy"
)

// readNeeded reads the evidence that is too costly to read unless a decision waits for it: it decides,
// reads what the holds ask for, and decides again. Each thing is read once, even if that fails.
// It reports whether an action waits only for the pause switches, which are read last.
func (ob *observation) readNeeded(ctx context.Context) (actsSoon bool) {
	s, read := ob.snapshot, map[policy.Need]bool{{Evidence: policy.PauseSwitches}: true}
	if ob.Thorough {
		ob.read(ctx, everyNeed(s))
	}
	for {
		needs := policy.Needs(s, ob.Inputs, s.Taken)
		unread := slices.DeleteFunc(slices.Collect(maps.Keys(needs)), func(need policy.Need) bool { return read[need] })
		if len(unread) == 0 {
			return needs[policy.Need{Evidence: policy.PauseSwitches}]
		}
		ob.read(ctx, unread)
		maps.Copy(read, needs)
	}
}

// everyNeed is all that a decision could ask for, under any settings.
func everyNeed(s *inventory.Snapshot) (needs []policy.Need) {
	for _, c := range s.Containers {
		needs = append(needs, policy.Need{Evidence: policy.Links, Socket: c.Socket})
	}
	for id, traces := range s.Traces {
		if traces.TasksRead {
			needs = append(needs, policy.Need{Evidence: policy.Users, Alloc: id, Binds: true})
		}
	}
	return needs
}

func (ob *observation) read(ctx context.Context, needs []policy.Need) {
	s := ob.snapshot
	sockets, dirs := map[string]bool{}, map[inventory.AllocID]string{}
	binds := false
	for _, need := range needs {
		binds = binds || need.Binds
		if need.Evidence == policy.Links {
			sockets[need.Socket] = true
		} else { // Helpers keep the files of a deleted directory open.
			dirs[need.Alloc] = cmp.Or(s.Traces[need.Alloc].Directory, filepath.Join(s.Agent.AllocDirs[0], string(need.Alloc)))
		}
	}
	ob.readLinks(ctx, sockets, binds)
	if len(dirs) > 0 {
		ob.readHost(func() error { return ob.readUsers(ctx, dirs, binds) })
	}
}

// readLinks finds out what the containers that were not inspected have joined on those sockets, and
// with binds, what they bind on any.
func (ob *observation) readLinks(ctx context.Context, sockets map[string]bool, binds bool) {
	s := ob.snapshot
	ob.memory.links.recall(s.Containers)
	defer func() { ob.memory.links = rememberLinks(s.Containers) }()
	wanted := map[string]bool{}
	for _, c := range s.Containers {
		mayHaveJoined := sockets[c.Socket] && (c.State.Running() || c.Engine == inventory.Podman)
		mayBind := binds && c.Engine != inventory.Docker // Docker's listing has the binds.
		wanted[c.ID] = !c.LinksKnown() && (mayHaveJoined || mayBind)
	}
	ob.inspectEach(ctx, wanted, takeLinks)

}

func (ob *observation) readUsers(ctx context.Context, dirs map[inventory.AllocID]string, withVolumes bool) error {
	var volumes []inventory.Volume
	for _, engine := range ob.Engines {
		// An engine that has failed already keeps every directory as it is.
		if name := sourceOf(engine).Name; withVolumes && !ob.snapshot.Failed(name) {
			more, err := engine.Volumes(ctx)
			if err != nil {
				return fmt.Errorf("list the volumes of %s: %w", name, err)
			}
			volumes = append(volumes, more...)
		}
	}
	users, err := ob.Host.Users(dirs, ob.snapshot.Containers, volumes...)
	if err != nil {
		return err
	}
	for id := range dirs {
		ob.trace(id, func(t *inventory.Traces) { t.UsersRead, t.Users = true, users[id] })
	}
	return nil
}
