package cni

import (
	"io/fs"
	"maps"
	"os"
	"slices"
	"sync"
	"time"
)

// settleTime outlasts the coarsest clock of a file system. A file that is younger could change
// again and keep its date.
const settleTime = 3 * time.Second

// Parsed spares the daemon from parsing every entry in every pass. The zero value is ready.
// Nothing is released on its word: a release reads its entry again.
type Parsed struct {
	mu     sync.Mutex
	byFile map[string]parsedFile
}

type parsedFile struct {
	info fs.FileInfo
	// entry has no Text.
	entry Entry
}

func (p parsedFile) isStill(now fs.FileInfo) bool {
	return p.info != nil && os.SameFile(p.info, now) && p.info.Size() == now.Size() && p.info.ModTime().Equal(now.ModTime())
}

// read is ReadEntry without the Text, for a file that info describes.
func (p *Parsed) read(file string, info fs.FileInfo) (Entry, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if known := p.byFile[file]; known.isStill(info) {
		return known.entry, nil
	}
	settled := time.Since(info.ModTime()) > settleTime
	e, err := ReadEntry(file)
	e.Text = nil
	if p.byFile == nil {
		p.byFile = map[string]parsedFile{}
	}
	if err == nil && settled {
		p.byFile[file] = parsedFile{info, e}
	}
	return e, err
}

// keepOnly forgets all but the files, which are sorted.
func (p *Parsed) keepOnly(files []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	maps.DeleteFunc(p.byFile, func(file string, _ parsedFile) bool {
		_, there := slices.BinarySearch(files, file)
		return !there
	})
}
