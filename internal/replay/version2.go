package replay

import (
	"encoding/json"
	"time"

	"reaper/internal/inventory"
)

// version2 is the fields of format version 2 that have since moved into the notes.
type version2 struct {
	History struct {
		IdleSince map[inventory.AllocID]time.Time     `json:"idle_since"`
		Jobs      map[inventory.AllocID]inventory.Job `json:"jobs"`
	} `json:"history"`
}

// migrateVersion2 completes a file that was decoded from format version 2 or earlier. Those record
// neither what a directory holds nor another node's status, so a replay goes by what they do record.
func migrateVersion2(text []byte, f *file) error {
	var old version2
	if err := json.Unmarshal(text, &old); err != nil {
		return err
	}
	f.History.Notes.Adopt(old.History.IdleSince, old.History.Jobs)
	s := f.Snapshot
	for id, traces := range s.Traces {
		traces.Contents.LikeAllocation = traces.Contents.Real == inventory.Yes
		if s.Witnesses[id].Allocation.KeepsDisk {
			traces.Contents.DataFiles = []string{"alloc/data/"}
		}
		s.Traces[id] = traces
	}
	for id, w := range s.Witnesses {
		w.NodeReady = inventory.No
		s.Witnesses[id] = w
	}
	return nil
}
