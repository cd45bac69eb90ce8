package host

import (
	"os"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/moby/sys/mountinfo"
)

// sources finds the uses of something that mounts these paths of the host, or will when it starts.
func (l *userLook) sources(verb string, sources ...string) []use {
	var uses []use
	for _, source := range sources {
		// Every spelling counts: a link may lead into the directory, or be in it.
		for _, name := range l.spellings(source) {
			if at, ok := l.host.table.placeOf(name); ok {
				uses = append(uses, l.useOf(at, verb+" "+source)...)
			}
		}
	}
	return uses
}

var (
	layersOption = regexp.MustCompile(`(?:^|,)(?:upperdir|workdir|lowerdir\+?|datadir\+)=([^,]*)`)
	// A mount table writes some bytes in octal. Overlayfs has backslashes of its own below that.
	octalEscape = regexp.MustCompile(`\\[0-3][0-7]{2}`)
	oneLayer    = regexp.MustCompile(`(?:\\.|[^:\\])+`)
	layerEscape = regexp.MustCompile(`\\(.)`)
)

// overlayLayers lists the directories in an overlay's options, as whoever mounted it spelt them.
// Whether a colon divides a value depends on the option and the kernel, so both readings are there.
func overlayLayers(options string) []string {
	var layers []string
	for _, match := range layersOption.FindAllStringSubmatch(options, -1) {
		value := octalEscape.ReplaceAllStringFunc(match[1], func(escape string) string {
			b, _ := strconv.ParseUint(escape[1:], 8, 8)
			return string([]byte{byte(b)})
		})
		for _, layer := range oneLayer.FindAllString(value, -1) {
			layers = append(layers, layerEscape.ReplaceAllString(layer, "$1"))
		}
		layers = append(layers, value)
	}
	return slices.Compact(layers)
}

// spellings lists a path, and what it becomes as each link in it is followed. It reads no link on
// a file system that a server could hang.
func (l *userLook) spellings(name string) []string {
	const mostLinks = 40
	names := []string{path.Clean(name)}
	for done := 1; len(names) <= mostLinks && done < len(names[len(names)-1]); {
		name = names[len(names)-1]
		part, rest, _ := strings.Cut(name[done:], "/")
		head := name[:done] + part
		if m := l.host.table.covering(head); m == nil || mayHang(m) {
			break
		}
		done = len(head) + 1
		if target, err := os.Readlink(head); err == nil {
			if !path.IsAbs(target) {
				target = path.Join(path.Dir(head), target)
			}
			names, done = append(names, path.Join(target, rest)), 1
		}
	}
	return names
}

// mayHang is true for any file system that is not known to be on a disk or in memory.
func mayHang(m *mountinfo.Info) bool {
	onDisk := m.Major != 0 && !strings.HasPrefix(m.FSType, "fuse")
	return !onDisk && !slices.Contains([]string{"tmpfs", "rootfs", "overlay", "btrfs", "zfs"}, m.FSType)
}
