package cni

import (
	"io/fs"
	"os"
	"sync"
	"time"
)

// settleTime outlasts the coarsest clock of a file system. A file that is younger could change
// again and keep its date.
const settleTime = 3 * time.Second

// Parsed spares a reading of the cache from parsing the entries that have not changed, which is
// four fifths of its cost. The zero value is ready. Nothing is released on its word: a release
// reads its entry again.
type Parsed struct {
	mu     sync.Mutex
	byFile map[string]cachedFile
}

// cachedFile is one file of the cache, as it was read.
type cachedFile struct {
	path string
	info fs.FileInfo
	// entry has no Text.
	entry Entry
	err   error
}

func (f cachedFile) isStill(now fs.FileInfo) bool {
	return f.info != nil && os.SameFile(f.info, now) && f.info.Size() == now.Size() && f.info.ModTime().Equal(now.ModTime())
}

// read reads those of the files that exist, and forgets all others.
func (p *Parsed) read(paths []string) []cachedFile {
	p.mu.Lock()
	defer p.mu.Unlock()
	files, settled := make([]cachedFile, 0, len(paths)), make(map[string]cachedFile, len(paths))
	for _, path := range paths {
		info, err := os.Stat(path)
		if err != nil {
			continue
		}
		f, old := p.byFile[path], time.Since(info.ModTime()) > settleTime
		if !f.isStill(info) {
			f = cachedFile{path: path, info: info}
			f.entry, f.err = ReadEntry(path)
			f.entry.Text = nil
		}
		if old && f.err == nil {
			settled[path] = f
		}
		files = append(files, f)
	}
	p.byFile = settled
	return files
}
