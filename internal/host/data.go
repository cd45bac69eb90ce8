package host

import (
	"errors"
	"io"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"

	"reaper/internal/inventory"
)

// maxDataEntries bounds the search for data files in one allocation's directory.
const maxDataEntries = 1000

// dataSearch looks for the files that a sticky disk would carry over. It enters no mount and follows no link.
type dataSearch struct {
	root    int
	files   []string
	entries int
}

// findDataFiles lists the files in alloc/data and in the tasks' local. What cannot be seen to be
// empty is listed as if it were a file.
func findDataFiles(root int, tasks []string) []string {
	search := dataSearch{root: root}
	search.walk("alloc/data")
	for _, task := range tasks {
		search.walk(task + "/local")
	}
	return search.files
}

func (s *dataSearch) walk(name string) {
	how := unix.OpenHow{Flags: unix.O_RDONLY | unix.O_DIRECTORY | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS | unix.RESOLVE_NO_XDEV}
	fd, err := unix.Openat2(s.root, name, &how)
	var entries []os.DirEntry
	if err == nil {
		dir := os.NewFile(uintptr(fd), name)
		entries, err = dir.ReadDir(maxDataEntries)
		_ = dir.Close()
	}
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, io.EOF) {
		return
	}
	if s.entries += len(entries); err != nil || s.entries >= maxDataEntries {
		s.add(name + "/")
		return
	}
	for _, entry := range entries {
		switch {
		case entry.IsDir() && len(s.files) < inventory.MaxDataFiles:
			s.walk(name + "/" + entry.Name())
		case entry.Type()&(fs.ModeSocket|fs.ModeNamedPipe) == 0:
			s.add(name + "/" + entry.Name())
		}
	}
}

func (s *dataSearch) add(name string) {
	if len(s.files) < inventory.MaxDataFiles {
		s.files = append(s.files, name)
	}
}
