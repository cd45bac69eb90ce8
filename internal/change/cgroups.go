package change

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"time"

	"golang.org/x/sys/unix"

	"reaper/internal/host"
)

// taskCgroup is a cgroup that is proved to be a task's. With no path, there is nothing to do to it.
// It is changed in the host's mount namespace, since reaper's own has the cgroups read-only.
type taskCgroup struct {
	hierarchy host.Hierarchy
	path      string
}

func (c taskCgroup) freeze() error { return c.setFreezer("FROZEN", "1") }
func (c taskCgroup) thaw() error   { return c.setFreezer("THAWED", "0") }

// setFreezer sets every cgroup of the subtree, since each can be frozen by itself.
func (c taskCgroup) setFreezer(v1, v2 string) error {
	if c.path == "" {
		return nil
	}
	name, state := "/freezer.state", v1
	if c.hierarchy.V2 {
		name, state = "/cgroup.freeze", v2
	}
	return inHostMounts(func() error {
		subtree, err := c.hierarchy.Subtree(c.path)
		for _, cgroup := range subtree {
			file, failed := os.OpenFile(c.hierarchy.Root+cgroup+name, os.O_WRONLY, 0)
			if failed == nil {
				_, failed = file.WriteString(state)
				_ = file.Close()
			}
			if failed != nil && !errors.Is(failed, fs.ErrNotExist) && !errors.Is(failed, unix.ENODEV) {
				err = fmt.Errorf("set the cgroup's freezer: %w", failed)
			}
		}
		return err
	})
}

// remove removes the cgroup from every hierarchy. The kernel refuses one that has a process. The
// hierarchy in which tasks are found comes last, so that a removal that is cut short is found again.
func (c taskCgroup) remove(ctx context.Context) error {
	if c.path == "" {
		return nil
	}
	return inHostMounts(func() error {
		var copies []taskCgroup
		if !c.hierarchy.V2 {
			entries, err := os.ReadDir(host.CgroupRoot)
			if err != nil {
				return fmt.Errorf("list the cgroup hierarchies: %w", err)
			}
			for _, entry := range entries {
				if root := host.CgroupRoot + "/" + entry.Name(); entry.IsDir() && root != c.hierarchy.Root {
					copies = append(copies, taskCgroup{host.Hierarchy{Root: root}, c.path})
				}
			}
			// While this one stays, Nomad cannot take the cores back, and fails every new allocation.
			if cpusets, parent := host.ReservedCores(); path.Dir(c.path) == path.Dir(parent) {
				copies = append(copies, taskCgroup{cpusets, path.Join(parent, path.Base(c.path))})
			}
		}
		for _, each := range append(copies, c) {
			subtree, err := each.hierarchy.Subtree(each.path)
			if err != nil {
				return err
			}
			for _, cgroup := range subtree {
				if err := removeCgroup(ctx, each.hierarchy.Root+cgroup); err != nil {
					return err
				}
			}
		}
		return nil
	})
}

// removeCgroup waits a moment for a busy cgroup: a process leaves it a little after it has ended.
func removeCgroup(ctx context.Context, path string) error {
	err := unix.Rmdir(path)
	for tries := 0; errors.Is(err, unix.EBUSY) && tries < 50 && ctx.Err() == nil; tries++ {
		time.Sleep(10 * time.Millisecond)
		err = unix.Rmdir(path)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("remove the cgroup %s: %w", path, err)
	}
	return nil
}
