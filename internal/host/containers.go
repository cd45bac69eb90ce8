package host

import (
	"fmt"
	"regexp"
	"slices"

	"reaper/internal/inventory"
)

// containerIndex tells which of some containers a process belongs to.
type containerIndex struct {
	ids map[string]bool
	// first has the containers' IDs by the number of their first process.
	first map[int]string
}

var containerID = regexp.MustCompile(`[0-9a-f]{64}`)

func indexContainers(containers []inventory.Container) containerIndex {
	index := containerIndex{ids: map[string]bool{}, first: map[int]string{}}
	hosts, hostErr := namespaceOf(1, "mnt")
	for _, c := range containers {
		index.ids[c.ID] = true
		if c.PID <= 1 || !c.State.Running() {
			continue
		}
		// An engine that missed a container's end still gives its number, which another may have by now.
		if own, err := namespaceOf(c.PID, "mnt"); err == nil && hostErr == nil && own != hosts {
			index.first[c.PID] = c.ID
		}
	}
	return index
}

// isSupervisor knows the names of the processes that stay beside a container as its parent.
func isSupervisor(name string) bool { return name == "conmon" || name == "containerd-shim" }

// of finds the container that a process runs in or looks after: by its cgroup, or else because it
// is, or descends from, the container's first process, conmon or shim.
func (index containerIndex) of(pid int) (string, error) {
	if len(index.ids) == 0 {
		return "", nil
	}
	cgroups, err := readProc(pid, "cgroup")
	if err != nil {
		return "", unlessEnded(pid, err)
	}
	for _, id := range containerID.FindAllString(string(cgroups), -1) {
		if index.ids[id] {
			return id, nil
		}
	}
	for p := range lineage(pid) {
		if id, ok := index.first[p.PID]; ok {
			return id, nil
		}
		if !isSupervisor(p.name) {
			continue
		}
		args, err := readStrings(p.PID, "cmdline")
		if err := unlessEnded(p.PID, err); err != nil {
			return "", err
		}
		if id := supervised(args); index.ids[id] {
			return id, nil
		}
	}
	return "", nil
}

// supervised picks the container's ID from the arguments of conmon or of a shim.
func supervised(args []string) string {
	flag := slices.IndexFunc(args, func(arg string) bool { return arg == "-c" || arg == "--cid" || arg == "-id" })
	if flag < 0 || flag == len(args)-1 {
		return ""
	}
	return args[flag+1]
}

// HasProcess reports whether any process of the container, or its conmon or shim, exists.
func (Host) HasProcess(c inventory.Container) (bool, error) {
	f, err := readFamily()
	if err != nil {
		return false, err
	}
	// Without the right to see namespaces, the container's first process would go unnoticed.
	if _, err := namespaceOf(1, "mnt"); err != nil {
		return false, fmt.Errorf("look at process 1: %w; run reaper as root", err)
	}
	index := indexContainers([]inventory.Container{c})
	for pid := range f.byPID {
		if id, err := index.of(pid); id != "" || err != nil {
			return id != "", err
		}
	}
	return false, nil
}
