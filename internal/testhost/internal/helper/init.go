package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"reaper/internal/testhost/internal/cgroup"
	"reaper/internal/testhost/internal/workdir"
)

type mount struct {
	source, target, fstype string
	flags                  uintptr
	options                string
}

func becomeSystemd(dir string) error {
	if os.Getpid() != 1 {
		return errors.New("init must be process 1 of a new PID namespace")
	}
	// The cgroup namespace belongs to a thread, and must be the one that calls exec.
	runtime.LockOSThread()
	groups, err := workdir.Groups(dir)
	if err != nil {
		return err
	}
	for _, group := range groups {
		if err := group.Join(); err != nil {
			return err
		}
	}
	if err := unix.Unshare(unix.CLONE_NEWCGROUP); err != nil {
		return fmt.Errorf("create a cgroup namespace: %w", err)
	}
	if err := mountAll(slices.Concat(kernelMounts(dir), cgroupMounts(groups), diskMounts(dir))); err != nil {
		return err
	}
	if err := linkControllers(groups); err != nil {
		return err
	}
	// Docker sets the FORWARD policy to DROP only if it is the one to turn forwarding on.
	if err := os.WriteFile("/proc/sys/net/ipv4/ip_forward", []byte("0"), 0o644); err != nil {
		return err
	}
	if err := unix.Sethostname([]byte("testhost")); err != nil {
		return fmt.Errorf("set the host name: %w", err)
	}
	return unix.Exec("/lib/systemd/systemd", []string{"/lib/systemd/systemd", "--unit=multi-user.target"}, []string{
		"container=reaper-testhost",
		// None of the machine's own units and generators run.
		"SYSTEMD_UNIT_PATH=/etc/systemd/system:/run/systemd/transient:/run/systemd/system:/usr/local/lib/systemd/system",
		"SYSTEMD_GENERATOR_PATH=/nonexistent",
	})
}

func kernelMounts(dir string) []mount {
	return []mount{
		// First of all, so that nothing below shows on the machine.
		{target: "/", flags: unix.MS_REC | unix.MS_PRIVATE},
		{source: "proc", target: "/proc", fstype: "proc"},
		{source: "sysfs", target: "/sys", fstype: "sysfs"},
		{source: "tmpfs", target: "/run", fstype: "tmpfs", options: "mode=755"},
		{source: "tmpfs", target: "/dev/shm", fstype: "tmpfs"},
		{source: "/dev/null", target: "/dev/kmsg", flags: unix.MS_BIND},
		{source: filepath.Join(dir, "console.log"), target: "/dev/console", flags: unix.MS_BIND},
	}
}

func cgroupMounts(groups []cgroup.Group) []mount {
	var mounts []mount
	if !slices.ContainsFunc(groups, func(g cgroup.Group) bool { return g.Mount == cgroup.Root }) {
		mounts = append(mounts, mount{source: "tmpfs", target: cgroup.Root, fstype: "tmpfs", options: "mode=755"})
	}
	for _, group := range groups {
		m := mount{source: "cgroup", target: group.Mount, fstype: "cgroup", options: group.Controllers}
		if group.Unified() {
			m.fstype = "cgroup2"
		} else if strings.HasPrefix(group.Controllers, "name=") {
			m.options = "none," + m.options
		}
		mounts = append(mounts, m)
	}
	return mounts
}

func diskMounts(dir string) []mount {
	var mounts []mount
	for _, target := range []string{"/etc", "/usr"} {
		layers := fmt.Sprintf("lowerdir=%s,upperdir=%s,workdir=%s",
			target, filepath.Join(dir, "disk", target), filepath.Join(dir, "overlay", target))
		mounts = append(mounts, mount{source: "overlay", target: target, fstype: "overlay", options: layers})
	}
	// /tmp comes last, since the host's directory may be below it.
	for _, target := range []string{"/opt", "/root", "/var/lib", "/var/log", "/tmp"} {
		mounts = append(mounts, mount{source: filepath.Join(dir, "disk", target), target: target, flags: unix.MS_BIND})
	}
	// As on any systemd host; the engines rely on it.
	return append(mounts, mount{target: "/", flags: unix.MS_REC | unix.MS_SHARED})
}

func mountAll(mounts []mount) error {
	for _, m := range mounts {
		if _, err := os.Stat(m.target); err != nil {
			if strings.HasPrefix(m.target, "/dev/") {
				continue // No such device to shield.
			}
			if err := os.Mkdir(m.target, 0o755); err != nil {
				return err
			}
		}
		if err := unix.Mount(m.source, m.target, m.fstype, m.flags, m.options); err != nil {
			return fmt.Errorf("mount %s: %w", m.target, err)
		}
	}
	return nil
}

// linkControllers lets a shared hierarchy such as cpu,cpuacct be found under each of its names.
func linkControllers(groups []cgroup.Group) error {
	for _, group := range groups {
		if !strings.Contains(group.Controllers, ",") {
			continue
		}
		for name := range strings.SplitSeq(group.Controllers, ",") {
			if err := os.Symlink(group.Mount, filepath.Join(cgroup.Root, name)); err != nil {
				return err
			}
		}
	}
	return nil
}
