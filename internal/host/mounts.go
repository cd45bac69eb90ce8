package host

import (
	"bytes"
	"fmt"
	"path"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
)

// place is where a file is, whatever name it has in any mount namespace: its file system, and its
// path within that. Places come from mount tables alone, so finding one touches no file system.
type place struct {
	device uint64
	path   string
}

// below reports whether name is dir or is below it, and the rest of the name.
func below(name, dir string) (rest string, ok bool) {
	rest, ok = strings.CutPrefix(name, strings.TrimSuffix(dir, "/"))
	if !ok || name == "" || rest != "" && rest[0] != '/' {
		return "", false
	}
	return strings.TrimPrefix(rest, "/"), true
}

// sourceOf is the place that a mount shows.
func sourceOf(m *mountinfo.Info) place {
	return place{unix.Mkdev(uint32(m.Major), uint32(m.Minor)), strings.TrimSuffix(m.Root, "//deleted")}
}

// placeIn is the place of a name that leads into the mount.
func placeIn(m *mountinfo.Info, name string) (place, bool) {
	if m == nil {
		return place{}, false
	}
	rest, ok := below(name, m.Mountpoint)
	source := sourceOf(m)
	return place{source.device, path.Join(source.path, rest)}, ok
}

// mountTable is the mounts that one process sees.
type mountTable struct {
	all      []*mountinfo.Info
	byID     map[int]*mountinfo.Info
	byPoint  map[string][]*mountinfo.Info
	byDevice map[uint64][]*mountinfo.Info
}

// readMounts reads a process's mounts. The kernel names them from the process's root directory,
// but its open files from that of the namespace, so root is put in front.
func readMounts(pid int, root string) (*mountTable, error) {
	content, err := readProc(pid, "mountinfo")
	if err != nil {
		return nil, err
	}
	t := &mountTable{byID: map[int]*mountinfo.Info{}, byPoint: map[string][]*mountinfo.Info{}, byDevice: map[uint64][]*mountinfo.Info{}}
	if t.all, err = mountinfo.GetMountsFromReader(bytes.NewReader(shortened(content)), nil); err != nil {
		return nil, err
	}
	for _, m := range t.all {
		m.Mountpoint = path.Join(root, m.Mountpoint)
		device := sourceOf(m).device
		t.byID[m.ID] = m
		t.byPoint[m.Mountpoint] = append(t.byPoint[m.Mountpoint], m)
		t.byDevice[device] = append(t.byDevice[device], m)
	}
	return t, nil
}

// shortened cuts the two paths in each line of a mount table down to PATH_MAX, since the parser
// refuses a whole table for one very long line. The start of a path says whose it is.
func shortened(table []byte) []byte {
	const root, point = 3, 4
	var short []byte
	for line := range bytes.Lines(table) {
		if len(line) > unix.PathMax {
			fields := bytes.Split(line, []byte(" "))
			for i := root; i <= point && i < len(fields); i++ {
				if len(fields[i]) > unix.PathMax {
					fields[i] = fields[i][:bytes.LastIndexByte(fields[i][:unix.PathMax], '/')+1]
				}
			}
			line = bytes.Join(fields, []byte(" "))
		}
		short = append(short, line...)
	}
	return short
}

// readHostMounts reads the mounts of process 1. Under systemd, reaper's own are only a copy.
func readHostMounts() (*mountTable, error) {
	t, err := readMounts(1, "/")
	if err != nil {
		return nil, fmt.Errorf("read the host's mount table: %w", err)
	}
	return t, nil
}

// parent is the mount that m is mounted on, or nil.
func (t *mountTable) parent(m *mountinfo.Info) *mountinfo.Info {
	if m.Parent == m.ID {
		return nil
	}
	return t.byID[m.Parent]
}

// covering is the mount that a name leads into, or nil. It goes down the name as the kernel does,
// since a mount hides those that were below its mount point before.
func (t *mountTable) covering(name string) *mountinfo.Info {
	var current *mountinfo.Info
	for end := 1; end <= len(name); end++ {
		if end > 1 && end < len(name) && name[end] != '/' {
			continue
		}
		stack := t.byPoint[name[:end]]
		for range stack {
			for _, m := range stack {
				if t.parent(m) == current {
					current = m
				}
			}
		}
	}
	return current
}

func (t *mountTable) placeOf(name string) (place, bool) { return placeIn(t.covering(name), name) }
