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

// Scanner finds Nomad's processes, and remembers from one look to the next what cannot change.
// The zero value is ready. It serves one caller at a time.
type Scanner struct {
	// known has every process of the last scan. It is nil for one that is not named like Nomad.
	known map[listed]*nomadProcess
}

// scan lists the processes that are named like Nomad. Unless afresh, it reads the names of new
// processes only. That finds every helper, which has the agent's name from its first moment, but
// not an agent that a script has become since.
func (s *Scanner) scan(afresh bool) ([]listed, error) {
	all, err := listProcesses()
	if err != nil {
		return nil, err
	}
	found, err := onEveryCore(all, func(l listed) (*nomadProcess, error) { return s.recognise(l, afresh) })
	if err != nil {
		return nil, err
	}
	s.known = make(map[listed]*nomadProcess, len(all))
	var named []listed
	for i, l := range all {
		if s.known[l] = found[i]; found[i] != nil {
			named = append(named, l)
		}
	}
	return named, nil
}

// recognise is nil for a process that is not named like Nomad.
func (s *Scanner) recognise(l listed, afresh bool) (*nomadProcess, error) {
	n, seen := s.known[l]
	seen = seen && l.inode > 1 // The kernel lists inode 1 when it could not make one.
	if seen && !afresh {
		return n, nil
	}
	if isNomad, err := readNamedNomad(l.pid); !isNomad {
		return nil, unlessEnded(l.pid, err)
	}
	if !seen || n == nil {
		n = &nomadProcess{}
	}
	return n, nil
}

// Running finds the helpers and the process tasks of every allocation in scope, even one whose
// directory is deleted. It fails if a process cannot be read and has not ended.
func (s *Scanner) Running(scope Scope) (map[inventory.AllocID]inventory.Running, error) {
	named, err := s.scan(false)
	if err != nil {
		return nil, err
	}
	found := map[inventory.AllocID]inventory.Running{}
	for _, l := range named {
		n := s.known[l]
		helper, ours, err := n.helper(l.pid, scope)
		if err := unlessEnded(l.pid, err); err != nil {
			return nil, err
		}
		if ours {
			found[n.served.alloc] = inventory.Running{Helpers: append(found[n.served.alloc].Helpers, helper)}
		}
	}
	if err := addTasks(found, scope); err != nil {
		return nil, err
	}
	return found, nil
}
