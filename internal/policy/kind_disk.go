package policy

import (
	"path"
	"time"

	"reaper/internal/inventory"
)

// Disk is the directory of an allocation whose disk migrates, on a client that has lost its state.
// Nomad would delete it within seconds of starting, for the sake of a replacement that finds nothing to copy.
type Disk struct{ Path string }

// diskSubjects finds nothing if only state.db is gone: the node keeps its ID, and the allocation its directory.
func (v *allocView) diskSubjects() []Subject {
	agent := v.snapshot.Agent
	lostID := v.Prestart && agent.Running == inventory.No && agent.NodeID == "" && len(v.Notes.NodeIDsOf(agent)) > 0
	if !lostID || !v.Note.Migrates || v.Directory == "" || path.Base(path.Dir(v.Directory)) == inventory.SavedDir {
		return nil
	}
	return []Subject{Disk{v.Directory}}
}

// SavedPath is where the directory is moved to.
func (d Disk) SavedPath() string {
	return path.Join(path.Dir(d.Path), inventory.SavedDir, path.Base(d.Path))
}

func (d Disk) item(id inventory.AllocID) Item {
	return Item{Key: "disk " + string(id), Kind: KindDisk, Name: d.Path}
}

// propose passes every hold, since keeping the disk where it is would lose it.
func (d Disk) propose(_ *allocView, it *Item) Decision {
	it.settled = true
	return Decision{Action: Save, Reason: StateLost, Evidence: "the agent's client-id is gone, and Nomad would delete this disk, which has migrate set"}
}

func (Disk) leftover(*allocView, Item) (Code, string, advice) { return "", "", advice{} }

// Describe implements Subject.
func (d Disk) Describe(time.Time) Description {
	return Description{"disk", "to " + d.SavedPath(), "Disk " + d.Path, []Fact{{"Moves to", d.SavedPath()}}}
}

// AuditFacts implements Subject.
func (d Disk) AuditFacts() []Fact { return []Fact{{"paths", d.Path}, {"saved_path", d.SavedPath()}} }

// JSONFields implements Subject.
func (d Disk) JSONFields() []JSONField {
	return []JSONField{Field("path", d.Path), Field("saved_path", d.SavedPath())}
}
