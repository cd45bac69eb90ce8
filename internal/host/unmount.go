package host

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"reaper/internal/inventory"
)

// RemoveNamespace removes the namespace that Nomad mounts for a group without Docker tasks,
// unless a process is in it. One that is not there is success.
func (h Host) RemoveNamespace(id inventory.AllocID) error {
	path := filepath.Join("/run/netns", string(id))
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	users, err := h.Processes(map[uint64][]inventory.AllocID{inodeOf(info): {id}}, false)
	if err != nil || len(users[id]) > 0 {
		return err
	}
	// In a sandbox the unmount may be refused, or reach only reaper's own view. Unlinking the
	// file is what detaches it everywhere.
	_ = unix.Unmount(path, unix.MNT_DETACH)
	err = os.Remove(path)
	if errors.Is(err, unix.EBUSY) {
		uncover(path)
		_ = unix.Unmount(path, unix.MNT_DETACH)
		err = os.Remove(path)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("remove the namespace: %w", err)
	}
	return nil
}

// uncover lays bare the second mount of a namespace. Nomad binds /run/netns onto itself, so each
// namespace is mounted both on that bind and beneath it. On the host one unmount takes both. In a
// sandbox it does not, and the one beneath keeps the file from being unlinked. The bind goes only
// from reaper's own view, where what lies beneath it shows the same namespaces.
func uncover(path string) {
	own, err := namespaceOf(os.Getpid(), "mnt")
	hosts, hostErr := namespaceOf(1, "mnt")
	dir := filepath.Dir(path)
	mounts, _ := mountinfo.GetMounts(func(m *mountinfo.Info) (skip, stop bool) { return m.Mountpoint != dir, false })
	// An unmount never travels from a slave to its master.
	if err == nil && hostErr == nil && own != hosts && len(mounts) > 0 && strings.Contains(mounts[len(mounts)-1].Optional, "master:") {
		_ = unix.Unmount(dir, unix.MNT_DETACH)
	}
}
