package host

import (
	"fmt"
	"os"
	"regexp"
	"slices"

	"github.com/prometheus/procfs"

	"reaper/internal/inventory"
)

var uuid = regexp.MustCompile(`[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}`)

// Processes finds the processes in the given network namespaces, which are keyed by inode. With
// bearers it also finds every process that bears an allocation's ID. It fails if any process
// cannot be looked at, since that one might be the user that matters. It also says which of the
// containers each process belongs to.
func (Host) Processes(namespaces map[uint64][]inventory.AllocID, bearers bool, containers []inventory.Container) (map[inventory.AllocID][]inventory.Process, error) {
	processes, err := procfs.AllProcs()
	if err != nil {
		return nil, fmt.Errorf("list processes: %w", err)
	}
	index := indexContainers(containers)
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
			borne, err := borneIDs(p.PID)
			if err := unlessEnded(p.PID, err); err != nil {
				return nil, err
			}
			owners = slices.Compact(slices.Sorted(slices.Values(slices.Concat(inside, borne))))
		}
		if len(owners) == 0 {
			continue
		}
		container, err := index.of(p.PID)
		if err != nil {
			return nil, err
		}
		mountNS, err := namespaceOf(p.PID, "mnt")
		if err != nil && ended(p.PID, err) {
			continue
		}
		name, _ := p.Comm()
		for _, id := range owners {
			found[id] = append(found[id], inventory.Process{
				PID: p.PID, Command: name, MountNS: mountNS, Container: container, InNamespace: slices.Contains(inside, id),
			})
		}
	}
	return found, nil
}

// borneIDs finds the allocation IDs that mark a task of any driver: Nomad puts its own into the
// task's environment, and into the name of the cgroups that it makes.
func borneIDs(pid int) ([]inventory.AllocID, error) {
	cgroups, err := readProc(pid, "cgroup")
	if err != nil {
		return nil, err
	}
	var ids []inventory.AllocID
	for _, mark := range uuid.FindAllString(string(cgroups), -1) {
		ids = append(ids, inventory.AllocID(mark))
	}
	environment, err := readStrings(pid, "environ")
	if id, ok := allocInEnvironment(environment); ok {
		ids = append(ids, id)
	}
	return ids, err
}
