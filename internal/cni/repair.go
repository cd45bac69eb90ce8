package cni

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"reaper/internal/inventory"
)

// Note records that a repair has begun, and how far it has come. It holds whole entries, so that
// it never applies to a later attachment, and so that the ADD can be undone once the entry is gone.
type Note struct {
	// Entry is the text of the entry that is being repaired.
	Entry []byte `json:"entry"`
	// Namespace is the path of the namespace that is being attached. It had no interface of the
	// entry's name when the repair began.
	Namespace string `json:"namespace"`
	// Link is the index of the interface that the ADD has made there, or 0.
	Link int `json:"link,omitempty"`
	// Replacement is the text of the new entry. It is noted before it is written.
	Replacement []byte `json:"replacement,omitempty"`
}

// Covers reports whether the note is about this entry.
func (n Note) Covers(e Entry) bool {
	return len(e.Text) > 0 && (bytes.Equal(e.Text, n.Entry) || bytes.Equal(e.Text, n.Replacement))
}

// NotePath is where the note for an entry's file is kept.
func (c *Cache) NotePath(file string) string { return filepath.Join(c.NoteDir, filepath.Base(file)) }

// ReadNote reads the note for an entry's file. It may be about an earlier entry of that name.
func (c *Cache) ReadNote(file string) (Note, error) {
	if c.NoteDir == "" {
		return Note{}, fs.ErrNotExist
	}
	text, err := os.ReadFile(c.NotePath(file))
	if err != nil {
		return Note{}, err
	}
	var note Note
	if err := json.Unmarshal(text, &note); err != nil {
		return Note{}, fmt.Errorf("read %s: %w", c.NotePath(file), err)
	}
	return note, nil
}

// noted lists the names of the entries that have a note.
func (c *Cache) noted() (map[string]bool, error) {
	notes, err := os.ReadDir(c.NoteDir)
	if errors.Is(err, fs.ErrPermission) {
		return nil, fmt.Errorf("%w; run reaper as root", err)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	names := map[string]bool{}
	for _, note := range notes {
		names[note.Name()] = true
	}
	return names, nil
}

// CheckRepair fills in Leased and MissingForRepair. What cannot be read leaves Leased unknown.
func (c *Cache) CheckRepair(n *inventory.Network) {
	n.Leased, n.MissingForRepair = inventory.Unknown, nil
	e, err := ReadEntry(n.File)
	if err != nil || !e.Describes(*n) {
		return
	}
	list, err := e.Plugins()
	if err != nil {
		return
	}
	if leased, err := e.Leased(); err == nil {
		n.Leased = inventory.FactOf(leased)
	}
	var needed []string
	for _, plugin := range list.Plugins {
		needed = append(needed, plugin.Network.Type)
	}
	n.MissingForRepair = c.Missing(append(needed, "static")...)
}

// Leased reports whether one plugin has all the addresses from host-local, and the attachment
// holds every lease. With two sources of addresses, the result does not say which gave which.
func (e Entry) Leased() (bool, error) {
	list, err := e.Plugins()
	if err != nil {
		return false, err
	}
	sources := 0
	for _, plugin := range list.Plugins {
		if plugin.Network.IPAM.Type != "" {
			sources++
		}
	}
	held, err := e.Leases()
	return sources == 1 && len(held) > 0 && len(held) == len(e.Result.IPs), err
}
