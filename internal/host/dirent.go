package host

import (
	"bytes"
	"encoding/binary"

	"golang.org/x/sys/unix"
)

// entry is one name in a directory. Unlike os.DirEntry it has the inode, at no further cost.
type entry struct {
	name  string
	inode uint64
	kind  uint8
}

func (e entry) mayBeDir() bool { return e.kind == unix.DT_DIR || e.kind == unix.DT_UNKNOWN }

const dirFlags = unix.O_RDONLY | unix.O_DIRECTORY | unix.O_NOFOLLOW | unix.O_CLOEXEC

// list reads the directory at path, which starts from the open directory at.
func list(at int, path string) (entries []entry, err error) {
	err = eachEntryAt(at, path, func(e entry) { entries = append(entries, e) })
	return entries, err
}

func eachEntryAt(at int, path string, visit func(entry)) error {
	fd, err := unix.Openat(at, path, dirFlags, 0)
	if err != nil {
		return err
	}
	defer closeFD(fd)
	return eachEntry(fd, visit)
}

// eachEntry visits the names in an open directory, without "." and "..".
func eachEntry(fd int, visit func(entry)) error {
	var buffer [8192]byte
	for {
		n, err := unix.Getdents(fd, buffer[:])
		if n <= 0 || err != nil {
			return err
		}
		// A linux_dirent64 has the inode at 0, its own length at 16, the type at 18, and then the name.
		for rest := buffer[:n]; len(rest) > 0; {
			length := binary.NativeEndian.Uint16(rest[16:])
			name, _, _ := bytes.Cut(rest[19:length], []byte{0})
			if string(name) != "." && string(name) != ".." {
				visit(entry{name: string(name), inode: binary.NativeEndian.Uint64(rest), kind: rest[18]})
			}
			rest = rest[length:]
		}
	}
}

func closeFD(fd int) { _ = unix.Close(fd) }
