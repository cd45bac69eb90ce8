package change

import (
	"errors"
	"path"
	"strconv"

	"golang.org/x/sys/unix"

	"reaper/internal/host"
)

// pluginSockets opens the directories of the sockets on which a helper serves the agent, and returns
// a function to call after the attempt to stop it. A helper deletes them only when the agent tells it to end.
//
// Nothing here fails a stop: a socket that stays costs an inode.
func pluginSockets(pid int) (removeUnused func()) {
	directories := map[int]string{}
	for _, socket := range (host.Host{}).PluginSockets(pid) {
		if dir, err := unix.Open(path.Dir(socket), unix.O_PATH|dirFlags, 0); err == nil {
			directories[dir] = path.Base(socket)
		}
	}
	return func() {
		for dir, name := range directories {
			if isUnusedSocket(dir, name) {
				_ = unix.Unlinkat(dir, name, 0)
			}
			closeFD(dir)
		}
	}
}

func isUnusedSocket(dir int, name string) bool {
	var stat unix.Stat_t
	if unix.Fstatat(dir, name, &stat, unix.AT_SYMLINK_NOFOLLOW) != nil || stat.Mode&unix.S_IFMT != unix.S_IFSOCK {
		return false
	}
	socket, err := connectUnix("/proc/self/fd/" + strconv.Itoa(dir) + "/" + name)
	closeFD(socket)
	return errors.Is(err, unix.ECONNREFUSED)
}

// connectUnix never waits.
func connectUnix(path string) (int, error) {
	socket, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return -1, err
	}
	if err := unix.Connect(socket, &unix.SockaddrUnix{Name: path}); err != nil {
		closeFD(socket)
		return -1, err
	}
	return socket, nil
}
