package change

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"

	"golang.org/x/sys/unix"
)

const dirFlags = unix.O_RDONLY | unix.O_DIRECTORY | unix.O_CLOEXEC

func closeFD(fd int) { _ = unix.Close(fd) }

// openDir opens a directory without following a link or crossing a mount. The kernel enforces both
// as it looks the name up, so nothing can be swapped in between a check and the use.
func openDir(at int, name string) (int, error) {
	fd, err := unix.Openat2(at, name, &unix.OpenHow{Flags: dirFlags, Resolve: unix.RESOLVE_NO_SYMLINKS | unix.RESOLVE_NO_XDEV})
	switch {
	case errors.Is(err, unix.EXDEV):
		err = errors.New("it is a mount point")
	case errors.Is(err, unix.ELOOP):
		err = errors.New("it is a link")
	case errors.Is(err, unix.ENOSYS):
		err = errors.New("deleting safely needs openat2: Linux 5.6 or later, and a unit without RestrictSUIDSGID")
	}
	return fd, err
}

type fileID struct{ device, inode uint64 }

func identify(fd int) (fileID, error) {
	var stat unix.Stat_t
	err := unix.Fstat(fd, &stat)
	return fileID{stat.Dev, stat.Ino}, err
}

// level is a directory between the top of a tree and the one that is being emptied.
type level struct {
	id   fileID
	name string
	// pending are names that were read from it and are still to be deleted.
	pending []string
}

// descent is a position in a tree. It keeps one directory open and builds no path, so no depth is
// too great.
type descent struct {
	fd     int
	levels []level
	// freed is the size on disk of what it has deleted.
	freed int64
}

// emptyTree deletes everything in an open directory, and reports whether there was anything, and how many
// bytes that has freed.
func emptyTree(ctx context.Context, top int) (found bool, freed int64, err error) {
	d := descent{fd: -1}
	defer func() { closeFD(d.fd) }()
	err = d.enter(top, ".")
	for err == nil && ctx.Err() == nil {
		here := &d.levels[len(d.levels)-1]
		if len(here.pending) == 0 {
			if here.pending, err = readSome(d.fd); err != nil {
				break
			}
		}
		switch {
		case len(here.pending) > 0:
			name := here.pending[0]
			found, here.pending = true, here.pending[1:]
			err = d.delete(name)
		case len(d.levels) > 1:
			err = d.leave()
		default:
			return found, d.freed, nil
		}
	}
	return found, d.freed, cmp.Or(err, ctx.Err())
}

// readSome reads the first names in a directory. It starts over each time, since deleting may
// have moved the rest.
func readSome(dir int) ([]string, error) {
	if _, err := unix.Seek(dir, 0, 0); err != nil {
		return nil, err
	}
	var buffer [32 << 10]byte
	for {
		n, err := unix.Getdents(dir, buffer[:])
		if errors.Is(err, fs.ErrNotExist) {
			return nil, nil // Someone else has deleted it.
		}
		if n <= 0 || err != nil {
			return nil, err
		}
		if _, _, names := unix.ParseDirent(buffer[:n], -1, nil); len(names) > 0 {
			return names, nil
		}
	}
}

// delete unlinks a file, or enters a directory.
func (d *descent) delete(name string) error {
	var stat unix.Stat_t
	_ = unix.Fstatat(d.fd, name, &stat, unix.AT_SYMLINK_NOFOLLOW|unix.AT_NO_AUTOMOUNT) // It is only for the count.
	err := unix.Unlinkat(d.fd, name, 0)
	if err == nil && stat.Nlink == 1 { // A chroot's files are hard links to the host's, and free nothing.
		d.freed += stat.Blocks * 512
	}
	if errors.Is(err, unix.EISDIR) {
		err = d.enter(d.fd, name)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%q, at depth %d: %w", name, len(d.levels), err)
	}
	return nil
}

func (d *descent) enter(from int, name string) error {
	id, err := d.move(from, name)
	if err == nil {
		d.levels = append(d.levels, level{id: id, name: name})
	}
	return err
}

// leave goes up from an empty directory, and deletes it.
func (d *descent) leave() error {
	left := d.levels[len(d.levels)-1]
	d.levels = d.levels[:len(d.levels)-1]
	id, err := d.move(d.fd, "..")
	if err == nil && id != d.levels[len(d.levels)-1].id {
		return fmt.Errorf("%q was moved while it was being deleted", left.name)
	}
	if err == nil {
		if err = unix.Unlinkat(d.fd, left.name, unix.AT_REMOVEDIR); errors.Is(err, fs.ErrNotExist) {
			return nil
		}
	}
	if err != nil {
		return fmt.Errorf("%q, at depth %d: %w", left.name, len(d.levels), err)
	}
	return nil
}

func (d *descent) move(from int, name string) (fileID, error) {
	fd, err := openDir(from, name)
	if err != nil {
		return fileID{}, err
	}
	closeFD(d.fd)
	d.fd = fd
	return identify(fd)
}
