package host

import (
	"strings"

	"github.com/moby/sys/mountinfo"
)

// view is what processes with one mount namespace and root see.
type view struct {
	table *mountTable
	// uses are those of the mounts whose source is in one of the directories.
	uses []use
}

type viewKey struct {
	namespace uint64
	root      string
}

func (l *userLook) viewFrom(pid int, root string) (view, error) {
	namespace, err := namespaceOf(pid, "mnt")
	if err != nil || namespace == l.hostNS {
		// The host's mounts are reported once, and not for each of its processes.
		return view{table: l.host.table}, err
	}
	key := viewKey{namespace, root}
	if _, ok := l.views[key]; !ok {
		table, err := readMounts(pid, root)
		if err != nil {
			return view{}, err
		}
		l.views[key] = l.viewOf(table)
	}
	return l.views[key], nil
}

func (l *userLook) viewOf(table *mountTable) view {
	v := view{table: table}
	for _, m := range table.all {
		if m.FSType == "overlay" {
			v.uses = append(v.uses, l.overlay(v, m)...)
		}
		for _, u := range l.useOf(sourceOf(m), "") {
			d := l.directories[u.alloc]
			if _, isBind := d.asBind(m); !isBind && !d.isOwnOrCopy(table, m) {
				u.how = "has a part of it mounted on " + m.Mountpoint
				v.uses = append(v.uses, u)
			}
		}
	}
	return v
}

// overlay finds the uses of an overlay's layers. The table gives only their names, which may be
// those of this view, of the host, or of neither.
func (l *userLook) overlay(seen view, m *mountinfo.Info) []use {
	verb := "has an overlay on " + m.Mountpoint + " with the layer"
	layers := overlayLayers(m.VFSOptions)
	uses := l.sources(verb, layers...)
	for _, layer := range layers {
		uses = append(uses, l.named(seen, layer, verb+" "+layer)...)
	}
	return uses
}

// isOwnOrCopy reports whether a mount is like Nomad's, and sits where Nomad's does in the directory
// itself. Every sandboxed unit has such copies, and so has a container that binds all of alloc_dir.
func (d *directory) isOwnOrCopy(table *mountTable, m *mountinfo.Info) bool {
	above, name, ok := strings.Cut(m.Mountpoint, "/"+string(d.id)+"/")
	if !ok || !d.likeNomads(name, m) {
		return false
	}
	// The mounts under it say where it sits. Its name may lead elsewhere, if a sandbox hides the directory.
	for range table.all {
		if m = table.parent(m); m == nil {
			break
		}
		if at, ok := placeIn(m, above+"/"+string(d.id)); ok {
			return at == d.place
		}
	}
	return false
}
