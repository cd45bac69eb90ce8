package host

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"reaper/internal/inventory"
)

// use is one way in which something uses one allocation's directory.
type use struct {
	alloc inventory.AllocID
	kind  inventory.Use
	how   string
}

// userLook is one look at who uses some directories.
type userLook struct {
	directories map[inventory.AllocID]*directory
	byPlace     map[place]*directory
	// bySecrets has the directories by the devices of their secrets' file systems.
	bySecrets map[uint64]*directory
	host      view
	hostNS    uint64
	views     map[viewKey]view
	// deep has the uses that a file whose name is too long to read may stand for.
	deep func() []use
}

// Users finds every process, mount, container and volume that uses the directories, which may be deleted.
// That includes an allocation's own helpers and tasks, but not reaper. It fails if any process
// cannot be looked at. It compares places in mount tables and opens no file of any process, so
// other names for a directory do not hide a user, and a dead mount does not hang it.
func (Host) Users(dirs map[inventory.AllocID]string, containers []inventory.Container, volumes ...inventory.Volume) (map[inventory.AllocID][]inventory.User, error) {
	users := map[inventory.AllocID][]inventory.User{}
	if len(dirs) == 0 {
		return users, nil
	}
	look, err := newUserLook(dirs)
	if err != nil {
		return nil, err
	}
	add := func(uses []use, who string, user inventory.User) {
		for _, u := range firstOfEachKind(uses) {
			user.Use, user.Who = u.kind, who+" "+u.how
			users[u.alloc] = append(users[u.alloc], user)
		}
	}
	add(look.host.uses, "the host", inventory.User{PID: 1})
	processes, err := listProcesses()
	if err != nil {
		return nil, err
	}
	index := indexContainers(containers)
	for _, p := range processes {
		if p.pid == os.Getpid() {
			continue
		}
		uses, err := look.process(p.pid)
		if err := unlessEnded(p.pid, err); err != nil {
			return nil, err
		}
		if len(uses) == 0 {
			continue
		}
		container, err := index.of(p.pid)
		if err != nil {
			return nil, err
		}
		// One that has ended since can no longer be told from a stranger, and uses nothing.
		if now, alive, err := readProcess(p.pid); alive || err != nil {
			add(uses, fmt.Sprintf("process %d (%s)", p.pid, now.name), inventory.User{PID: p.pid, Container: container})
		}
	}
	for _, c := range containers {
		add(look.sources("binds", c.Binds...), "container "+c.Name, inventory.User{Container: c.ID})
	}
	for _, v := range volumes {
		add(look.sources("mounts", append(overlayLayers(v.Options), v.Device)...), "volume "+v.Name, inventory.User{})
	}
	return users, nil
}

func firstOfEachKind(uses []use) []use {
	uses = slices.Clone(uses)
	order := func(a, b use) int { return cmp.Or(cmp.Compare(a.alloc, b.alloc), cmp.Compare(a.kind, b.kind)) }
	slices.SortStableFunc(uses, order)
	return slices.CompactFunc(uses, func(a, b use) bool { return order(a, b) == 0 })
}

func newUserLook(dirs map[inventory.AllocID]string) (*userLook, error) {
	table, err := readHostMounts()
	if err != nil {
		return nil, err
	}
	l := &userLook{byPlace: map[place]*directory{}, bySecrets: map[uint64]*directory{}, views: map[viewKey]view{}}
	if l.hostNS, err = namespaceOf(1, "mnt"); err != nil {
		return nil, fmt.Errorf("look at process 1: %w; run reaper as root", err)
	}
	if l.directories, err = locateDirectories(table, dirs); err != nil {
		return nil, err
	}
	for _, d := range l.directories {
		l.byPlace[d.place] = d
		for _, mount := range d.Own {
			if mount.Secrets {
				l.bySecrets[mount.Device] = d
			}
		}
	}
	l.host.table, l.deep = table, sync.OnceValue(l.deepUses)
	l.host = l.viewOf(table)
	return l, nil
}

// useOf says what it means to use a place, if it is in one of the directories.
func (l *userLook) useOf(at place, how string) []use {
	if d := l.bySecrets[at.device]; d != nil {
		return []use{{d.id, inventory.UsesSecrets, how}}
	}
	for above := at.path; strings.HasPrefix(above, "/"); above = path.Dir(above) {
		if d := l.byPlace[place{at.device, above}]; d != nil {
			name, _ := below(at.path, above)
			return []use{{d.id, kindOfUse(name), how}}
		}
		if above == "/" {
			break
		}
	}
	return nil
}

// kindOfUse judges by a path within an allocation's directory.
func kindOfUse(name string) inventory.Use {
	parts := strings.Split(name, "/")
	switch {
	case len(parts) >= 2 && IsSecrets(parts[0]+"/"+parts[1]):
		return inventory.UsesSecrets
	case path.Dir(name) == "alloc/logs" && fifoName.MatchString(path.Base(name)):
		return inventory.UsesFIFO
	}
	return inventory.UsesFiles
}

// process finds the uses of one process.
func (l *userLook) process(pid int) ([]use, error) {
	root, err := readLink(pid, "root")
	if errors.Is(err, fs.ErrNotExist) {
		// When only its first thread has ended, the others still show its files.
		pid = lastThread(pid)
		root, err = readLink(pid, "root")
	}
	if err != nil {
		return nil, err
	}
	seen, err := l.viewFrom(pid, root)
	if err != nil {
		return nil, err
	}
	cwd, err := readLink(pid, "cwd")
	if err != nil {
		return nil, err
	}
	uses := slices.Concat(l.named(seen, root, "has its root in "+root), l.named(seen, cwd, "works in "+cwd))
	err = eachOpenFile(pid, func(fd, name string) bool {
		uses = append(uses, l.opened(seen, pid, fd, name)...)
		return true
	})
	if err != nil {
		return nil, err
	}
	// A kernel thread has no memory, and so neither maps nor an environment.
	mapped, err := readProc(pid, "maps")
	if err != nil && !errors.Is(err, unix.ESRCH) {
		return nil, err
	}
	for line := range strings.SplitSeq(string(mapped), "\n") {
		if start := strings.IndexByte(line, '/'); start >= 0 && l.mentioned(line) != nil {
			name := undeleted(line[start:])
			uses = append(uses, l.named(seen, name, "has "+name+" mapped")...)
		}
	}
	borne, err := borneIDs(pid)
	for _, id := range borne {
		if l.directories[id] != nil {
			uses = append(uses, use{id, inventory.BearsID, "bears the allocation's ID"})
		}
	}
	return append(uses, seen.uses...), err
}

func lastThread(pid int) int {
	threads, _ := list(unix.AT_FDCWD, procPath(pid, "task"))
	if len(threads) > 0 {
		pid, _ = strconv.Atoi(threads[len(threads)-1].Name())
	}
	return pid
}

// mentioned finds the directory whose ID starts a part of the path. A file in a directory has such a
// name unless it was reached through a mount whose source is in there and that Nomad did not make,
// which is a use of its own.
func (l *userLook) mentioned(name string) *directory {
	for part := range strings.SplitSeq(name, "/") {
		if d := l.directories[leadingID(part)]; d != nil {
			return d
		}
	}
	return nil
}

// named judges a file of which only the name is known. A process can hold a file of the host's
// from inside another namespace, so the name counts if it leads into a directory in either.
func (l *userLook) named(seen view, name, how string) []use {
	if name == tooLong {
		return l.deep()
	}
	d := l.mentioned(name)
	if d == nil {
		return nil
	}
	var uses []use
	for _, table := range []*mountTable{seen.table, l.host.table} {
		at, ok := table.placeOf(name)
		if !ok {
			return byNameAlone(d, name, how)
		}
		uses = append(uses, l.useOf(at, how)...)
	}
	return uses
}

// opened judges an open file, for which the kernel also tells the mount.
func (l *userLook) opened(seen view, pid int, fd, name string) []use {
	if name == tooLong {
		return l.deep()
	}
	d := l.mentioned(name)
	if d == nil && !strings.HasSuffix(name, ".fifo") {
		return nil
	}
	info, err := readProc(pid, "fdinfo/"+fd)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	_, rest, _ := strings.Cut(string(info), "mnt_id:\t")
	digits, _, _ := strings.Cut(rest, "\n")
	id, _ := strconv.Atoi(digits)
	how := "has " + name + " open"
	if at, ok := placeIn(cmp.Or(seen.table.byID[id], l.host.table.byID[id]), name); ok {
		return l.useOf(at, how)
	}
	if d == nil {
		return nil
	}
	return byNameAlone(d, name, how)
}

// byNameAlone gives the benefit of the doubt to a file whose mount is in no table at hand.
func byNameAlone(d *directory, name, how string) []use {
	_, rest, _ := strings.Cut(name, string(d.id))
	return []use{{d.id, kindOfUse(rest[min(1, len(rest)):]), how}}
}
