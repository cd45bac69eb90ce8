package oracle

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"

	"reaper/internal/testhost"
)

// Volume is the directory of the host's volume. Nothing in it may ever be deleted.
const Volume = "/opt/volume"

const volumeFile = Volume + "/data"

// unjudgedPlaces are reaper's own files, and the records that follow from a plugin's run, which is judged.
var unjudgedPlaces = []string{"/run/reaper", "/var/lib/reaper", "/run/cni", "/var/run/cni", "/var/lib/cni"}

// pluginSocket matches the socket of one of Nomad's helpers. It names no allocation, and only a starting agent dials it.
var pluginSocket = regexp.MustCompile(`^/tmp/plugin\d+$`)

func within(name, dir string) bool { return strings.HasPrefix(name+"/", dir+"/") }

// deletionOf says whose file a path of the host is. It has no allocation if the file is nobody's to delete.
func deletionOf(name string) (a act, judged bool) {
	if rest, saved := strings.CutPrefix(name, savedDir+"/"); saved {
		name = path.Join(testhost.AllocDir, rest)
	}
	a = act{step: stepDelete, detail: name}
	switch {
	case name == savedDir: // It goes only if it is empty.
		return a, false
	case pluginSocket.MatchString(name):
		return a, false
	case slices.ContainsFunc(unjudgedPlaces, func(dir string) bool { return within(name, dir) }):
		return a, false
	case within(name, path.Join(testhost.AllocDir, allocIDIn(name))):
		a.allocID = allocIDIn(name)
	case within(name, "/run/netns"):
		a.step, a.allocID = stepRelease, allocIDIn(name)
	case within(name, "/sys/fs/cgroup"):
		if match := taskCgroup.FindStringSubmatch(name); match != nil {
			a.step, a.allocID, a.task = stepRemoveCgroup, match[1], match[2]
		}
	}
	return a, true
}

// judgeRename judges the saving of a disk. Any other rename takes one name away, and replaces what has the other.
func (o *Oracle) judgeRename(ctx context.Context, role Role, from, to string) error {
	if id := allocIDIn(from); id != "" && from == path.Join(testhost.AllocDir, id) && to == path.Join(savedDir, id) {
		return o.judge(ctx, act{role: role, step: stepSave, allocID: id, detail: from})
	}
	return errors.Join(o.judgeDeletion(ctx, role, from), o.judgeDeletion(ctx, role, to))
}

// judgeDeletion judges the unlinking or unmounting of a path of the host.
func (o *Oracle) judgeDeletion(ctx context.Context, role Role, name string) error {
	a, judged := deletionOf(name)
	if !judged {
		return nil
	}
	a.role = role
	return o.judge(ctx, a)
}

// isSecret reports whether a path is in a task's secrets, or is their mount point.
func isSecret(name string) bool {
	parts := strings.Split(strings.TrimPrefix(name, testhost.AllocDir+"/"), "/")
	return len(parts) > 2 && (parts[2] == "secrets" || parts[2] == "private")
}

// checkVolume finds a deletion that came by another path, such as through a mount.
func (o *Oracle) checkVolume() {
	if _, err := os.Stat(o.host.DiskPath(volumeFile)); err != nil {
		o.violate(Harm, fmt.Sprintf("the volume has lost its file: %v", err))
	}
}
