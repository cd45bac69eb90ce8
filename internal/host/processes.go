package host

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"github.com/prometheus/procfs"

	"reaper/internal/inventory"
)

var uuid = regexp.MustCompile(`[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}`)

// Processes finds the processes in the given network namespaces, which are keyed by inode. With
// bearers it also finds every process that bears an allocation's ID. It fails if any process
// cannot be looked at, since that one might be the user that matters.
func (Host) Processes(namespaces map[uint64][]inventory.AllocID, bearers bool) (map[inventory.AllocID][]inventory.Process, error) {
	processes, err := procfs.AllProcs()
	if err != nil {
		return nil, fmt.Errorf("list processes: %w", err)
	}
	found := map[inventory.AllocID][]inventory.Process{}
	for _, p := range processes {
		inode, err := namespaceOf(p.PID, "net")
		if p.PID == os.Getpid() || err != nil && ended(p.PID, err) {
			continue
		}
		if err != nil {
			return nil, fmt.Errorf("look at process %d: %w; run reaper as root", p.PID, err)
		}
		inside := namespaces[inode]
		owners := inside
		if bearers {
			owners = slices.Compact(slices.Sorted(slices.Values(slices.Concat(inside, borneIDs(p)))))
		}
		if len(owners) == 0 {
			continue
		}
		mountNS, err := namespaceOf(p.PID, "mnt")
		if err != nil && ended(p.PID, err) {
			continue
		}
		name, _ := p.Comm()
		for _, id := range owners {
			found[id] = append(found[id], inventory.Process{PID: p.PID, Command: name, MountNS: mountNS, InNamespace: slices.Contains(inside, id)})
		}
	}
	return found, nil
}

// ended tells a process that is gone from one that may not be read. The kernel answers EACCES for
// one that exits during the look.
func ended(pid int, err error) bool {
	if errors.Is(err, fs.ErrPermission) {
		_, err = namespaceOf(pid, "net")
	}
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ESRCH)
}

// borneIDs finds the allocation IDs that mark a task of any driver: Nomad puts its own into the
// task's environment, and into the name of the cgroups that it makes.
func borneIDs(p procfs.Proc) []inventory.AllocID {
	cgroups, _ := os.ReadFile(procPath(p.PID, "cgroup"))
	marks := uuid.FindAllString(string(cgroups), -1)
	environment, _ := p.Environ()
	for _, entry := range environment {
		if value, ok := strings.CutPrefix(entry, "NOMAD_ALLOC_ID="); ok {
			marks = append(marks, value)
		}
	}
	var ids []inventory.AllocID
	for _, mark := range marks {
		if id, ok := inventory.ParseAllocID(mark); ok {
			ids = append(ids, id)
		}
	}
	return ids
}
