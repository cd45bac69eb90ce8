package host

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"reaper/internal/inventory"
)

// fill finds a task's members: what is in its cgroup, the roots, and all that descend from either,
// without the task's executors.
func (l taskLook) fill(task *inventory.ProcessTask, key taskKey, roots []inventory.ProcessID) error {
	var pids []int
	var err error
	if task.Cgroup != "" {
		if pids, err = l.hierarchy.PIDs(task.Cgroup); err != nil {
			return err
		}
	}
	if len(pids)+len(roots) == 0 {
		return nil
	}
	f, err := l.family()
	if err != nil {
		return err
	}
	members := map[int]process{}
	for _, root := range roots {
		f.addTree(members, root)
	}
	for _, pid := range pids {
		if err := l.addIfInCgroup(members, f, pid, task.Cgroup); err != nil {
			return err
		}
	}
	if slices.Contains(pids, 0) {
		task.Protected = "a process outside reaper's PID namespace"
	}
	maps.DeleteFunc(members, func(_ int, p process) bool { return l.executorOf(p) == key })
	return l.describe(task, key, members)
}

// addIfInCgroup asks the process itself, since its number may have been given out again since the
// cgroup listed it.
func (l taskLook) addIfInCgroup(members map[int]process, f *family, pid int, cgroup string) error {
	p, alive, err := readProcess(pid)
	if !alive {
		return err
	}
	in, err := l.hierarchy.cgroupOf(pid)
	if _, inside := below(in, cgroup); inside {
		f.addTree(members, p.ProcessID)
		members[pid] = p // It may be newer than f.
	}
	return err
}

// executorOf is the task of this alloc_dir whose executor the process is, or zero.
func (l taskLook) executorOf(p process) taskKey {
	if !strings.HasPrefix(p.name, nomadName) {
		return taskKey{}
	}
	if command, _ := subcommand(p.PID); inventory.Program(command) != inventory.Executor {
		return taskKey{}
	}
	s, _ := readServed(p.PID, Scope{})
	if !slices.Contains(l.scope.AllocDirs, s.allocDir) {
		return taskKey{}
	}
	return taskKey{s.alloc, s.task}
}

func (l taskLook) describe(task *inventory.ProcessTask, key taskKey, members map[int]process) error {
	ownLineage := map[int]bool{1: true}
	for p := range lineage(os.Getpid()) {
		ownLineage[p.PID] = true
	}
	for _, pid := range slices.Sorted(maps.Keys(members)) {
		p := members[pid]
		_, hasParent := members[p.parent]
		task.Members = append(task.Members, inventory.Member{ProcessID: p.ProcessID, Command: p.name, Main: !hasParent})
		if started := timeOf(p.StartTicks); task.Started.IsZero() || started.Before(task.Started) {
			task.Started = started
		}
		environment, err := readStrings(pid, "environ")
		if err := unlessEnded(pid, err); err != nil {
			return err
		}
		if task.Job == (inventory.Job{}) {
			var reader inventory.Container
			reader.ReadEnv(environment)
			task.Job = reader.Job
		}
		what := "reaper, or a process that it descends from"
		if !ownLineage[pid] {
			if what, err = l.protected(p, key, environment, !hasParent); unlessEnded(pid, err) != nil {
				return unlessEnded(pid, err)
			}
		}
		if what != "" && task.Protected == "" {
			task.Protected = fmt.Sprintf("process %d (%s), which is %s", pid, p.name, what)
		}
	}
	return nil
}

// isEngine knows the names of the engines and of the processes that look after their containers.
func isEngine(name string) bool {
	return isSupervisor(name) || slices.Contains([]string{"dockerd", "containerd", "podman", "rootlesskit"}, name)
}

// protected says what a member is, if it is something that must never be signalled. Names and
// variables prove nothing, but they may protect.
func (l taskLook) protected(p process, key taskKey, environment []string, main bool) (string, error) {
	switch {
	case p.name == "reaper":
		return "another reaper", nil
	case isEngine(p.name):
		return "part of a container engine", nil
	case strings.HasPrefix(p.name, nomadName):
		switch command, err := subcommand(p.PID); {
		case err != nil:
			return "", err
		case command == "agent":
			return "a Nomad agent", nil
		case isHelper(inventory.Program(command)):
			return "a helper of another task", nil
		}
	}
	const anothers = "a task of another allocation"
	if id, ok := allocInEnvironment(environment); ok && id != key.alloc {
		return anothers, nil
	}
	cgroup, err := l.hierarchy.cgroupOf(p.PID)
	if err != nil {
		return "", err
	}
	for name := range strings.SplitSeq(cgroup, "/") {
		if id, _, ok := l.hierarchy.taskOf(name); ok && id != key.alloc {
			return anothers, nil
		}
	}
	if !main {
		return "", nil
	}
	// The nearest executor above it says whose it is.
	for ancestor := range lineage(p.parent) {
		if id := l.executorOf(ancestor).alloc; id == key.alloc {
			break
		} else if id != "" {
			return anothers, nil
		}
	}
	return "", nil
}

func allocInEnvironment(environment []string) (inventory.AllocID, bool) {
	for _, entry := range environment {
		if value, ok := strings.CutPrefix(entry, "NOMAD_ALLOC_ID="); ok {
			return inventory.ParseAllocID(value)
		}
	}
	return "", false
}
