package host

import (
	"cmp"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"sync"

	"reaper/internal/inventory"
)

// taskKey names one task of one allocation.
type taskKey struct {
	alloc inventory.AllocID
	name  string
}

// taskLook is one look at process tasks.
type taskLook struct {
	scope     Scope
	hierarchy Hierarchy
	// family is read only once some task has a process, which an idle pass never finds.
	family func() (*family, error)
}

func newTaskLook(scope Scope) taskLook {
	return taskLook{scope: scope, hierarchy: Host{}.Hierarchy(), family: sync.OnceValues(readFamily)}
}

// addTasks adds the process tasks to the helpers that were found.
func addTasks(found map[inventory.AllocID]inventory.Running, scope Scope) error {
	look := newTaskLook(scope)
	cgroups, untied, err := look.namedCgroups(found)
	if err != nil {
		return err
	}
	add := func(id inventory.AllocID, task inventory.ProcessTask) {
		running := found[id]
		running.Tasks = append(running.Tasks, task)
		found[id] = running
	}
	executors := map[taskKey][]inventory.ProcessID{}
	for key := range cgroups {
		executors[key] = nil
	}
	for id, running := range found {
		for _, helper := range running.Helpers {
			if key := (taskKey{id, helper.Task}); helper.Program == inventory.Executor {
				executors[key] = append(executors[key], helper.ProcessID)
			}
		}
	}
	byName := func(a, b taskKey) int { return cmp.Compare(a.name, b.name) }
	for _, key := range slices.SortedFunc(maps.Keys(executors), byName) {
		task, err := look.task(key, cgroups[key], executors[key])
		if err != nil {
			return err
		}
		if task.Cgroup != "" || len(task.Members) > 0 {
			add(key.alloc, task)
		}
	}
	for _, key := range slices.SortedFunc(maps.Keys(untied), byName) {
		add(key.alloc, inventory.ProcessTask{Name: key.name, Cgroup: untied[key], Untied: true})
	}
	return nil
}

// namedCgroups finds the cgroups that bear the ID of an allocation of this alloc_dir, and those of any
// other allocation if all of them are empty.
func (l taskLook) namedCgroups(found map[inventory.AllocID]inventory.Running) (tied, untied map[taskKey]string, err error) {
	tied, untied = map[taskKey]string{}, map[taskKey]string{}
	occupied := map[inventory.AllocID]bool{}
	for _, parent := range l.hierarchy.parents(l.scope) {
		names, err := l.hierarchy.tasksIn(parent)
		if err != nil {
			return nil, nil, err
		}
		for _, name := range names {
			id, task, ok := l.hierarchy.taskOf(name)
			if !ok || l.scope.skips(id) {
				continue
			}
			// Every agent on a host uses the same parents, so the name alone proves nothing.
			key, cgroup := taskKey{id, task}, parent+"/"+name
			if len(found[id].Helpers) > 0 || l.hasDirectory(id) {
				tied[key] = cgroup
				continue
			}
			pids, err := l.hierarchy.PIDs(cgroup)
			if err != nil {
				return nil, nil, err
			}
			occupied[id] = occupied[id] || len(pids) > 0
			switch writes, err := l.writesToFIFO(key, pids); {
			case err != nil:
				return nil, nil, err
			case writes:
				tied[key] = cgroup
			default:
				untied[key] = cgroup
			}
		}
	}
	maps.DeleteFunc(untied, func(key taskKey, _ string) bool { return occupied[key.alloc] })
	return tied, untied, nil
}

func (l taskLook) hasDirectory(id inventory.AllocID) bool {
	isIn := func(parent string) bool {
		info, err := os.Lstat(filepath.Join(parent, string(id)))
		return err == nil && info.IsDir()
	}
	return slices.ContainsFunc(l.scope.AllocDirs, func(dir string) bool { return isIn(dir) || isIn(filepath.Join(dir, inventory.SavedDir)) })
}

// writesToFIFO reports whether the output of one of the processes goes to the task's FIFO in this alloc_dir.
func (l taskLook) writesToFIFO(key taskKey, pids []int) (bool, error) {
	for _, pid := range pids {
		for _, link := range []string{"fd/1", "fd/2"} {
			name, err := readLink(pid, link)
			if err := unlessEnded(pid, err); err != nil {
				return false, err
			}
			s, ok := servedBy(name)
			if ok && fifoName.MatchString(path.Base(name)) && l.scope.has(s) && key == (taskKey{s.alloc, s.task}) {
				return true, nil
			}
		}
	}
	return false, nil
}

// task describes a task from its cgroup, its executors, or both. It has a second executor if an
// agent lost its state and started it again.
func (l taskLook) task(key taskKey, cgroup string, executors []inventory.ProcessID) (task inventory.ProcessTask, err error) {
	task = inventory.ProcessTask{Name: key.name, Cgroup: cgroup}
	if len(executors) > 0 {
		task.Executor = slices.MaxFunc(executors, func(a, b inventory.ProcessID) int { return cmp.Compare(a.StartTicks, b.StartTicks) })
		if cgroup == "" {
			if task.Cgroup, err = l.unnamedCgroup(task.Executor); err != nil {
				return task, err
			}
		}
	}
	if err := l.fill(&task, key, executors); err != nil {
		return task, err
	}
	task.Ports, err = listeningPorts(task.Members)
	return task, err
}

// unnamedCgroup finds the cgroup that Nomad 1.5 and 1.6 make on cgroup v1, whose name is a random
// UUID. Any other that an executor is in may be the agent's service, or an operator's session.
func (l taskLook) unnamedCgroup(executor inventory.ProcessID) (string, error) {
	f, err := l.family()
	if err != nil {
		return "", err
	}
	for _, p := range append([]process{{ProcessID: executor}}, f.children[executor.PID]...) {
		cgroup, err := l.hierarchy.cgroupOf(p.PID)
		if err != nil {
			return "", err
		}
		_, isUUID := inventory.ParseAllocID(path.Base(cgroup))
		if !isUUID || !slices.Contains(l.hierarchy.parents(l.scope), path.Dir(cgroup)) {
			continue
		}
		if below, err := l.hierarchy.children(cgroup); err != nil || len(below) == 0 {
			return cgroup, err
		}
	}
	return "", nil
}

// Follow looks again at a task that Scanner.Running found. A member stays one although its parent
// has ended since, and so do its children.
func (Host) Follow(scope Scope, id inventory.AllocID, task inventory.ProcessTask) (inventory.ProcessTask, error) {
	roots := []inventory.ProcessID{task.Executor}
	for _, member := range task.Members {
		roots = append(roots, member.ProcessID)
	}
	now := inventory.ProcessTask{Name: task.Name, Executor: task.Executor, Cgroup: task.Cgroup}
	err := newTaskLook(scope).fill(&now, taskKey{id, task.Name}, roots)
	return now, err
}
