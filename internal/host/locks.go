package host

import (
	"bufio"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// LockHolder reports whether a process holds an exclusive flock on the file, and when that process
// started. It only reads /proc, and so never competes for the lock. The likely process, unless 0,
// is looked at first: a read of /proc/locks takes about 10 ms, and stalls every flock on the host.
func LockHolder(path string, likely int) (since time.Time, held bool) {
	info, err := os.Stat(path)
	if err != nil {
		return time.Time{}, false
	}
	if holdsLock(likely, info) {
		return started(likely), true
	}
	locks, err := os.Open("/proc/locks")
	if err != nil {
		return time.Time{}, false
	}
	defer func() { _ = locks.Close() }()
	// On btrfs and overlayfs the device there is not the one that stat gives, so the inode picks
	// the line and the holder's open files confirm it.
	inode := ":" + strconv.FormatUint(inodeOf(info), 10)
	for lines := bufio.NewScanner(locks); lines.Scan(); {
		if pid, file, ok := parseFlock(lines.Text()); ok && strings.HasSuffix(file, inode) && descriptorOf(pid, info) != "" {
			return started(pid), true
		}
	}
	return time.Time{}, false
}

func holdsLock(pid int, file os.FileInfo) bool {
	fd := descriptorOf(pid, file)
	if fd == "" {
		return false
	}
	details, _ := readProc(pid, "fdinfo/"+fd)
	for line := range strings.Lines(string(details)) {
		if _, _, ok := parseFlock(strings.TrimPrefix(line, "lock:")); ok {
			return true
		}
	}
	return false
}

// parseFlock reads a line such as "2: FLOCK  ADVISORY  WRITE 227 fe:00:745697 0 EOF".
func parseFlock(line string) (pid int, file string, exclusive bool) {
	f := strings.Fields(line)
	if len(f) < 6 || f[1] != "FLOCK" || f[3] != "WRITE" {
		return 0, "", false
	}
	pid, err := strconv.Atoi(f[4])
	return pid, f[5], err == nil
}

// descriptorOf is the lowest descriptor by which the process has the file open, or "".
func descriptorOf(pid int, file os.FileInfo) string {
	descriptors, _ := list(unix.AT_FDCWD, procPath(pid, "fd"))
	for _, fd := range descriptors {
		// Only a link of the right name is followed: another may lead to a hung mount.
		link := procPath(pid, "fd/"+fd.Name())
		if target, _ := os.Readlink(link); filepath.Base(target) == file.Name() {
			if open, err := os.Stat(link); err == nil && os.SameFile(open, file) {
				return fd.Name()
			}
		}
	}
	return ""
}
