package host

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"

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
	return inHostMounts(func() error {
		// It may be a plain file by now. If it is still mounted, unlinking says so.
		_ = unix.Unmount(path, unix.MNT_DETACH)
		if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("remove the namespace: %w", err)
		}
		return nil
	})
}

// inHostMounts runs do in the mount namespace of process 1. A systemd sandbox holds copies of the
// host's mounts that no path leads to, and from inside it those keep a mount point from being unlinked.
func inHostMounts(do func() error) error {
	own, err := namespaceOf(os.Getpid(), "mnt")
	hosts, hostErr := namespaceOf(1, "mnt")
	if err != nil || hostErr != nil || own == hosts {
		return do()
	}
	return onThrowawayThread(func() error {
		namespace, err := os.Open(procPath(1, "ns/mnt"))
		if err != nil {
			return err
		}
		defer func() { _ = namespace.Close() }()
		// A thread that shares its root directory with others may not change its mounts.
		if err = unix.Unshare(unix.CLONE_FS); err == nil {
			err = unix.Setns(int(namespace.Fd()), unix.CLONE_NEWNS)
		}
		if err != nil {
			return fmt.Errorf("enter the host's mount namespace: %w", err)
		}
		return do()
	})
}

// onThrowawayThread runs do on a thread that ends with it.
func onThrowawayThread(do func() error) error {
	result := make(chan error)
	go func() {
		runtime.LockOSThread()
		if unix.Gettid() == os.Getpid() {
			// The main thread never ends, and /proc/self shows its view. Holding it forces another.
			defer runtime.UnlockOSThread()
			result <- onThrowawayThread(do)
			return
		}
		result <- do()
	}()
	return <-result
}
