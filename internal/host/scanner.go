package host

import (
	"slices"

	"reaper/internal/inventory"
)

// Scope says whose helpers and tasks to look for.
type Scope struct {
	// AllocDirs are the spellings of the agent's alloc_dir.
	AllocDirs []string
	// CgroupParent is the agent's cgroup_parent, if it has one.
	CgroupParent string
	AgentUID     int
	// Skip is true for live allocations, which need no detail. It may be nil.
	Skip func(inventory.AllocID) bool
}

func (s Scope) skips(id inventory.AllocID) bool { return s.Skip != nil && s.Skip(id) }

func (s Scope) wants(task served) bool {
	return task.alloc != "" && slices.Contains(s.AllocDirs, task.allocDir) && !s.skips(task.alloc)
}

// Scanner finds Nomad's processes. The zero value is ready. It serves one caller at a time.
type Scanner struct{ names nameCache }

// Running finds the helpers and the process tasks of every allocation in scope, even one whose
// directory is deleted. It fails if a process cannot be read and has not ended.
func (s *Scanner) Running(scope Scope) (map[inventory.AllocID]inventory.Running, error) {
	named, err := s.names.nomads(false)
	if err != nil {
		return nil, err
	}
	found := map[inventory.AllocID]inventory.Running{}
	for _, pid := range named {
		helper, id, err := readHelper(pid, scope)
		if err := unlessEnded(pid, err); err != nil {
			return nil, err
		}
		if id != "" {
			found[id] = inventory.Running{Helpers: append(found[id].Helpers, helper)}
		}
	}
	if err := addTasks(found, scope); err != nil {
		return nil, err
	}
	return found, nil
}
