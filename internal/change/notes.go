package change

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"reaper/internal/cni"
	"reaper/internal/inventory"
)

// tidyAfter is longer than a pass may need a file. UndoRepair needs a note whose entry is gone.
const tidyAfter = 5 * time.Minute

// FinishRepair drops the note of a repair that has succeeded.
func (w *Networks) FinishRepair(network inventory.Network) error {
	w.mended.Delete(network.File)
	return w.dropNote(network.File)
}

// Tidy drops what a killed pass has left: its copies of entries, and the notes of attachments that
// are now gone. Those apply to nothing, so this only frees their files.
func (w *Networks) Tidy() error {
	notes, err := os.ReadDir(w.Cache.NoteDir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	var failures []error
	copies, _ := os.ReadDir(w.ScratchDir) // It is made by the first run of a plugin.
	for _, listed := range copies {
		if strings.HasPrefix(listed.Name(), scratchCache) && abandoned(listed) {
			failures = append(failures, os.RemoveAll(filepath.Join(w.ScratchDir, listed.Name())))
		}
	}
	for _, listed := range notes {
		if !abandoned(listed) {
			continue
		}
		file := filepath.Join(w.Cache.Address(), listed.Name())
		note, _ := w.Cache.ReadNote(file)
		if e, err := cni.ReadEntry(file); errors.Is(err, fs.ErrNotExist) || err == nil && !note.Covers(e) {
			failures = append(failures, w.dropNote(file))
		}
	}
	return errors.Join(failures...)
}

func abandoned(file fs.DirEntry) bool {
	info, err := file.Info()
	return err == nil && time.Since(info.ModTime()) > tidyAfter
}

func (w *Networks) writeNote(file string, note cni.Note) error {
	text, err := json.Marshal(note)
	if err == nil {
		err = os.MkdirAll(w.Cache.NoteDir, 0o700)
	}
	if err == nil {
		err = replaceOnHost(w.Cache.NotePath(file), text)
	}
	if err != nil {
		return fmt.Errorf("note the repair: %w", err)
	}
	return nil
}

// dropNote also drops the drafts that a kill may have left.
func (w *Networks) dropNote(file string) error {
	if w.Cache.NoteDir == "" {
		return nil
	}
	note := w.Cache.NotePath(file)
	return unlinkOnHost(draftOf(file), draftOf(note), note)
}

// draftOf is hidden and has no allocation's ID in its name, so that nobody takes it for an entry.
func draftOf(path string) string {
	return filepath.Join(filepath.Dir(path), fmt.Sprintf(".reaper-%.8x", sha256.Sum256([]byte(filepath.Base(path)))))
}

// replaceOnHost replaces a file in one step, in the host's mount namespace.
func replaceOnHost(path string, text []byte) error {
	return inHostMounts(func() error {
		draft, err := os.OpenFile(draftOf(path), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
		if err != nil {
			return err
		}
		_, err = draft.Write(text)
		if err := errors.Join(err, draft.Sync(), draft.Close()); err != nil {
			return err
		}
		return os.Rename(draft.Name(), path)
	})
}
