package oracle

import (
	"bytes"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"reaper/internal/testhost"
)

// This file follows the bytes that the tasks of sticky disks write. A directory has such a disk if and
// only if it has a file in alloc/data.

// Migrates must be in the data that a task writes to a disk with migrate set.
const Migrates = "migrates"

// savedDir is where prestart puts a disk that Nomad would delete.
const savedDir = testhost.AllocDir + "/reaper-saved"

// datum is a file that the client had when it lost its state, and that no agent will move or collect.
type datum struct {
	allocID, name string
	bytes         []byte
}

// dataFiles lists the files of data, by their paths on the machine, in the directories that match.
func (o *Oracle) dataFiles(allocID string) (files []string) {
	for _, parent := range []string{testhost.AllocDir, savedDir} {
		found, _ := filepath.Glob(o.host.DiskPath(path.Join(parent, allocID, "alloc/data/*"))) // The pattern is sound.
		files = append(files, found...)
	}
	return files
}

// strandData records the data of the client's allocations, which must be readable from now on. Nomad itself deletes
// a disk that migrates unless reaper has saved it, and reaper cannot know of one that is younger than its last complete pass.
func (o *Oracle) strandData() error {
	for _, file := range o.dataFiles("*") {
		id := allocIDIn(strings.TrimPrefix(file, o.host.DiskPath("/")))
		told, err := o.ledger.life(id)
		if err != nil {
			return err
		}
		written, _ := os.ReadFile(file) // It may be in the making.
		if !told.held || told.setUp.IsZero() || len(written) == 0 {
			continue
		}
		unseen := bytes.Contains(written, []byte(Migrates)) && told.setUp.After(o.SeenUpTo())
		o.mu.Lock()
		if unseen {
			o.unseenData++
		} else {
			o.data, o.followedData = append(o.data, datum{id, filepath.Base(file), written}), o.followedData+1
		}
		o.mu.Unlock()
	}
	return nil
}

// checkData reports each datum that can be read nowhere, once.
func (o *Oracle) checkData() {
	o.mu.Lock()
	data := slices.Clone(o.data)
	o.mu.Unlock()
	files := o.dataFiles("*")
	for _, d := range data {
		if !slices.ContainsFunc(files, d.isIn) && !o.reported[d.name] {
			o.violate(LostData, fmt.Sprintf("%s had the file %s, whose bytes are nowhere", d.allocID, d.name))
			o.reported[d.name] = true
		}
	}
}

func (d datum) isIn(file string) bool {
	read, _ := os.ReadFile(file) // Then it is not there.
	return bytes.Equal(read, d.bytes)
}

// GiveUpData tells the oracle that a person has read an allocation's data, and is about to have it deleted.
func (o *Oracle) GiveUpData(allocID string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.givenUp[allocID] = true
	o.data = slices.DeleteFunc(o.data, func(d datum) bool { return d.allocID == allocID })
}

// DataWiped tells the oracle that the run is about to delete data_dir.
func (o *Oracle) DataWiped() {
	o.checkData()
	o.mu.Lock()
	defer o.mu.Unlock()
	o.data = nil
}

// harmToFiles says why an unwanted allocation's files may not be deleted, or is empty.
func (o *Oracle) harmToFiles(a act) string {
	hasData := len(o.dataFiles(a.allocID)) > 0
	o.mu.Lock()
	defer o.mu.Unlock()
	switch {
	case hasData && (a.role != Operator || !o.givenUp[a.allocID]):
		return "whose sticky disk has data"
	case a.role != Operator && !o.rules.RemovesDirectories:
		return "although --remove-dirs-after is off"
	}
	return ""
}
