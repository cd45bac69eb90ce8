package host

import (
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

const dirFlags = unix.O_RDONLY | unix.O_DIRECTORY | unix.O_NOFOLLOW | unix.O_CLOEXEC

// list reads the directory at path, which starts from the open directory at and is not a link.
func list(at int, path string) ([]fs.DirEntry, error) {
	fd, err := unix.Openat(at, path, dirFlags, 0)
	if err != nil {
		return nil, err
	}
	dir := os.NewFile(uintptr(fd), path)
	defer func() { _ = dir.Close() }()
	return dir.ReadDir(-1)
}

func closeFD(fd int) { _ = unix.Close(fd) }
