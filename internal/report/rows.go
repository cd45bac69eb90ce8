package report

import (
	"slices"
	"strings"
	"time"

	"reaper/internal/inventory"
	"reaper/internal/policy"
	"reaper/internal/sweep"
)

// foldAfter is how many allocations with the same fate are shown in full. With
// more than that, the first stands for all.
const foldAfter = 2

// block is the rows of one allocation, with the notes that go under them.
type block struct {
	rows  []row
	notes []string
	acts  bool
	// name names the allocation, and fate sums up its decisions and outcomes.
	name, fate string
	// alike names the allocations with the same fate that it stands for.
	alike []string
}

// row is the items of one allocation that share a decision and an outcome.
type row struct {
	cells  []string
	items  string
	colour string
}

func notNomads(item policy.Item) bool {
	c, ok := item.Subject.(policy.Container)
	return ok && c.Identity.Owner == inventory.NotNomad
}

func needsALook(item policy.Item) bool { return !item.Wanted && !notNomads(item) }

// blocksOf puts the allocations with something to do last.
func blocksOf(accounts []sweep.Account, now time.Time, all bool) []block {
	var quiet, acting []block
	for i := range accounts {
		switch b := blockOf(&accounts[i], now, all); {
		case len(b.rows) == 0:
		case b.acts:
			acting = append(acting, b)
		default:
			quiet = append(quiet, b)
		}
	}
	if all {
		return append(quiet, acting...)
	}
	return fold(append(quiet, acting...))
}

func blockOf(a *sweep.Account, now time.Time, all bool) block {
	b := block{name: nameOf(a.ID, a.Job.Name)}
	var groups [][]sweep.Entry
	for _, e := range a.Entries {
		if !all && (!needsALook(e.Item) || e.EmptyCgroup() && e.Error == "") {
			continue
		}
		same := func(group []sweep.Entry) bool {
			return group[0].Action == e.Action && group[0].Reason == e.Reason && group[0].Status == e.Status
		}
		if i := slices.IndexFunc(groups, same); i >= 0 && !all {
			groups[i] = append(groups[i], e)
		} else {
			groups = append(groups, []sweep.Entry{e})
		}
		b.acts = b.acts || e.Acts()
		b.note(e, all)
	}
	for _, group := range groups {
		e := group[0]
		b.fate += string(e.Action) + string(e.Reason) + string(e.Status) + e.Error + ";"
		b.rows = append(b.rows, row{
			cells: []string{inventory.Short(a.ID), a.Job.Name, string(e.Action), string(e.Reason), string(e.Status)},
			items: itemsCell(group, now, all), colour: colourOf(e.Decision),
		})
	}
	return b
}

// note adds the entry's evidence. Unless all is set, one note stands for each reason, except that
// evidence which starts with a flag always gets one: two items may need different flags.
func (b *block) note(e sweep.Entry, all bool) {
	prefix := string(e.Reason) + ": "
	noted := func(start string) bool {
		return slices.ContainsFunc(b.notes, func(note string) bool { return strings.HasPrefix(note, start) })
	}
	if !all && (b.acts || noted(prefix)) { // The verdict is already there, in an earlier note.
		e.Evidence, _, _ = strings.Cut(e.Evidence, "; otherwise ")
	}
	said := noted(prefix)
	switch {
	case all:
		said = slices.Contains(b.notes, prefix+e.Evidence)
	case strings.HasPrefix(e.Evidence, "--"):
		said = noted(prefix + e.Evidence)
	}
	if !said {
		b.notes = append(b.notes, prefix+e.Evidence)
	}
	if e.Note != "" && !slices.Contains(b.notes, e.Note) {
		b.notes = append(b.notes, e.Note)
	}
}

func itemsCell(group []sweep.Entry, now time.Time, all bool) string {
	if all {
		d := group[0].Subject.Describe(now)
		details := []string{d.State}
		if since := group[0].Since; !since.IsZero() {
			details = append(details, policy.Age(since, now))
		}
		if text := strings.Trim(strings.Join(details, ", "), ", "); text != "" {
			return d.Label + " (" + text + ")"
		}
		return d.Label
	}
	var labels []string
	helpers := 0
	for _, e := range group {
		if e.Kind == policy.KindHelper {
			helpers++
		} else {
			labels = append(labels, e.Subject.Describe(now).Label)
		}
	}
	if helpers > 0 {
		labels = append(labels, policy.Plural(helpers, "helper"))
	}
	return strings.Join(labels, ", ")
}

// fold lets the first allocation with a fate stand for the rest, if there are many.
func fold(blocks []block) []block {
	counts := map[string]int{}
	for _, b := range blocks {
		counts[b.fate]++
	}
	var shown []block
	first := map[string]int{}
	for _, b := range blocks {
		if i, seen := first[b.fate]; seen && counts[b.fate] > foldAfter {
			shown[i].alike = append(shown[i].alike, b.name)
			continue
		}
		if b.name != "" { // The containers that claim no allocation cannot stand for one.
			first[b.fate] = len(shown)
		}
		shown = append(shown, b)
	}
	return shown
}

func colourOf(d policy.Decision) string {
	switch {
	case d.Acts():
		return red
	case d.Orphan || d.Unsure:
		return yellow
	}
	return plain
}
