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

func (s Scope) has(task served) bool {
	return task.alloc != "" && slices.Contains(s.AllocDirs, task.allocDir)
}

// Scanner finds Nomad's processes. The zero value is ready. It serves one caller at a time.
type Scanner struct{ names nameCache }

// Running finds the helpers and the process tasks of every allocation in scope, even one whose
// directory is deleted. It fails if a process cannot be read and has not ended.
func (s *Scanner) Running(scope Scope) (inventory.Processes, error) {
	named, err := s.names.nomads(false)
	if err != nil {
		return inventory.Processes{}, err
	}
	found := inventory.Processes{Leftovers: map[inventory.AllocID]inventory.Running{}}
	live := map[inventory.AllocID][]inventory.Helper{}
	for _, pid := range named {
		helper, id, err := readHelper(pid, scope)
		switch {
		case unlessEnded(pid, err) != nil:
			return inventory.Processes{}, unlessEnded(pid, err)
		case helper.Program == "agent":
			found.LiveHelpers = live
		case id == "":
		case scope.skips(id):
			live[id] = append(live[id], helper)
		default:
			found.Leftovers[id] = inventory.Running{Helpers: append(found.Leftovers[id].Helpers, helper)}
		}
	}
	if err := addTasks(found.Leftovers, scope); err != nil {
		return inventory.Processes{}, err
	}
	return found, nil
}
