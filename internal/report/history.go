package report

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/mattn/go-runewidth"

	"reaper/internal/config"
	"reaper/internal/history"
	"reaper/internal/inventory"
	"reaper/internal/policy"
	"reaper/internal/store"
	"reaper/internal/sweep"
)

// History is a part of the history, to show.
type History struct {
	Stories []history.Story
	// Since is how far back the stories go, or 0 for all the way. Earlier counts the changes before that.
	Since   time.Duration
	Earlier int
	// Zone is that of the times in a table.
	Zone *time.Location
}

// Write writes a line for each allocation, and then the totals.
func (h History) Write(w io.Writer, style Style) error {
	p := &page{Style: style}
	rows := [][]string{{"TIME", "ALLOC", "JOB", "REASON", "BY", "DONE"}}
	for _, s := range h.Stories {
		rows = append(rows, []string{
			s[0].Time.In(h.Zone).Format("Jan _2 15:04"), inventory.Short(s.Alloc()), s.Job().Name,
			strings.Join(s.Reasons(), ","), strings.Join(doers(s.Commands()), ","), deeds(s),
		})
	}
	widths := make([]int, len(rows[0])-1)
	for _, row := range rows {
		for i := range widths {
			widths[i] = max(widths[i], runewidth.StringWidth(Text(row[i])))
		}
	}
	widths[2] = min(widths[2], widestJob)
	if len(h.Stories) > 0 {
		for _, row := range rows { // Not wrapped: an allocation has one line, for grep and for the eye.
			p.line(plain, p.head(row, widths)+Text(row[len(widths)]))
		}
	}
	p.gap()
	p.hang(plain, "", h.totals())
	return p.writeTo(w)
}

// doers names commands as people know them.
func doers(commands []string) []string {
	if i := slices.Index(commands, "run"); i >= 0 {
		commands[i] = "daemon"
	}
	return commands
}

// deeds sums a story up, as in "removed 2 containers and 1 directory; released 1 network".
func deeds(s history.Story) string {
	type deed struct{ verb, noun string }
	var order []deed
	keys := map[deed][]string{}
	for _, c := range s {
		thenRemoved := func(later store.Change) bool { return later.Key == c.Key && later.Outcome == string(sweep.Removed) }
		if c.Outcome == string(sweep.Stopped) && slices.ContainsFunc(s, thenRemoved) {
			continue
		}
		d := deed{c.Verb, c.Noun}
		if keys[d] == nil {
			order = append(order, d)
		}
		keys[d] = append(keys[d], c.Key)
	}
	var verbs, clauses []string
	objects := map[string][]string{}
	for _, d := range order {
		items := len(slices.Compact(slices.Sorted(slices.Values(keys[d]))))
		object := policy.Plural(items, d.noun)
		if times := len(keys[d]); times > items {
			object += fmt.Sprintf(" (%d times)", times)
		}
		if objects[d.verb] == nil {
			verbs = append(verbs, d.verb)
		}
		objects[d.verb] = append(objects[d.verb], object)
	}
	for _, verb := range verbs {
		clauses = append(clauses, verb+" "+sentence(objects[verb]))
	}
	return strings.Join(append(clauses, gains(history.Sum(s))...), "; ")
}

// gains says what was freed and how long a network was down, as far as there is anything to say.
func gains(t history.Totals) (clauses []string) {
	if t.Freed > 0 {
		clauses = append(clauses, "freed "+policy.Size(t.Freed))
	}
	if t.Timed > 0 {
		clauses = append(clauses, "down for "+roughly(t.Down))
	}
	return clauses
}

func roughly(d time.Duration) string {
	return config.FormatDuration(max(d.Round(time.Second), time.Second))
}

func (h History) totals() string {
	var period string
	if h.Since > 0 {
		period = " in the last " + config.FormatDuration(h.Since)
	}
	t := history.Sum(h.Stories...)
	line := fmt.Sprintf("%s%s. Freed %s. Repaired %s", policy.Plural(t.Allocations, "allocation"), period, policy.Size(t.Freed), policy.Plural(t.Repairs, "network"))
	switch {
	case len(h.Stories) == 0:
		line = "Nothing was done" + period
	case t.Timed == 1:
		line += ", down for " + roughly(t.Down)
	case t.Timed > 1:
		line += fmt.Sprintf(", down for %s in all and %s at the longest", roughly(t.Down), roughly(t.Longest))
	}
	if untimed := t.Repairs - t.Timed; untimed > 0 {
		line += fmt.Sprintf("; for %d, nothing shows how long it was down", untimed)
	}
	if h.Earlier > 0 {
		line += fmt.Sprintf(". --since 0 adds %s", policy.Plural(h.Earlier, "earlier change"))
	}
	return line + "."
}

// Explain sets out every change of each story, with the evidence that it was made on.
func (h History) Explain(w io.Writer, style Style) error {
	p := &page{Style: style}
	for _, s := range h.Stories {
		p.title("History of allocation " + string(s.Alloc()))
		if job := s.Job(); job.Name != "" {
			p.fact("Job", job.Name+" in namespace "+cmp.Or(job.Namespace, "(unknown)"))
		}
		var said string
		for _, c := range s {
			if why := c.Reason + ": " + c.Evidence; why != said {
				p.fact("Why", why)
				said = why
			}
			done := append([]string{fmt.Sprintf("%s %s %s", c.Verb, c.Noun, c.Name)}, gains(history.Sum(history.Story{c}))...)
			if c.Error != "" {
				done = append(done, c.Error)
			}
			p.fact(doers([]string{c.Command})[0], c.Time.In(h.Zone).Format(time.DateTime)+" "+strings.Join(done, "; "))
		}
	}
	return p.writeTo(w)
}
