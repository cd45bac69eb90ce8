package report

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"reaper/internal/config"
	"reaper/internal/inventory"
	"reaper/internal/policy"
	"reaper/internal/sweep"
)

// row is one line of the table, with the notes that go under it.
type row struct {
	cells  []string
	colour string
	notes  []string
}

// WriteTable writes the rules in force, a row for each container and network grouped by
// allocation, the findings, and the totals.
func WriteTable(w io.Writer, r sweep.Result, palette Palette) error {
	var out strings.Builder
	fmt.Fprintf(&out, "%s\n\n", Text(heading(r)))
	if len(r.Plan.Allocations) > 0 {
		writeRows(&out, tableRows(r), palette)
		out.WriteString("\n")
	}
	writeFindings(&out, r.Plan.Findings, palette)
	out.WriteString(summary(NewDocument("", r)) + "\n")
	_, err := io.WriteString(w, out.String())
	return err
}

func heading(r sweep.Result) string {
	rules := []string{
		"grace " + config.FormatDuration(r.Rules.Grace), "stuck-after " + config.FormatDuration(r.Rules.StuckAfter),
		fmt.Sprint("max-stops ", r.Rules.MaxStops),
	}
	if r.Rules.KeepExited != nil {
		rules = append(rules, "keep-exited "+config.FormatDuration(*r.Rules.KeepExited))
	}
	for _, pattern := range r.Rules.Keep {
		rules = append(rules, "keep "+pattern)
	}
	line := "Rules: " + strings.Join(rules, ", ") + "."
	if id := r.Snapshot.Agent.NodeID; id != "" {
		line = "Node " + inventory.Short(id) + ". " + line
	}
	if r.Snapshot.Paused == inventory.Yes {
		line += " Paused by " + r.Snapshot.PausedBy + "."
	}
	return line
}

func tableRows(r sweep.Result) []row {
	header := []string{"ALLOC", "JOB", "TASK", "ENGINE", "STATE", "AGE", "ACTION", "REASON"}
	if len(r.Outcomes) > 0 {
		header = append(header, "OUTCOME")
	}
	rows := []row{{cells: header}}
	// The containers that claim no allocation sort first, and read better last.
	allocations := slices.Clone(r.Plan.Allocations)
	if allocations[0].ID == "" {
		allocations = append(allocations[1:], allocations[0])
	}
	for _, a := range allocations {
		var notes []string
		add := func(d policy.Decision, o sweep.Outcome, cells ...string) {
			cells = slices.Concat([]string{inventory.Short(a.ID), a.Job.Name}, cells, []string{string(d.Action), string(d.Reason), string(o.Status)})
			rows = append(rows, row{cells: cells[:len(header)], colour: colourOf(d)})
			if note := string(d.Reason) + ": " + d.Evidence; !slices.Contains(notes, note) {
				notes = append(notes, note)
			}
		}
		for _, c := range a.Containers {
			add(c.Decision, r.Outcomes[c.ID], label(c), string(c.Engine), string(c.State), age(c.Created, r.Snapshot.Taken))
		}
		for _, n := range a.Networks {
			add(n.Decision, r.Outcomes[n.File], "(network)", "cni", networkState(n.Namespace), age(n.Created, r.Snapshot.Taken))
		}
		rows[len(rows)-1].notes = notes
	}
	return rows
}

// label is the task's name, or the whole name of a container that is not this agent's.
func label(c policy.Container) string {
	switch {
	case c.Identity.Owner != inventory.Ours && c.Identity.Owner != inventory.Presumed:
		return c.Name
	case c.Identity.Role == inventory.RolePause:
		return "(pause)"
	}
	return c.Identity.Task
}

func networkState(ns inventory.Namespace) string {
	switch {
	case ns.Wired == inventory.Yes:
		return "wired"
	case ns.Exists == inventory.No || ns.Wired == inventory.No:
		return "unwired"
	}
	return "unknown"
}

func colourOf(d policy.Decision) string {
	switch {
	case d.Acts():
		return red
	case d.Orphan || d.Reason == policy.Unverified:
		return yellow
	}
	return plain
}

// writeRows aligns the cells first, so that neither notes nor colour codes count as width.
func writeRows(out *strings.Builder, rows []row, palette Palette) {
	var aligned strings.Builder
	columns := tabwriter.NewWriter(&aligned, 0, 0, 2, ' ', 0)
	for _, r := range rows {
		for i, cell := range r.cells {
			r.cells[i] = Text(cmp.Or(cell, "-"))
		}
		_, _ = fmt.Fprintln(columns, strings.Join(r.cells, "\t")) // A Builder takes every write.
	}
	_ = columns.Flush()
	lines := strings.Split(aligned.String(), "\n")
	for i, r := range rows {
		fmt.Fprintln(out, palette.paint(r.colour, lines[i]))
		for _, note := range r.notes {
			fmt.Fprintln(out, palette.paint(faint, "          "+Text(note)))
		}
	}
}

func writeFindings(out *strings.Builder, findings []policy.Finding, palette Palette) {
	if len(findings) == 0 {
		return
	}
	rows := []row{{cells: []string{"ALLOC", "FINDING", "EVIDENCE"}}}
	for _, f := range findings {
		rows = append(rows, row{cells: []string{inventory.Short(f.Alloc), string(f.Code), f.Evidence}, colour: yellow, notes: []string{"next: " + f.Next}})
	}
	writeRows(out, rows, palette)
	out.WriteString("\n")
}

func summary(d Document) string {
	c, n := d.Totals.Containers, d.Totals.Networks
	kept := fmt.Sprintf("%s and %s", Plural(c.Kept, "container"), Plural(n.Kept, "network"))
	line := fmt.Sprintf("Removed %s and released %s; kept %s.", Plural(c.Done, "container"), Plural(n.Done, "network"), kept)
	if d.DryRun {
		line = fmt.Sprintf("Dry run: would remove %s and release %s, and keep %s.", Plural(c.Planned, "container"), Plural(n.Planned, "network"), kept)
	}
	if failed, skipped := c.Failed+n.Failed, c.Skipped+n.Skipped; failed+skipped > 0 {
		line += fmt.Sprintf(" %d failed, %d skipped.", failed, skipped)
	}
	if d.Paused {
		line += " reaper is paused."
	}
	if d.Totals.Findings > 0 {
		line += " " + Plural(d.Totals.Findings, "finding") + "."
	}
	if !d.Complete {
		line += " The pass was not complete."
	}
	return line
}
