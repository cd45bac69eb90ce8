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

// Directories lists the allocations that have a directory in allocDir, or in its SavedDir, where that
// stands for the link that was left. It returns nil if allocDir is missing.
func (Host) Directories(allocDir string) (directories map[inventory.AllocID]string, err error) {
	// The closing slash lets alloc_dir itself be a link.
	for _, dir := range []string{filepath.Clean(allocDir) + "/", filepath.Join(allocDir, inventory.SavedDir)} {
		entries, err := list(unix.AT_FDCWD, dir)
		if errors.Is(err, fs.ErrNotExist) {
			break
		}
		if err != nil {
			return nil, fmt.Errorf("list the allocations' directories in %s: %w", dir, err)
		}
		if directories == nil {
			directories = map[inventory.AllocID]string{}
		}
		for _, e := range entries {
			if id, ok := inventory.ParseAllocID(e.Name()); ok {
				directories[id] = filepath.Join(dir, e.Name())
			}
		}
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
