package observe

import (
	"context"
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
		ob.readHost(func() error { return ob.readUsers(awaited.Users) })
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

func (ob *observation) readUsers(ids map[inventory.AllocID]bool) error {
	s := ob.snapshot
	dirs := map[inventory.AllocID]string{}
	for id := range ids { // Helpers keep the files of a deleted directory open.
		dirs[id] = filepath.Join(s.Agent.AllocDirs[0], string(id))
	}
	users, err := ob.Host.Users(dirs, s.Containers)
	if err != nil {
		return err
	}
	for id := range ids {
		ob.trace(id, func(t *inventory.Traces) { t.UsersRead, t.Users = true, users[id] })
	}
	return nil
}
