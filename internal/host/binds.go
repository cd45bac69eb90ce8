package host

import (
	"os"
	"path"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"

	"reaper/internal/inventory"
)

// binds finds the uses of a container, which need not run.
func (l *userLook) binds(c inventory.Container) []use {
	var uses []use
	for _, source := range c.Binds {
		// Every spelling counts: a link may lead into the directory, or be in it.
		for _, name := range l.spellings(source) {
			if at, ok := l.host.table.placeOf(name); ok {
				uses = append(uses, l.useOf(at, "binds "+source)...)
			}
		}
	}
	return uses
}

// spellings lists a path, and what it becomes as each link in it is followed. It reads no link on
// a file system that a server could hang.
func (l *userLook) spellings(name string) []string {
	const mostLinks = 40
	names := []string{path.Clean(name)}
	for done := 1; len(names) <= mostLinks && done < len(names[len(names)-1]); {
		name = names[len(names)-1]
		part, rest, _ := strings.Cut(name[done:], "/")
		head := name[:done] + part
		if m := l.host.table.covering(head); m == nil || mayHang(m) {
			break
		}
		done = len(head) + 1
		if target, err := os.Readlink(head); err == nil {
			if !path.IsAbs(target) {
				target = path.Join(path.Dir(head), target)
			}
			names, done = append(names, path.Join(target, rest)), 1
		}
	}
	return names
}

// mayHang is true for any file system that is not known to be on a disk or in memory.
func mayHang(m *mountinfo.Info) bool {
	onDisk := m.Major != 0 && !strings.HasPrefix(m.FSType, "fuse")
	return !onDisk && !slices.Contains([]string{"tmpfs", "rootfs", "overlay", "btrfs", "zfs"}, m.FSType)
}
