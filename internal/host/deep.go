package host

import (
	"errors"
	"io/fs"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"
)

// tooLong stands for the name of a file that lies too deep for /proc to give it.
const tooLong = "/(a name that is too long)"

// deepUses finds where a file with such a name can be: only in a directory that goes as deep
// itself. Half of the limit is left for the path by which a process has reached the directory.
func (l *userLook) deepUses() []use {
	const how = "uses a file that lies too deep to be named, and this directory goes that deep"
	var uses []use
	for _, d := range l.directories {
		_ = filepath.WalkDir(d.resolved, func(path string, entry fs.DirEntry, err error) error {
			name, _ := below(path, d.resolved)
			switch {
			case errors.Is(err, fs.ErrNotExist):
			case err != nil || len(name) > unix.PathMax/2:
				uses = append(uses, use{d.id, kindOfUse(name), how})
				return filepath.SkipDir
			case entry.IsDir() && slices.Contains(d.Foreign, name):
				return filepath.SkipDir
			}
			return nil
		})
	}
	return firstOfEachKind(uses)
}
