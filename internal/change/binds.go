package change

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"

	"golang.org/x/sys/unix"

	"reaper/internal/host"
)

// unbind takes away the binds in alloc_mounts_dir that show that name of the directory, or all for "".
func (d *allocDir) unbind(ctx context.Context, name string) (err error) {
	binds := d.mounts.Outside
	for _, bind := range binds {
		if name != "" && bind.As != name {
			continue
		}
		if err := removeBind(ctx, bind); err != nil {
			return err
		}
	}
	if len(binds) > 0 { // Where mounts propagate, each had a twin in the directory, which has gone with it.
		d.mounts, err = host.Host{}.MountsOf(d.id, d.path)
	}
	return err
}

func removeBind(ctx context.Context, bind host.Bind) error {
	fd, err := unix.Openat2(unix.AT_FDCWD, bind.Dir, &unix.OpenHow{Flags: dirFlags, Resolve: unix.RESOLVE_NO_SYMLINKS})
	if err != nil {
		return fmt.Errorf("open %s: %w", bind.Dir, err)
	}
	defer closeFD(fd)
	err = allocDir{path: bind.Dir, fd: fd}.unmount(ctx, host.Mount{Path: bind.Path})
	if err == nil && path.Dir(bind.Path) == "." {
		_ = unix.Unlinkat(fd, bind.Path, unix.AT_REMOVEDIR) // Only an empty mount point goes.
	}
	if errors.Is(err, fs.ErrNotExist) { // It went with a copy of itself under another name.
		return nil
	}
	return err
}
