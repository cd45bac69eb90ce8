package observe

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"

	"reaper/internal/inventory"
	"reaper/internal/policy"
)

// readAwaited reads the evidence that is too costly to read unless an action waits for it. It
// reports whether there is any action.
func (ob *observation) readAwaited(ctx context.Context, suspects []policy.Suspect) bool {
	s := ob.snapshot
	mayAct := func(suspect policy.Suspect) bool { return !suspect.ClientOnly }
	if !ob.Thorough && !slices.ContainsFunc(suspects, mayAct) {
		return false
	}
	awaited := policy.Awaited(s, ob.Inputs, s.Taken)
	if ob.Thorough {
		awaited.Binds = true
		for _, c := range s.Containers {
			awaited.Links[c.Socket] = true
		}
		for id, traces := range s.Traces {
			if traces.TasksRead {
				awaited.Users[id] = true
			}
		}
	}
	ob.readLinks(ctx, awaited)
	if len(awaited.Users) > 0 {
		ob.readHost(func() error { return ob.readUsers(ctx, awaited.Users, awaited.Binds) })
	}
	return awaited.Actions
}

// readLinks finds out what the containers that were not inspected have joined, and what they bind.
func (ob *observation) readLinks(ctx context.Context, awaited policy.Outstanding) {
	if len(awaited.Links) == 0 && !awaited.Binds {
		return
	}
	s := ob.snapshot
	takeLinks := func(c *inventory.Container, described inventory.Container) {
		c.DependsOn, c.Binds, c.LinksRead = described.DependsOn, described.Binds, true
	}
	wanted := map[string]bool{}
	for i := range s.Containers {
		c := &s.Containers[i]
		if remembered, ok := ob.memory.links[c.ID]; ok && !c.LinksKnown() {
			takeLinks(c, remembered)
		}
		mayHaveJoined := awaited.Links[c.Socket] && (c.State.Running() || c.Engine == inventory.Podman)
		mayBind := awaited.Binds && c.Engine != inventory.Docker // Docker's listing has the binds.
		wanted[c.ID] = !c.LinksKnown() && (mayHaveJoined || mayBind)
	}
	ob.inspectEach(ctx, wanted, takeLinks)

	ob.memory.links = map[string]inventory.Container{}
	for _, c := range s.Containers {
		if c.LinksRead && !c.NoStorage {
			ob.memory.links[c.ID] = inventory.Container{DependsOn: c.DependsOn, Binds: c.Binds}
		}
	}
}

// listVolumes leaves out an engine that has failed already, which keeps every directory as it is.
func (ob *observation) listVolumes(ctx context.Context) (all []inventory.Volume, err error) {
	for _, engine := range ob.Engines {
		source := sourceOf(engine)
		if ob.snapshot.Failed(source.Name) {
			continue
		}
		volumes, err := engine.Volumes(ctx)
		if err != nil {
			return nil, fmt.Errorf("list the volumes of %s: %w", source.Name, err)
		}
		all = append(all, volumes...)
	}
	return all, nil
}

func (ob *observation) readUsers(ctx context.Context, ids map[inventory.AllocID]bool, withVolumes bool) (err error) {
	var volumes []inventory.Volume
	if withVolumes {
		if volumes, err = ob.listVolumes(ctx); err != nil {
			return err
		}
	}
	s := ob.snapshot
	dirs := map[inventory.AllocID]string{}
	for id := range ids { // Helpers keep the files of a deleted directory open.
		dirs[id] = filepath.Join(s.Agent.AllocDirs[0], string(id))
	}
	users, err := ob.Host.Users(dirs, s.Containers, volumes...)
	if err != nil {
		return err
	}
	for id := range ids {
		ob.trace(id, func(t *inventory.Traces) { t.UsersRead, t.Users = true, users[id] })
	}
	return nil
}
