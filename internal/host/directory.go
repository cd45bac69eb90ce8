package host

import (
	"cmp"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"

	"reaper/internal/inventory"
)

// directory is an allocation's directory as the host's mount table shows it. It need not exist.
type directory struct {
	id inventory.AllocID
	// resolved is its path with the links above it followed, as mount tables spell it.
	resolved string
	place    place
	Mounts
}

// Mounts are the mounts at or below an allocation's directory, named from that directory.
type Mounts struct {
	// Own are those that Nomad made, each before the one that it is mounted on.
	Own []Mount
	// Foreign are all others. One on the directory itself is "".
	Foreign []string
	// Outside are the binds that Nomad makes in alloc_mounts_dir for an exec2 task, each before the one
	// that it is mounted on.
	Outside []Bind
}

// Mount is a mount that Nomad made.
type Mount struct {
	Path string
	// Secrets tells the tmpfs of a task's secrets from a bind of the shared directory.
	Secrets bool
	Device  uint64
	depth   int
}

// Bind is a part of an allocation's directory that Nomad has mounted somewhere else.
type Bind struct {
	// Dir is alloc_mounts_dir, and Path the mount point from there.
	Dir, Path string
	// As is the name that the mount point has in the allocation's directory.
	As string
}

// IsSecrets reports whether a path within an allocation's directory is a task's secrets or private
// directory. What is in "alloc" is the tasks' shared data, whatever it is called.
func IsSecrets(name string) bool {
	task, leaf, _ := strings.Cut(name, "/")
	return isTaskDir(task) && (leaf == "secrets" || leaf == "private")
}

func isTaskDir(name string) bool { return !slices.Contains([]string{"", ".", "..", "alloc"}, name) }

// MountsOf sorts the host's mounts in an allocation's directory into Nomad's own and others.
func (Host) MountsOf(id inventory.AllocID, dir string) (Mounts, error) {
	table, err := readHostMounts()
	if err != nil {
		return Mounts{}, err
	}
	directories, err := locateDirectories(table, map[inventory.AllocID]string{id: dir})
	if err != nil {
		return Mounts{}, err
	}
	return directories[id].Mounts, nil
}

func locateDirectories(table *mountTable, dirs map[inventory.AllocID]string) (map[inventory.AllocID]*directory, error) {
	directories := make(map[inventory.AllocID]*directory, len(dirs))
	byPath := make(map[string]*directory, len(dirs))
	parents := map[string]string{}
	for id, dir := range dirs {
		parent, name := filepath.Split(filepath.Clean(dir))
		if parents[parent] == "" {
			parents[parent] = resolve(filepath.Clean(parent))
		}
		d := &directory{id: id, resolved: filepath.Join(parents[parent], name)}
		var ok bool
		if d.place, ok = table.placeOf(d.resolved); !ok {
			return nil, fmt.Errorf("no mount of the host holds %s", dir)
		}
		directories[id], byPath[d.resolved] = d, d
	}
	for _, m := range table.all {
		for above := m.Mountpoint; len(above) > 1; above = above[:strings.LastIndexByte(above, '/')] {
			if d := byPath[above]; d != nil {
				d.addMount(table, m)
			}
		}
	}
	for _, m := range table.all {
		for _, name := range []string{m.Mountpoint, path.Dir(m.Mountpoint)} {
			if d := directories[leadingID(path.Base(name))]; d != nil {
				if bind, ok := d.asBind(m); ok {
					d.Outside = append(d.Outside, bind)
				}
			}
		}
	}
	for _, d := range directories {
		slices.SortStableFunc(d.Outside, func(a, b Bind) int { return cmp.Compare(b.Path, a.Path) })
		slices.SortStableFunc(d.Own, func(a, b Mount) int { return cmp.Compare(b.depth, a.depth) })
	}
	return directories, nil
}

// leadingID is the start of a name, which is an allocation's ID if the name is of Nomad's making.
func leadingID(name string) inventory.AllocID {
	return inventory.AllocID(name[:min(len(name), inventory.AllocIDLength)])
}

// resolve follows the links in as much of a path as exists.
func resolve(name string) string {
	if resolved, err := filepath.EvalSymlinks(name); err == nil {
		return resolved
	}
	if parent := filepath.Dir(name); parent != name {
		return filepath.Join(resolve(parent), filepath.Base(name))
	}
	return name
}

func (d *directory) addMount(table *mountTable, m *mountinfo.Info) {
	name, _ := below(m.Mountpoint, d.resolved)
	mount := Mount{Path: name, Secrets: IsSecrets(name), Device: sourceOf(m).device}
	// A bind of /run or /dev/shm looks just like a new tmpfs, but for being mounted elsewhere too.
	borrowed := mount.Secrets && slices.ContainsFunc(table.byDevice[mount.Device], func(other *mountinfo.Info) bool {
		return other.Root == "/" && !strings.Contains(other.Mountpoint, string(d.id))
	})
	if borrowed || !d.likeNomads(name, m) {
		d.Foreign = append(d.Foreign, name)
		return
	}
	for ; m != nil && mount.depth <= len(table.all); m = table.parent(m) {
		mount.depth++
	}
	d.Own = append(d.Own, mount)
}

// asBind reports whether a mount is one of the three that Nomad makes for an exec2 task: the task's
// directory on <allocation ID>-<task>, and the shared directory and the secrets in that.
func (d *directory) asBind(m *mountinfo.Info) (Bind, bool) {
	dir, name, ok := strings.Cut(m.Mountpoint, "/"+string(d.id)+"-")
	task, leaf, _ := strings.Cut(name, "/")
	switch source := sourceOf(m); {
	case !ok || !isTaskDir(task):
		return Bind{}, false
	case leaf == "":
		ok = source == place{d.place.device, path.Join(d.place.path, task)}
	case leaf == "secrets":
		ok = d.likeNomads(name, m) && slices.ContainsFunc(d.Own, func(own Mount) bool { return own.Path == name && own.Device == source.device })
	default:
		ok = leaf == "alloc" && d.likeNomads(name, m)
	}
	return Bind{Dir: dir + "/", Path: string(d.id) + "-" + name, As: name}, ok
}

// likeNomads reports whether a mount has the type and source of what Nomad mounts at that name.
func (d *directory) likeNomads(name string, m *mountinfo.Info) bool {
	if IsSecrets(name) {
		return m.FSType == "tmpfs" && m.Source == "tmpfs" && m.Root == "/"
	}
	// The bind on a task's alloc/logs propagates to the shared directory's own.
	shared := name
	if task, rest, _ := strings.Cut(name, "/"); isTaskDir(task) {
		shared = rest
	}
	isBindPoint := shared == "alloc/logs" || shared == "alloc" && name != "alloc"
	return isBindPoint && sourceOf(m) == place{d.place.device, path.Join(d.place.path, shared)}
}
