package change

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"reaper/internal/host"
	"reaper/internal/inventory"
)

// Directories deletes allocations' secrets and directories. It follows no link below alloc_dir,
// enters no mount but Nomad's secrets, and changes no file other than by unlinking it.
type Directories struct{}

// RemoveSecrets empties and unmounts the given secrets of the allocation's directory dir, as
// inventory.Contents names them. The empty directories stay.
func (Directories) RemoveSecrets(ctx context.Context, dir string, secrets []string) error {
	var names []string
	for _, secret := range secrets {
		name, ok := strings.CutPrefix(secret, filepath.Clean(dir)+"/")
		if !ok || !host.IsSecrets(name) {
			return fmt.Errorf("%s is not a task's secrets in %s", secret, dir)
		}
		names = append(names, name)
	}
	return withAllocDir(ctx, dir, func(d allocDir) error {
		found := false
		var failures []error
		for _, name := range names {
			err := d.unbind(ctx, name)
			if err == nil {
				err = d.removeSecrets(ctx, name)
			}
			if errors.Is(err, inventory.ErrGone) {
				continue
			}
			found, failures = true, append(failures, err)
		}
		if !found {
			return inventory.ErrGone
		}
		return errors.Join(failures...)
	})
}

// RemoveDirectory deletes an allocation's directory, and first Nomad's mounts in it. It touches
// nothing if any other mount is there. If it is cut short, a later call finishes. Either way it
// returns the bytes that its files took on the disk.
func (Directories) RemoveDirectory(ctx context.Context, dir string) (freed int64, err error) {
	err = withAllocDir(ctx, dir, func(d allocDir) error {
		if len(d.mounts.Foreign) > 0 {
			return d.foreign(d.mounts.Foreign[0])
		}
		// The binds go first: if one is busy, nothing has been deleted yet.
		if err := d.unbind(ctx, ""); err != nil {
			return err
		}
		for _, secrets := range []bool{false, true} {
			for _, mount := range d.mounts.Own {
				if mount.Secrets != secrets {
					continue
				}
				if err := d.unmount(ctx, mount); err != nil {
					return err
				}
			}
		}
		// Secrets on the disk go before the rest, which may take long.
		contents, err := host.Host{}.Contents(map[inventory.AllocID]string{d.id: d.path})
		if err != nil {
			return err
		}
		for _, secret := range contents[d.id].Secrets {
			if err := d.emptyOnDisk(ctx, strings.TrimPrefix(secret, d.path+"/")); err != nil && !errors.Is(err, inventory.ErrGone) {
				return err
			}
		}
		if _, freed, err = emptyTree(ctx, d.fd); err == nil || errors.Is(err, fs.ErrNotExist) {
			err = unix.Unlinkat(d.parent, string(d.id), unix.AT_REMOVEDIR)
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("delete %s: %w", d.path, err)
		}
		tidySaved(d.path)
		return nil
	})
	return freed, err
}

// allocDir is one allocation's directory, open in the host's mount namespace.
type allocDir struct {
	id         inventory.AllocID
	path       string
	parent, fd int
	mounts     host.Mounts
}

func withAllocDir(ctx context.Context, dir string, do func(allocDir) error) error {
	id, ok := inventory.ParseAllocID(filepath.Base(dir))
	if !ok || !filepath.IsAbs(dir) {
		return fmt.Errorf("%q is not an allocation's directory", dir)
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	return inHostMounts(func() (err error) {
		d := allocDir{id: id, path: filepath.Clean(dir)}
		// alloc_dir itself is the operator's, and may be reached through links and mounts.
		if d.parent, err = unix.Open(filepath.Dir(d.path), unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0); err == nil {
			defer closeFD(d.parent)
			d.fd, err = openDir(d.parent, string(id))
		}
		if errors.Is(err, fs.ErrNotExist) {
			return inventory.ErrGone
		}
		if err != nil {
			return fmt.Errorf("open %s: %w", dir, err)
		}
		defer closeFD(d.fd)
		if d.mounts, err = (host.Host{}).MountsOf(id, d.path); err != nil {
			return err
		}
		return do(d)
	})
}

func (d allocDir) foreign(name string) error {
	return fmt.Errorf("%s is a mount that Nomad did not make; unmount it once nothing needs it", path.Join(d.path, name))
}

func (d allocDir) removeSecrets(ctx context.Context, name string) error {
	if i := slices.IndexFunc(d.mounts.Foreign, func(point string) bool { return strings.HasPrefix(point+"/", name+"/") }); i >= 0 {
		return d.foreign(d.mounts.Foreign[i])
	}
	mounted := false
	for _, mount := range d.mounts.Own {
		if mount.Path == name {
			if err := d.unmount(ctx, mount); err != nil {
				return err
			}
			mounted = true
		}
	}
	if err := d.emptyOnDisk(ctx, name); !mounted || !errors.Is(err, inventory.ErrGone) {
		return err
	}
	return nil
}

// emptyOnDisk empties a directory that is not mounted, as secrets are after a reboot.
func (d allocDir) emptyOnDisk(ctx context.Context, name string) error {
	fd, err := openDir(d.fd, name)
	found := false
	if err == nil {
		defer closeFD(fd)
		found, _, err = emptyTree(ctx, fd)
	}
	if errors.Is(err, fs.ErrNotExist) || err == nil && !found {
		return inventory.ErrGone
	}
	if err != nil {
		return fmt.Errorf("empty %s: %w", path.Join(d.path, name), err)
	}
	return nil
}

// unmount takes one of Nomad's mounts away, never lazily: one that is in use stays in sight. It
// empties secrets first, since a copy of the mount in another namespace would keep them readable.
func (d allocDir) unmount(ctx context.Context, mount host.Mount) error {
	above, name := path.Split(mount.Path)
	above = path.Clean(above)
	how := unix.OpenHow{Flags: dirFlags, Resolve: unix.RESOLVE_NO_SYMLINKS | unix.RESOLVE_BENEATH}
	if mount.Secrets {
		how.Resolve |= unix.RESOLVE_NO_XDEV // Only a bind may sit on another mount, a task's alloc/logs on its alloc.
	}
	parent, err := unix.Openat2(d.fd, above, &how)
	if err == nil {
		defer closeFD(parent)
		if mount.Secrets {
			err = emptyMount(ctx, parent, name, mount.Device)
		}
	}
	if err == nil {
		// umount takes no descriptor. This path leads through the one that was opened without links.
		err = unmountOnceFree(ctx, "/proc/self/fd/"+strconv.Itoa(parent)+"/"+name)
	}
	// EINVAL: it is no mount any more, as when it went with one that it propagates to.
	if err != nil && !errors.Is(err, unix.EINVAL) {
		return fmt.Errorf("unmount %s: %w", path.Join(d.path, mount.Path), err)
	}
	return nil
}

// unmountOnceFree waits up to a second for a mount that is in use. A plugin that reaper is starting
// for another allocation has copies of reaper's descriptors until its exec, and so holds the mount briefly.
func unmountOnceFree(ctx context.Context, point string) error {
	for deadline := time.Now().Add(time.Second); ; time.Sleep(5 * time.Millisecond) {
		err := unix.Unmount(point, unix.UMOUNT_NOFOLLOW)
		if !errors.Is(err, unix.EBUSY) || ctx.Err() != nil || time.Now().After(deadline) {
			return err
		}
	}
}

// emptyMount empties the file system at name, if it is the one that was checked.
func emptyMount(ctx context.Context, parent int, name string, device uint64) error {
	fd, err := unix.Openat2(parent, name, &unix.OpenHow{Flags: dirFlags, Resolve: unix.RESOLVE_NO_SYMLINKS})
	if err != nil {
		return err
	}
	defer closeFD(fd)
	switch found, err := identify(fd); {
	case err != nil:
		return err
	case found.device != device:
		return errors.New("another file system is there now")
	}
	_, _, err = emptyTree(ctx, fd)
	return err
}
