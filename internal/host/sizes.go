package host

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"reaper/internal/inventory"
)

// Sizes measures directories off the caller's path. The zero value is ready.
type Sizes struct {
	mu    sync.Mutex
	known map[string]*measurement
	// queue has the directories that are due, in the order in which they were asked for.
	queue []string
	// idle is closed when the goroutine that measures runs out of work. It is nil while there is none.
	idle chan struct{}
}

const (
	sizesKept = time.Hour
	// measuredDepth bounds the directories that one measurement has open.
	measuredDepth = 256
	entriesAtOnce = 256
)

// measurement is one directory's size. mu guards last and at, which are those of the last walk.
type measurement struct {
	last      inventory.Size
	at        time.Time
	counted   atomic.Int64
	forgotten atomic.Bool
}

func (m *measurement) due() bool { return m.at.IsZero() || time.Since(m.at) >= sizesKept }

// Measure returns the sizes that are known after at most wait, and goes on measuring the rest. It
// keeps a size for an hour, and forgets every directory that is not among dirs.
func (s *Sizes) Measure(dirs []string, wait time.Duration) map[string]inventory.Size {
	if idle := s.ask(dirs); idle != nil && wait > 0 {
		select {
		case <-idle:
		case <-time.After(wait):
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	sizes := make(map[string]inventory.Size, len(dirs))
	for dir, m := range s.known {
		sizes[dir] = m.last
		if m.at.IsZero() {
			sizes[dir] = inventory.Size{Bytes: m.counted.Load()}
		}
	}
	return sizes
}

func (s *Sizes) ask(dirs []string) <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	asked := make(map[string]*measurement, len(dirs))
	s.queue = nil
	for _, dir := range dirs {
		if asked[dir] = s.known[dir]; asked[dir] == nil {
			asked[dir] = &measurement{}
		}
		if asked[dir].due() {
			s.queue = append(s.queue, dir)
		}
	}
	for dir, m := range s.known {
		m.forgotten.Store(asked[dir] == nil)
	}
	s.known = asked
	if len(s.queue) == 0 {
		return nil
	}
	if s.idle == nil {
		s.idle = make(chan struct{})
		go s.work()
	}
	return s.idle
}

func (s *Sizes) work() {
	for dir, m := s.next(); m != nil; dir, m = s.next() {
		m.counted.Store(0)
		whole := false
		if fd, err := unix.Open(dir, dirFlags, 0); err == nil {
			whole = m.walk(fd, 0)
		}
		s.mu.Lock()
		m.last, m.at = inventory.Size{Bytes: m.counted.Load(), Measured: whole}, time.Now()
		s.mu.Unlock()
	}
}

// next picks a directory that is due. If there is none, it marks the goroutine as ended.
func (s *Sizes) next() (string, *measurement) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for ; len(s.queue) > 0; s.queue = s.queue[1:] {
		if dir := s.queue[0]; s.known[dir].due() {
			return dir, s.known[dir]
		}
	}
	close(s.idle)
	s.idle = nil
	return "", nil
}

// walk counts an open directory and closes it. It reports whether it saw everything.
func (m *measurement) walk(dir, depth int) bool {
	file := os.NewFile(uintptr(dir), "")
	defer func() { _ = file.Close() }()
	if depth > measuredDepth {
		return false
	}
	whole := m.count(dir, "") == nil
	for !m.forgotten.Load() {
		entries, err := file.ReadDir(entriesAtOnce)
		if err != nil {
			return whole && errors.Is(err, io.EOF)
		}
		for _, e := range entries {
			whole = m.visit(dir, e, depth) && whole
		}
	}
	return false
}

func (m *measurement) visit(dir int, e fs.DirEntry, depth int) (whole bool) {
	var err error = unix.ENOTDIR
	if e.IsDir() {
		var child int
		how := unix.OpenHow{Flags: dirFlags, Resolve: unix.RESOLVE_NO_XDEV | unix.RESOLVE_NO_SYMLINKS}
		if child, err = unix.Openat2(dir, e.Name(), &how); err == nil {
			return m.walk(child, depth+1)
		}
	}
	if errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP) {
		err = m.count(dir, e.Name())
	}
	return err == nil || errors.Is(err, unix.EXDEV) || errors.Is(err, unix.ENOENT)
}

// count adds one file's blocks, unless it is a mount or has another name: a chroot's files are hard
// links to the host's, and deleting them frees nothing.
func (m *measurement) count(dir int, name string) error {
	var stat unix.Statx_t
	const flags = unix.AT_EMPTY_PATH | unix.AT_SYMLINK_NOFOLLOW | unix.AT_NO_AUTOMOUNT | unix.AT_STATX_DONT_SYNC
	if err := unix.Statx(dir, name, flags, unix.STATX_TYPE|unix.STATX_NLINK|unix.STATX_BLOCKS, &stat); err != nil {
		return err
	}
	linked := stat.Nlink > 1 && stat.Mode&unix.S_IFMT != unix.S_IFDIR
	if !linked && stat.Attributes&unix.STATX_ATTR_MOUNT_ROOT == 0 {
		m.counted.Add(int64(stat.Blocks) * 512)
	}
	return nil
}
