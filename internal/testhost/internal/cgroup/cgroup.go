// Package cgroup gives a test host a control group of its own in every hierarchy of the machine,
// on both the hybrid (v1) and the unified (v2) layout.
package cgroup

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// Root is where the hierarchies are mounted, on the machine and in a host.
const Root = "/sys/fs/cgroup"

// Group is a host's control group in one hierarchy.
type Group struct {
	// Controllers is the hierarchy's list from /proc/self/cgroup; it is empty for cgroup v2.
	Controllers string
	// Mount is the hierarchy's mount point.
	Mount string
	// Path is the group's directory on the machine.
	Path string
}

// Plan says where the groups called name would go. It creates nothing, so that the caller can
// record them first and a crash never leaves an unrecorded one.
func Plan(name string) ([]Group, error) {
	var root unix.Statfs_t
	if err := unix.Statfs(Root, &root); err != nil {
		return nil, fmt.Errorf("inspect %s: %w", Root, err)
	}
	if root.Type == unix.CGROUP2_SUPER_MAGIC {
		// A v2 group that holds processes, as the caller's does, cannot hand controllers down.
		return []Group{{Mount: Root, Path: filepath.Join(Root, name)}}, nil
	}
	memberships, err := os.ReadFile("/proc/self/cgroup")
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(nested(string(memberships), name), func(g Group) bool {
		_, err := os.Stat(g.Mount)
		return err != nil
	}), nil
}

// nested places each group below the caller's own, whose limits then cover the host too.
func nested(memberships, name string) []Group {
	var groups []Group
	for line := range strings.Lines(memberships) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if len(fields) != 3 {
			continue
		}
		mount := filepath.Join(Root, "unified")
		if fields[1] != "" {
			mount = filepath.Join(Root, strings.TrimPrefix(fields[1], "name="))
		}
		groups = append(groups, Group{Controllers: fields[1], Mount: mount, Path: filepath.Join(mount, fields[2], name)})
	}
	return groups
}

// Unified reports whether the group is in the v2 hierarchy.
func (g Group) Unified() bool { return g.Controllers == "" }

// Create makes the group, ready to take processes.
func (g Group) Create() error {
	if g.Mount == Root {
		for _, controller := range []string{"cpu", "cpuset", "io", "memory", "pids"} {
			if err := write(Root, "cgroup.subtree_control", "+"+controller); err != nil {
				return fmt.Errorf("enable the %s controller: %w", controller, err)
			}
		}
	}
	if err := os.MkdirAll(g.Path, 0o755); err != nil {
		return err
	}
	if !slices.Contains(strings.Split(g.Controllers, ","), "cpuset") {
		return nil
	}
	// A new v1 cpuset has no processors and no memory, and refuses members.
	for _, file := range []string{"cpuset.cpus", "cpuset.mems"} {
		inherited, err := os.ReadFile(filepath.Join(filepath.Dir(g.Path), file))
		if err != nil {
			return err
		}
		if err := write(g.Path, file, string(inherited)); err != nil {
			return err
		}
	}
	return nil
}

// Join moves the calling process into the group.
func (g Group) Join() error { return write(g.Path, "cgroup.procs", "0") }

// Thaw resumes paused containers, which under cgroup v1 do not even take SIGKILL.
func (g Group) Thaw() {
	if g.Controllers != "freezer" {
		return
	}
	for _, dir := range g.tree() {
		_ = write(dir, "freezer.state", "THAWED") // The group may have gone since it was listed.
	}
}

// Remove deletes the group and those below it. It fails while any of them has a process.
func (g Group) Remove() error {
	for _, dir := range slices.Backward(g.tree()) {
		if err := os.Remove(dir); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

// tree lists the group and its descendants, parents first.
func (g Group) tree() []string {
	var dirs []string
	_ = filepath.WalkDir(g.Path, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			dirs = append(dirs, path)
		}
		return nil
	})
	return dirs
}

func write(dir, file, value string) error {
	return os.WriteFile(filepath.Join(dir, file), []byte(value), 0o644)
}
