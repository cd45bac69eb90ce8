package host

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"reaper/internal/inventory"
)

// CgroupRoot is where Nomad expects the cgroup file systems.
const CgroupRoot = "/sys/fs/cgroup"

// Hierarchy is the cgroup hierarchy in which Nomad tracks a task's processes: the only one of
// cgroup v2, or the freezer of v1.
type Hierarchy struct {
	Root string
	V2   bool
}

// Hierarchy tells which version of cgroups the host has, as Nomad does.
func (Host) Hierarchy() Hierarchy {
	var filesystem unix.Statfs_t
	if unix.Statfs(CgroupRoot, &filesystem) == nil && filesystem.Type == unix.CGROUP2_SUPER_MAGIC {
		return Hierarchy{Root: CgroupRoot, V2: true}
	}
	return Hierarchy{Root: CgroupRoot + "/freezer"}
}

// parents are the cgroups in which Nomad makes those of its tasks. Since Nomad 1.7 cgroup_parent
// has no effect, so the default is always among them.
func (h Hierarchy) parents(scope Scope) []string {
	parents := []string{"/nomad"}
	if h.V2 {
		parents = []string{"/nomad.slice", "/nomad.slice/share.slice", "/nomad.slice/reserve.slice"}
	}
	if own := path.Join("/", scope.CgroupParent); own != "/" && !slices.Contains(parents, own) {
		parents = append(parents, own)
	}
	return parents
}

// ReservedCores is where cgroup v1 has the cpuset of a task with cores of its own: one level deeper
// than the task's other cgroups, under the same name.
func ReservedCores() (cpusets Hierarchy, parent string) {
	return Hierarchy{Root: CgroupRoot + "/cpuset"}, "/nomad/reserve"
}

// tasksIn lists the names of the cgroups in one of the parents, even those of which only the cpuset is left.
func (h Hierarchy) tasksIn(parent string) ([]string, error) {
	names, err := h.children(parent)
	cpusets, reserve := ReservedCores()
	if err != nil || h.V2 || parent != path.Dir(reserve) {
		return names, err
	}
	reserved, err := cpusets.children(reserve)
	return append(names, reserved...), err
}

// taskOf takes apart a cgroup's name of the form <allocation ID>.<task>, with .scope after it on v2.
func (h Hierarchy) taskOf(name string) (id inventory.AllocID, task string, ok bool) {
	if h.V2 {
		if name, ok = strings.CutSuffix(name, ".scope"); !ok {
			return "", "", false
		}
	}
	head, task, _ := strings.Cut(name, ".")
	id, ok = inventory.ParseAllocID(head)
	return id, task, ok && task != ""
}

// children lists the names of the cgroups in one. A cgroup that does not exist has none.
func (h Hierarchy) children(cgroup string) ([]string, error) {
	entries, err := list(unix.AT_FDCWD, h.Root+cgroup)
	if err != nil && !cgroupGone(err) {
		return nil, fmt.Errorf("list the cgroup %s: %w", cgroup, err)
	}
	var names []string
	for _, e := range entries {
		if e.IsDir() {
			names = append(names, e.Name())
		}
	}
	return names, nil
}

// Subtree lists a cgroup and all below it, each after those that it contains.
func (h Hierarchy) Subtree(cgroup string) ([]string, error) {
	names, err := h.children(cgroup)
	if err != nil {
		return nil, err
	}
	var all []string
	for _, name := range names {
		below, err := h.Subtree(cgroup + "/" + name)
		if err != nil {
			return nil, err
		}
		all = append(all, below...)
	}
	return append(all, cgroup), nil
}

// PIDs lists the processes at or below a cgroup.
func (h Hierarchy) PIDs(cgroup string) ([]int, error) {
	subtree, err := h.Subtree(cgroup)
	if err != nil {
		return nil, err
	}
	var pids []int
	for _, each := range subtree {
		content, err := os.ReadFile(h.Root + each + "/cgroup.procs")
		// A threaded cgroup refuses, and its parent lists its processes.
		if err != nil && !cgroupGone(err) && !errors.Is(err, unix.EOPNOTSUPP) {
			return nil, fmt.Errorf("list the processes of a cgroup: %w", err)
		}
		for field := range strings.FieldsSeq(string(content)) {
			if pid, err := strconv.Atoi(field); err == nil {
				pids = append(pids, pid)
			}
		}
	}
	return pids, nil
}

func cgroupGone(err error) bool { return errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ENODEV) }

// cgroupOf reads the cgroup that a process is in. It is empty for one that has ended.
func (h Hierarchy) cgroupOf(pid int) (string, error) {
	content, err := readProc(pid, "cgroup")
	for line := range strings.SplitSeq(string(content), "\n") {
		// For example "6:freezer:/nomad", or "0::/nomad.slice".
		f := strings.SplitN(line, ":", 3)
		if len(f) == 3 && (h.V2 && f[0] == "0" || !h.V2 && slices.Contains(strings.Split(f[1], ","), "freezer")) {
			return f[2], nil
		}
	}
	return "", unlessEnded(pid, err)
}
