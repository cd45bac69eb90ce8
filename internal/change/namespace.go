package change

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"reaper/internal/host"
	"reaper/internal/inventory"
)

// RemoveNamespace removes the namespace that Nomad mounts for a group without Docker tasks,
// unless a process is in it. One that is not there is success. The removal itself is made through audited.
func (*Networks) RemoveNamespace(id inventory.AllocID, audited func(path string, remove func() error) error) error {
	path := id.NamespaceFile()
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	users, err := host.Host{}.Processes(map[uint64][]inventory.AllocID{info.Sys().(*syscall.Stat_t).Ino: {id}}, false, nil)
	if err != nil || len(users[id]) > 0 {
		return err
	}
	return audited(path, func() error { return unlinkNamespace(path) })
}

func unlinkNamespace(path string) error {
	return inHostMounts(func() error {
		// It may be a plain file by now. If it is still mounted, unlinking says so.
		_ = unix.Unmount(path, unix.MNT_DETACH)
		if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("remove the namespace: %w", err)
		}
		return nil
	})
}
