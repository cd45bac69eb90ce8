package localagent

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"reaper/internal/inventory"
	"reaper/internal/nomad/agentconfig"
)

// Neighbours finds the other Nomad clients that run on this host, and returns a function that reports whether one
// of them may have an allocation. A client makes the allocation's directory before its network, and deletes it
// afterwards. One whose files or alloc_dir cannot be read may have any allocation.
// A process that is neither trusted nor of the agent's user does not count, and its files are not opened.
func (a *Agent) Neighbours() (mayHave func(inventory.AllocID) bool, err error) {
	processes, err := a.running()
	var allocDirs []string // "" for one that is not known
	for _, p := range processes {
		if p.PID == a.pid || !p.Trusted && p.UID != a.Inherited.UID {
			continue
		}
		if other, err := agentconfig.FromArgs(p.Args, p.Dir); err != nil || other.Client && (a.pid != 0 || !sameClient(other, a.Config)) {
			allocDirs = append(allocDirs, other.AllocPath())
		}
	}
	return func(id inventory.AllocID) bool {
		return slices.ContainsFunc(allocDirs, func(dir string) bool {
			_, unreadable := os.Stat(dir)
			_, err := os.Lstat(filepath.Join(dir, string(id)))
			return unreadable != nil || !errors.Is(err, fs.ErrNotExist)
		})
	}, err
}
