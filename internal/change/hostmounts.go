package change

import (
	"fmt"
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

const hostMounts = "/proc/1/ns/mnt"

// inHostMounts runs do in the mount namespace of process 1, as are the programs that it starts. A
// systemd sandbox makes most paths read-only. It also holds copies of the host's mounts that no path
// leads to, and from inside it those keep a mount point from being unlinked.
func inHostMounts(do func() error) error {
	if !hasOwnMounts() {
		return do()
	}
	return onThrowawayThread(func() error {
		if err := enterHostMounts(); err != nil {
			return err
		}
		return do()
	})
}

func hasOwnMounts() bool {
	own, err := os.Stat("/proc/self/ns/mnt")
	hosts, hostErr := os.Stat(hostMounts)
	return err == nil && hostErr == nil && !os.SameFile(own, hosts)
}

// enterHostMounts moves the calling thread, which must be a throwaway one.
func enterHostMounts() error {
	if !hasOwnMounts() {
		return nil
	}
	namespace, err := os.Open(hostMounts)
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
	return nil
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
