package host

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"reaper/internal/inventory"
)

func procPath(pid int, name string) string { return "/proc/" + strconv.Itoa(pid) + "/" + name }

// readProc reads one of a process's files. It runs for every process in a sweep, and os.ReadFile
// takes more than half as long again.
func readProc(pid int, name string) ([]byte, error) {
	fd, err := unix.Open(procPath(pid, name), unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	defer closeFD(fd)
	content := make([]byte, 0, 512)
	for {
		n, err := unix.Read(fd, content[len(content):cap(content)])
		if n <= 0 || err != nil {
			return content, err
		}
		content = slices.Grow(content[:len(content)+n], 128)
	}
}

// readStrings reads cmdline or environ.
func readStrings(pid int, name string) ([]string, error) {
	content, err := readProc(pid, name)
	return strings.Split(strings.TrimSuffix(string(content), "\x00"), "\x00"), err
}

// ended tells a process that is gone from one that may not be read. The kernel answers EACCES or
// EINVAL for one that exits during the look.
func ended(pid int, err error) bool {
	if errors.Is(err, fs.ErrPermission) || errors.Is(err, unix.EINVAL) {
		_, err = namespaceOf(pid, "net")
	}
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ESRCH)
}

// unlessEnded explains a failure to read a process. It is nil if the process has ended.
func unlessEnded(pid int, err error) error {
	switch {
	case err == nil || ended(pid, err):
		return nil
	case errors.Is(err, fs.ErrPermission):
		return fmt.Errorf("look at process %d: %w; run reaper as root", pid, err)
	}
	return fmt.Errorf("look at process %d: %w", pid, err)
}

// process is what reaper reads from a process's stat file.
type process struct {
	inventory.ProcessID
	name   string
	parent int
}

// readProcess reports false for a process that has ended, even if its parent has not noticed yet.
func readProcess(pid int) (process, bool, error) {
	var stat procfs.ProcStat
	p, err := procfs.NewProc(pid)
	if err == nil {
		stat, err = p.Stat()
	}
	if err != nil {
		return process{}, false, unlessEnded(pid, err)
	}
	// A process also reads as a zombie when only its first thread has ended.
	dead := stat.State == "X" || stat.State == "Z" && stat.NumThreads <= 1
	return process{inventory.ProcessID{PID: pid, StartTicks: stat.Starttime}, stat.Comm, stat.PPID}, !dead, nil
}

// Runs reports whether that very process still runs, rather than another with its number.
func (Host) Runs(id inventory.ProcessID) (bool, error) {
	p, alive, err := readProcess(id.PID)
	return alive && p.ProcessID == id, err
}

// Booted is when the host's first process started, or zero if that cannot be read. Where the host
// is itself a container, that is long after the kernel did.
func (Host) Booted() time.Time {
	first, alive, _ := readProcess(1)
	if !alive {
		return time.Time{}
	}
	return timeOf(first.StartTicks)
}

// timeOf converts clock ticks since the kernel started.
func timeOf(ticks uint64) time.Time {
	const tick = 10 * time.Millisecond // Linux fixes this for everything that /proc shows.
	var up unix.Timespec
	if unix.ClockGettime(unix.CLOCK_BOOTTIME, &up) != nil {
		return time.Time{}
	}
	return time.Now().Add(time.Duration(ticks)*tick - time.Duration(up.Nano())).Round(tick).UTC()
}

// eachOpenFile visits the names of a process's open files until visit returns false. It starts with
// the highest descriptor, since a helper opens its allocation's files last. It follows no link, so
// a dead mount cannot hang it.
func eachOpenFile(pid int, visit func(fd, name string) bool) error {
	dir, err := os.Open(procPath(pid, "fd"))
	if err != nil {
		return err
	}
	defer func() { _ = dir.Close() }()
	descriptors, err := dir.Readdirnames(-1)
	if err != nil {
		return err
	}
	var name [unix.PathMax]byte
	for _, fd := range slices.Backward(descriptors) {
		n, err := unix.Readlinkat(int(dir.Fd()), fd, name[:])
		if errors.Is(err, unix.ENOENT) {
			continue // It was closed meanwhile.
		}
		if target, err := linkTarget(string(name[:max(n, 0)]), err); err != nil || !visit(fd, target) {
			return err
		}
	}
	return nil
}

// readLink reads a link such as cwd, without following it.
func readLink(pid int, link string) (string, error) {
	return linkTarget(os.Readlink(procPath(pid, link)))
}

func linkTarget(name string, err error) (string, error) {
	if errors.Is(err, unix.ENAMETOOLONG) {
		return tooLong, nil
	}
	return undeleted(name), err
}

// undeleted drops the mark that /proc puts after the name of a deleted file.
func undeleted(name string) string { return strings.TrimSuffix(name, " (deleted)") }
