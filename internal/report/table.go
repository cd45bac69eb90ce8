package report

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/mattn/go-runewidth"

	"reaper/internal/config"
	"reaper/internal/inventory"
	"reaper/internal/policy"
	"reaper/internal/sweep"
)

const (
	// widestJob is the most that the JOB column takes, and itemsRoom what it leaves to the last column.
	widestJob, itemsRoom = 24, 26
	// noteIndent sets notes under the JOB column.
	noteIndent = "          "
)

// WriteTable writes the settings in force, the items that need a look, the findings and the totals,
// so that what needs attention is at the end. dryRunBy names the setting that made it a dry run.
func WriteTable(w io.Writer, r sweep.Result, dryRunBy string, style Style) error {
	p := &page{Style: style}
	accounts, findings := r.Accounts(), r.Findings()
	p.hang(plain, "", heading(r))
	if !p.All {
		if line := folded(r, findings); line != "" {
			p.hang(plain, "", line)
		}
	}
	p.gap()
	p.blocks(blocksOf(accounts, r.Snapshot.Taken, p.All))
	p.gap()
	p.findings(findings)
	p.gap()
	p.hang(plain, "", summary(r, accounts, len(findings), dryRunBy))
	return p.writeTo(w)
}

func heading(r sweep.Result) string {
	in := r.Inputs
	rules := []string{"grace " + config.FormatDuration(in.Grace), "stuck-after " + config.FormatDuration(in.StuckAfter), fmt.Sprint("max-stops ", in.MaxStops)}
	if in.KeepExited != nil {
		rules = append(rules, "keep-exited "+config.FormatDuration(*in.KeepExited))
	}
	for _, pattern := range in.Keep {
		rules = append(rules, "keep "+pattern)
	}
	defaults := config.DefaultPolicy()
	for _, kind := range policy.Kinds() {
		switch name := strings.TrimPrefix(kind.Switch, "--"); {
		case name == "" || kind.On(in.Settings) == kind.On(defaults):
		case !kind.On(in.Settings):
			rules = append(rules, name+"=false")
		case kind.Kind != policy.KindDirectory:
			rules = append(rules, name)
		}
	}
	if in.RemoveDirsAfter != nil {
		rules = append(rules, "remove-dirs-after "+config.FormatDuration(*in.RemoveDirsAfter))
	}
	if in.RemoveDirsAbove > 0 {
		rules = append(rules, fmt.Sprint("remove-dirs-above ", in.RemoveDirsAbove))
	}
	line := "Settings: " + strings.Join(rules, ", ") + "."
	if id := r.Snapshot.Agent.NodeID; id != "" {
		line = "Node " + inventory.Short(id) + ". " + line
	}
	return line
}

// folded counts what the table leaves out.
func folded(r sweep.Result, findings []policy.Finding) string {
	healthy, foreign := map[inventory.AllocID]bool{}, 0
	for id, a := range r.Snapshot.Listed {
		if a.Live() && (len(r.Inputs.Only) == 0 || slices.Contains(r.Inputs.Only, id)) {
			healthy[id] = true
		}
	}
	for _, a := range r.Plan.Allocations {
		healthy[a.ID] = a.ID != "" && !slices.ContainsFunc(a.Items, needsALook)
		for _, item := range a.Items {
			if notNomads(item) {
				foreign++
			}
		}
	}
	for _, f := range findings {
		delete(healthy, f.Alloc)
	}
	count := 0
	for _, yes := range healthy {
		if yes {
			count++
		}
	}
	var parts []string
	if count > 0 {
		parts = append(parts, policy.Plural(count, "healthy allocation"))
	}
	if foreign > 0 {
		parts = append(parts, policy.Plural(foreign, "non-Nomad container"))
	}
	if len(parts) == 0 {
		return ""
	}
	return "Not shown without --all: " + sentence(parts) + "."
}

// blocks writes the rows, with the columns as narrow as their cells allow.
func (p *page) blocks(blocks []block) {
	if len(blocks) == 0 {
		return
	}
	header := []string{"ALLOC", "JOB", "ACTION", "REASON", "OUTCOME"}
	widths := []int{len(noteIndent) - 2, len(header[1]), len(header[2]), len(header[3]), 0}
	for _, b := range blocks {
		for _, r := range b.rows {
			for i, cell := range r.cells {
				widths[i] = max(widths[i], runewidth.StringWidth(Text(cell)))
			}
		}
	}
	if widths[4] == 0 {
		widths = widths[:4]
	} else {
		widths[4] = max(widths[4], len(header[4]))
	}
	widths[1] = min(widths[1], widestJob)
	if over := len(p.head(header, widths)) + itemsRoom - p.Width; p.Width > 0 && over > 0 {
		widths[1] = max(widths[1]-over, min(widths[1], 8))
	}

	p.line(plain, p.head(header, widths)+"ITEMS")
	for _, b := range blocks {
		for _, r := range b.rows {
			p.hang(r.colour, p.head(r.cells, widths), r.items)
		}
		for _, note := range b.notes {
			p.hang(faint, noteIndent, note)
		}
		if len(b.alike) > 0 {
			p.hang(b.rows[0].colour, "", "The same for "+p.others(b.alike, b.acts))
		}
	}
}

func (p *page) head(cells []string, widths []int) string {
	var head strings.Builder
	for i, width := range widths {
		head.WriteString(p.cell(cmp.Or(cells[i], "-"), width))
	}
	return head.String()
}

// others names what was folded into one line: all of it if it matters, and otherwise the first few.
func (p *page) others(names []string, all bool) string {
	const few = 4
	if !all && len(names) > few {
		return fmt.Sprintf("%d more: %s, and others that --all shows.", len(names), strings.Join(names[:few], ", "))
	}
	return fmt.Sprintf("%d more: %s.", len(names), strings.Join(names, ", "))
}

// nameOf names an allocation in a few words.
func nameOf(id inventory.AllocID, job string) string {
	return strings.TrimSpace(inventory.Short(id) + " " + runewidth.Truncate(job, 2*widestJob, "…"))
}
