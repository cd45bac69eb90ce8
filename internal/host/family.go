package host

import (
	"iter"

	"reaper/internal/inventory"
)

// family is one reading of every process that runs, and of whose child it is.
type family struct {
	byPID    map[int]process
	children map[int][]process
}

func readFamily() (*family, error) {
	all, err := listProcesses()
	if err != nil {
		return nil, err
	}
	f := &family{byPID: make(map[int]process, len(all)), children: map[int][]process{}}
	for _, l := range all {
		p, alive, err := readProcess(l.pid)
		if err != nil {
			return nil, err
		}
		if alive {
			f.byPID[p.PID] = p
		}
	}
	for _, p := range f.byPID {
		if parent, ok := f.byPID[p.parent]; ok && parent.mayBeParentOf(p) {
			f.children[p.parent] = append(f.children[p.parent], p)
		}
	}
	return f, nil
}

// mayBeParentOf is false for a process that took over the parent's number between two reads.
func (p process) mayBeParentOf(child process) bool { return p.StartTicks <= child.StartTicks }

// addTree adds that very process, if it still runs, and all that descend from it.
func (f *family) addTree(to map[int]process, id inventory.ProcessID) {
	p, runs := f.byPID[id.PID]
	if _, added := to[id.PID]; added || !runs || p.ProcessID != id {
		return
	}
	to[p.PID] = p
	for _, child := range f.children[p.PID] {
		f.addTree(to, child.ProcessID)
	}
}

// lineage yields a process and then its ancestors, as far as they can be read.
func lineage(pid int) iter.Seq[process] {
	return func(yield func(process) bool) {
		p, alive, _ := readProcess(pid)
		for alive && yield(p) && p.parent > 0 {
			child := p
			p, alive, _ = readProcess(child.parent)
			alive = alive && p.mayBeParentOf(child)
		}
	}
}

// HasChildren reports whether any process that runs is a child of this one.
func (Host) HasChildren(id inventory.ProcessID) (bool, error) {
	f, err := readFamily()
	if err != nil {
		return false, err
	}
	return len(f.children[id.PID]) > 0, nil
}
