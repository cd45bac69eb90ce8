package cni

import (
	"os"
	"slices"
	"sync"
	"time"
)

// indexLife is how long an index is used, as a multiple of the time that it took to bring it up to
// date. Looking through the cache thus takes a fixed share of a sweep, however large the cache is.
// The index of an ordinary cache is out of date sooner than a plugin can run.
const indexLife = 10

// index finds entries by address or by container ID. It covers those of Podman and containerd too.
type index struct {
	mu      sync.Mutex
	expires time.Time
	byFile  map[string]indexed
	byKey   map[string][]string
}

// indexed is what was read in one version of a file.
type indexed struct {
	modified time.Time
	size     int64
	keys     []string
}

func keysOf(e Entry) []string { return append(e.Addresses(), e.ContainerID) }

// entriesWith reads the entries that have one of the addresses or container IDs, by file.
func (c *Cache) entriesWith(keys ...string) (map[string]Entry, error) {
	c.index.mu.Lock()
	defer c.index.mu.Unlock()
	if !time.Now().Before(c.index.expires) {
		if err := c.updateIndex(); err != nil {
			return nil, err
		}
	}
	entries := map[string]Entry{}
	for _, key := range keys {
		for _, file := range c.index.byKey[key] {
			if e, err := ReadEntry(file); err == nil && slices.Contains(keysOf(e), key) {
				entries[file] = e
			}
		}
	}
	return entries, nil
}

// updateIndex parses only the files that have changed.
func (c *Cache) updateIndex() error {
	start := time.Now()
	files, err := c.files()
	if err != nil {
		return err
	}
	byFile, byKey := make(map[string]indexed, len(files)), map[string][]string{}
	var parsing time.Duration
	for _, file := range files {
		info, err := os.Stat(file)
		if err != nil {
			continue
		}
		known := c.index.byFile[file]
		if !known.modified.Equal(info.ModTime()) || known.size != info.Size() {
			began := time.Now()
			e, err := ReadEntry(file)
			parsing += time.Since(began)
			if err != nil {
				continue
			}
			known = indexed{info.ModTime(), info.Size(), keysOf(e)}
		}
		byFile[file] = known
		for _, key := range known.keys {
			byKey[key] = append(byKey[key], file)
		}
	}
	c.index.byFile, c.index.byKey = byFile, byKey
	c.index.expires = time.Now().Add(indexLife * (time.Since(start) - parsing))
	return nil
}
