package host

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"regexp"
	"slices"

	"golang.org/x/sys/unix"

	"reaper/internal/inventory"
)

// Disk says how full the file system of a directory is. It is zero if the directory is missing.
func (Host) Disk(dir string) (inventory.Disk, error) {
	var stat unix.Statfs_t
	if err := unix.Statfs(dir, &stat); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return inventory.Disk{}, fmt.Errorf("measure the disk of %s: %w", dir, err)
	}
	block := int64(stat.Bsize) //nolint:unconvert // It is narrower on some architectures.
	return inventory.Disk{
		Used: int64(stat.Blocks-stat.Bfree) * block, Available: int64(stat.Bavail) * block, Inodes: int64(stat.Files), FreeInodes: int64(stat.Ffree),
	}, nil
}

// HostVolumes lists the directories in host_volumes_dir that are named by a UUID.
func (h Host) HostVolumes(dir string) (volumes []inventory.HostVolume, err error) {
	paths, err := h.Directories(dir)
	for _, path := range slices.Sorted(maps.Values(paths)) {
		if created, err := createdAt(unix.AT_FDCWD, path); err == nil { // Otherwise it has just been deleted.
			volumes = append(volumes, inventory.HostVolume{Path: path, Created: created})
		}
	}
	return volumes, err
}

var perAllocation = regexp.MustCompile(`/per-alloc/([^/]+)/`)

// VolumeMounts lists the mount points of CSI volumes, by the allocation that each is for.
func (h Host) VolumeMounts(stateDir string) (map[inventory.AllocID][]string, error) {
	// Most hosts have never run a plugin, and are spared the mount table.
	if _, err := os.Stat(stateDir + "/csi"); errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	below, err := h.Mounts()
	if err != nil {
		return nil, err
	}
	mounts := map[inventory.AllocID][]string{}
	for _, point := range below(stateDir + "/csi") {
		if match := perAllocation.FindStringSubmatch(point); match != nil {
			if id, ok := inventory.ParseAllocID(match[1]); ok {
				mounts[id] = append(mounts[id], point)
			}
		}
	}
	return mounts, nil
}
