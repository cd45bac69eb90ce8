package observe

import (
	"slices"

	"reaper/internal/inventory"
	"reaper/internal/policy"
)

// traceSuspects reads the mounts, the processes and the directories that bear on the suspects.
func (ob *observation) traceSuspects(suspects []policy.Suspect) {
	s := ob.snapshot
	for _, suspect := range suspects {
		ob.trace(suspect.ID, func(t *inventory.Traces) { t.TasksRead = ob.tasksRead && !s.Listed[suspect.ID].Live() })
	}
	suspects = slices.DeleteFunc(slices.Clone(suspects), func(suspect policy.Suspect) bool { return suspect.ClientOnly })
	if len(suspects) == 0 {
		return
	}
	listed := map[inventory.AllocID]string{}
	for _, suspect := range suspects {
		if a, dir := s.Listed[suspect.ID], s.Traces[suspect.ID].Directory; a.ID != "" && !a.Live() && dir != "" {
			listed[suspect.ID] = dir
		}
	}
	ob.readHost(func() error { return ob.readContents(listed) })
	ob.readHost(ob.traceVolumes)
	ob.readHost(func() error { return ob.traceProcesses(suspects) })
}

// traceVolumes finds the CSI plugins that have volumes mounted.
func (ob *observation) traceVolumes() error {
	s := ob.snapshot
	if !slices.ContainsFunc(s.Containers, inventory.Container.IsCSIPlugin) {
		return nil
	}
	below, err := ob.Host.Mounts()
	if err != nil {
		return err
	}
	for i := range s.Containers {
		if c := &s.Containers[i]; c.IsCSIPlugin() {
			for _, root := range c.CSIRoots {
				c.CSIMounts = append(c.CSIMounts, below(root)...)
			}
			c.CSIMounted = inventory.FactOf(len(c.CSIMounts) > 0)
		}
	}
	return nil
}

func (ob *observation) traceProcesses(suspects []policy.Suspect) error {
	s := ob.snapshot
	bearers := ob.Inputs.Prestart || ob.Thorough || s.EngineSilent()
	users := map[uint64][]inventory.AllocID{}
	for _, suspect := range suspects {
		bearers = bearers || suspect.Bearers
		for _, inode := range suspect.Namespaces {
			users[inode] = append(users[inode], suspect.ID)
		}
	}
	// Only what has no directory can be taken for this agent's when it is another's.
	if slices.ContainsFunc(suspects, func(suspect policy.Suspect) bool { return s.Traces[suspect.ID].Directory == "" }) {
		mayHave, err := ob.Agent.Neighbours()
		if err != nil {
			return err
		}
		for _, suspect := range suspects {
			ob.trace(suspect.ID, func(t *inventory.Traces) { t.MaybeNeighbours = mayHave(suspect.ID) })
		}
	}
	var processes map[inventory.AllocID][]inventory.Process
	if len(users) > 0 || bearers {
		var err error
		if processes, err = ob.Host.Processes(users, bearers, s.Containers); err != nil {
			return err
		}
	}
	for _, suspect := range suspects {
		ob.trace(suspect.ID, func(t *inventory.Traces) { t.Scanned, t.Processes = true, processes[suspect.ID] })
	}
	return nil
}

// traceBareNamespaces finds the namespaces of the allocations that are not live and have no network.
func (ob *observation) traceBareNamespaces() error {
	s := ob.snapshot
	if s.Listed == nil {
		return nil
	}
	files, err := ob.Host.NamespaceFiles()
	for _, n := range s.Networks {
		delete(files, n.Alloc)
	}
	for id := range files {
		if !s.Listed[id].Live() {
			namespace := ob.Host.Namespace(id.NamespaceFile())
			if namespace.Exists == inventory.Yes {
				namespace.Wired = ob.Host.Wired(id.NamespaceFile())
			}
			ob.trace(id, func(t *inventory.Traces) { t.BareNamespace = namespace })
		}
	}
	return err
}

// traceNamespaceFiles also drops a bare namespace that has gone since it was found.
func (ob *observation) traceNamespaceFiles(suspects []policy.Suspect) error {
	files, err := ob.Host.NamespaceFiles()
	if err != nil {
		return err
	}
	for _, suspect := range suspects {
		ob.trace(suspect.ID, func(t *inventory.Traces) {
			if t.NamespaceFile = inventory.FactOf(files[suspect.ID]); !files[suspect.ID] {
				t.BareNamespace = inventory.Namespace{}
			}
		})
	}
	return nil
}
