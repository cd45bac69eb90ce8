package policy

import (
	"maps"
	"reflect"
	"slices"
	"time"

	"reaper/internal/inventory"
)

const (
	// forgetAfter is how long a note outlasts all that the host showed of its allocation.
	forgetAfter = 7 * 24 * time.Hour
	// maxMissing bounds such notes, on a host that runs many short allocations. Those of sticky disks do not count.
	maxMissing = 1000
	// clockSaves is how often the clock is saved while a wait runs. A reboot costs a wait at most that.
	clockSaves = 10 * time.Minute
)

func momentOf(notes inventory.Notes, s *inventory.Snapshot, now time.Time) inventory.Moment {
	return inventory.Moment{Date: now.UTC().Round(0), Steady: new(notes.Clock.At(s.Uptime).Total)}
}

// noteOf returns an allocation's note. If it is from another alloc_dir, Idle and Tied count for nothing here.
func noteOf(notes inventory.Notes, agent inventory.Agent, id inventory.AllocID) inventory.Note {
	note := notes.Allocations[id]
	if !isFor(note, agent) {
		note.Idle, note.Tied = inventory.Moment{}, false
	}
	return note
}

func isFor(note inventory.Note, agent inventory.Agent) bool {
	return note.AllocDir == "" || slices.Contains(agent.AllocDirs, note.AllocDir)
}

// Remember returns the notes with what a pass has seen, and whether they differ. The old ones are not changed.
func Remember(old inventory.Notes, s *inventory.Snapshot, in Inputs, plan Plan) (notes inventory.Notes, changed bool) {
	if len(s.Agent.AllocDirs) == 0 {
		return old, false
	}
	allocDir, now := s.Agent.AllocDirs[0], momentOf(old, s, s.Taken)
	seen := notesOfWhatIsHere(old, s, plan, now)
	notes = inventory.Notes{Allocations: map[inventory.AllocID]inventory.Note{}, NodeIDs: old.NodeIDs, Namesakes: old.Namesakes, Lost: old.Lost, Clock: old.Clock.At(s.Uptime)}
	sawEverything := s.AllocDirRead && s.Listed != nil && !s.EngineSilent() && len(in.Only) == 0
	for id, note := range old.Allocations {
		if _, here := seen[id]; !here && sawEverything && isFor(note, s.Agent) {
			if note.Missing.IsZero() {
				note.Missing, note.Idle = now, inventory.Moment{} // Its uses cannot be seen meanwhile.
			} else if now.Since(note.Missing) >= forgetAfter && !note.Failure.Open() {
				continue
			}
		}
		notes.Allocations[id] = note
	}
	waits := false
	for id, note := range seen {
		note.AllocDir, note.Missing = allocDir, inventory.Moment{}
		notes.Allocations[id], waits = note, waits || !note.Idle.IsZero()
	}
	noteAnswers(notes.Allocations, &hostView{Inputs: in, snapshot: s, now: s.Taken})
	forgetOldestMissing(notes.Allocations)

	if id := s.Agent.NodeID; id != "" && !slices.Contains(old.NodeIDsOf(s.Agent), id) {
		notes.NodeIDs, changed = withID(notes.NodeIDs, allocDir, id), true
	}
	for _, id := range s.Namesakes {
		if !slices.Contains(old.NamesakesOf(s.Agent), id) {
			notes.Namesakes, changed = withID(notes.Namesakes, allocDir, id), true
		}
	}
	notes.Firewall, notes.ScanDue = firewallNotes(old.Firewall, s), old.ScanDue && !s.ServicesScanned || mayHaveMissedServices(old, notes, s, in)
	changed = changed || notes.ScanDue != old.ScanDue || !reflect.DeepEqual(notes.Firewall, old.Firewall)
	clockIsDue := waits && notes.Clock.Total-old.Clock.Total >= clockSaves
	same := maps.EqualFunc(old.Allocations, notes.Allocations, func(a, b inventory.Note) bool { return reflect.DeepEqual(a, b) })
	return notes, changed || clockIsDue || old.Unsaved || !same
}

// withID returns a copy of the lists, with one more node ID for that alloc_dir.
func withID(old map[string][]string, allocDir, id string) map[string][]string {
	lists := map[string][]string{}
	maps.Copy(lists, old)
	lists[allocDir] = append(slices.Clone(old[allocDir]), id)
	return lists
}

// mayHaveMissedServices reports whether this pass has learnt of a loss of state, which can take allocations that no
// pass has seen, or of an allocation that the servers have forgotten before they could be asked for its rows.
// A scan in this pass has settled that only for what it asked about.
func mayHaveMissedServices(old, now inventory.Notes, s *inventory.Snapshot, in Inputs) bool {
	var scanned []inventory.AllocID
	if s.ServicesScanned {
		scanned = Unnamed(s, in)
	}
	for id, note := range now.Allocations {
		before := old.Allocations[id]
		neverDescribed := note.Asked && !before.Asked && !note.Job.FromServers
		neverNamed := note.Services.Cleared && !before.Services.Cleared && len(note.Services.Names) == 0
		forgotten := s.Listed[id].ID == "" && s.Witnesses[id].Servers != inventory.Found
		if (neverDescribed || neverNamed && forgotten) && !slices.Contains(scanned, id) {
			return true
		}
	}
	ids := len(old.NodeIDsOf(s.Agent))
	return !s.ServicesScanned && ids > 0 && len(now.NodeIDsOf(s.Agent)) > ids
}

// notesOfWhatIsHere brings up to date the notes of the allocations that the host shows.
func notesOfWhatIsHere(old inventory.Notes, s *inventory.Snapshot, plan Plan, now inventory.Moment) map[inventory.AllocID]inventory.Note {
	seen := map[inventory.AllocID]inventory.Note{}
	for id, traces := range s.Traces {
		if traces.Directory != "" {
			seen[id] = noteOf(old, s.Agent, id).With(s.Listed[id])
		}
	}
	for id, a := range s.Listed {
		if a.Live() || a.HasServices || a.JobType == "system" {
			note := noteOf(old, s.Agent, id).With(a)
			if a.Live() {
				note.Idle, note.Services.Cleared = inventory.Moment{}, false
			}
			seen[id] = note
		}
	}
	for _, a := range plan.Allocations {
		// A mere network is noted as it goes, since nothing else would lead to its allocation's rows in the catalogue.
		unclaimed := !a.Ours && a.Work() == 0
		if a.ID == "" || unclaimed && len(s.Traces[a.ID].Registrations) == 0 {
			continue
		}
		note := noteOf(old, s.Agent, a.ID).With(a.Record)
		if !note.Job.FromServers && a.Job.Name != "" {
			note.Job = a.Job
		}
		note.Asked, note.Proved, note.Used = note.Asked || a.Note.Asked, note.Proved || a.Note.Proved, note.Used || a.Note.Used
		note.Forgotten = a.Note.Forgotten
		if unclaimed { // It is noted for the rows of a namesake, which prove nothing.
			note.Proved = old.Allocations[a.ID].Proved
		}
		switch {
		case a.Idle == inventory.No || s.Listed[a.ID].Live():
			note.Idle = inventory.Moment{}
		case a.Idle == inventory.Yes && !plausible(note.Idle, s.Traces[a.ID].Contents, now):
			note.Idle = now
		}
		seen[a.ID] = note
	}
	for id, note := range seen {
		note.Tied = note.Tied || s.Traces[id].Directory != "" || s.Witnesses[id].Tracked == inventory.Yes
		if !note.Idle.IsZero() && note.Idle.Steady == nil { // From here on, the date alone cannot end its wait.
			note.Idle.Steady = new(*now.Steady - now.Since(note.Idle))
		}
		seen[id] = note
	}
	return seen
}

// noteAnswers takes in the answers to the pass's Questions, so that they are not asked for ever.
func noteAnswers(notes map[inventory.AllocID]inventory.Note, h *hostView) {
	for id, note := range notes {
		traces, listed := h.snapshot.Traces[id], h.snapshot.Listed[id]
		if note.Failure.Open() {
			takesNoWork := traces.Job.Wanted != inventory.Unknown && h.snapshot.Node.TakesWork == inventory.No
			note.Failure.Settled = h.followed(id, note) || outdates(traces.Job, note.Failure) || takesNoWork
		}
		if services := &note.Services; traces.RegistrationsRead {
			for _, row := range traces.Registrations {
				if !slices.Contains(services.Names, row.Service) {
					services.Names = append(slices.Clip(services.Names), row.Service)
				}
				services.Declared, note.Job.Namespace = true, row.Namespace
			}
			services.Cleared = !listed.Live() && len(traces.Registrations) == 0
			// The rows come a moment after the tasks have started.
			if listed.Live() && (len(traces.Registrations) > 0 || h.now.Sub(listed.Modified) > h.Grace) {
				services.NamedFor = &listed.JobVersion
			}
		}
		notes[id] = note
	}
}

func forgetOldestMissing(notes map[inventory.AllocID]inventory.Note) {
	var missing []inventory.AllocID
	for id, note := range notes {
		if !note.Missing.IsZero() && !note.KeepsDisk && !note.Failure.Open() {
			missing = append(missing, id)
		}
	}
	if excess := len(missing) - maxMissing; excess > 0 {
		slices.SortFunc(missing, func(a, b inventory.AllocID) int { return notes[a].Missing.Date.Compare(notes[b].Missing.Date) })
		for _, id := range missing[:excess] {
			delete(notes, id)
		}
	}
}
