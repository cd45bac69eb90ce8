// Package report presents a pass: as JSON for scripts, as a table for people, and as the
// explanation of one decision.
package report

import (
	"encoding/json"
	"io"
	"time"

	"reaper/internal/inventory"
	"reaper/internal/policy"
	"reaper/internal/replay"
	"reaper/internal/sweep"
)

// Document is the JSON report. Its fields are promised to scripts: they may be added to, but
// never renamed or removed.
type Document struct {
	Version  int          `json:"version"`
	Command  string       `json:"command"`
	Time     time.Time    `json:"time"`
	NodeID   string       `json:"node_id"`
	DryRun   bool         `json:"dry_run"`
	DryRunBy string       `json:"dry_run_by,omitempty"`
	Paused   bool         `json:"paused"`
	PausedBy string       `json:"paused_by,omitempty"`
	Complete bool         `json:"complete"`
	Errors   []string     `json:"errors"`
	Rules    replay.Rules `json:"rules"`
	Sources  []Source     `json:"sources"`
	Items
	Findings []policy.Finding `json:"findings"`
	Totals   Totals           `json:"totals"`
}

// Source is one source and how it answered.
type Source struct {
	inventory.Source
	OK bool `json:"ok"`
}

// Totals counts the items of each kind, by action and by outcome.
type Totals struct {
	Containers  Count `json:"containers"`
	Processes   Count `json:"processes"`
	Networks    Count `json:"networks"`
	Firewall    Count `json:"firewall_rules"`
	Helpers     Count `json:"helpers"`
	Secrets     Count `json:"secrets"`
	Directories Count `json:"directories"`
	Repairs     Count `json:"repairs"`
	Findings    int   `json:"findings"`
}

// Count is the totals of one kind of item. Planned is what was to be acted on.
type Count struct {
	Kept    int `json:"kept"`
	Planned int `json:"planned"`
	Done    int `json:"done"`
	// Stopped counts the containers that were stopped and not removed.
	Stopped int `json:"stopped"`
	Failed  int `json:"failed"`
	Skipped int `json:"skipped"`
}

func (c *Count) add(e sweep.Entry) {
	if e.Acts() {
		c.Planned++
	} else {
		c.Kept++
	}
	switch {
	case e.Done():
		c.Done++
	case e.Status == sweep.Stopped:
		c.Stopped++
	case e.Status == sweep.Failed:
		c.Failed++
	case e.Status == sweep.Skipped:
		c.Skipped++
	}
}

// NewDocument describes the result of a command's pass. dryRunBy names the setting that made it a dry run.
func NewDocument(command string, r sweep.Result, dryRunBy string) Document {
	s := r.Snapshot
	d := Document{
		Version: 1, Command: command, Time: s.Taken.UTC(), NodeID: s.Agent.NodeID,
		DryRun: r.DryRun, DryRunBy: dryRunBy, Paused: s.Paused == inventory.Yes, PausedBy: s.PausedBy,
		Rules: replay.RulesOf(r.Inputs.Settings), Errors: []string{}, Sources: []Source{}, Items: noItems(), Findings: list(r.Findings()),
	}
	d.Totals.Findings = len(d.Findings)
	for _, problem := range r.Problems() {
		d.Errors = append(d.Errors, problem.String())
	}
	d.Complete = len(d.Errors) == 0
	for _, source := range r.Sources() {
		d.Sources = append(d.Sources, Source{source, source.Error == ""})
	}
	for _, a := range r.Accounts() {
		for _, e := range a.Entries {
			d.add(a.Allocation, e)
		}
	}
	return d
}

// list makes a slice that is never null in JSON.
func list[T any](elements []T) []T { return append([]T{}, elements...) }

// WriteJSON writes the document as one object.
func (d Document) WriteJSON(w io.Writer) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(d)
}
