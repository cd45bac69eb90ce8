package host

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"reaper/internal/inventory"
)

// Directories lists the allocations that have a directory in allocDir.
func (Host) Directories(allocDir string) (map[inventory.AllocID]string, error) {
	// The closing slash lets alloc_dir itself be a link.
	directories, prefix := map[inventory.AllocID]string{}, filepath.Clean(allocDir)+"/"
	entries, err := list(unix.AT_FDCWD, prefix)
	for _, e := range entries {
		if id, ok := inventory.ParseAllocID(e.Name()); ok {
			directories[id] = prefix + e.Name()
		}
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("list the allocations' directories in %s: %w", allocDir, err)
	}
	return directories, nil
}

// Mounts reads the mount table, and returns a function that lists the mount points below a directory.
func (Host) Mounts() (below func(dir string) []string, err error) {
	mounts, err := mountinfo.GetMounts(nil)
	if err != nil {
		return nil, fmt.Errorf("read the mount table: %w", err)
	}
	return func(dir string) []string {
		if resolved, err := filepath.EvalSymlinks(dir); err == nil {
			dir = resolved
		}
		var points []string
		for _, mount := range mounts {
			if strings.HasPrefix(mount.Mountpoint, dir+"/") {
				points = append(points, mount.Mountpoint)
			}
		}
		return points
	}, nil
}
