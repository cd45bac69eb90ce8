// Package report presents a pass: as JSON for scripts, as a table for people, and as the
// explanation of one decision.
package report

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"

	"reaper/internal/inventory"
	"reaper/internal/policy"
	"reaper/internal/sweep"
)

// WriteJSON writes the result of a command's pass as one object. dryRunBy names the setting that made
// it a dry run. The fields are promised to scripts: they may be added to, but never renamed or removed.
func WriteJSON(w io.Writer, command string, r sweep.Result, dryRunBy string) error {
	var errors []string
	for _, problem := range r.Problems() {
		errors = append(errors, problem.String())
	}
	var sources []source
	for _, s := range r.Sources() {
		sources = append(sources, source{s, s.Error == ""})
	}
	s := r.Snapshot
	document := object{
		policy.Field("version", 1), policy.Field("command", command), policy.Field("time", s.Taken.UTC()),
		policy.Field("node_id", s.Agent.NodeID), policy.Field("dry_run", r.DryRun),
	}
	document = append(document.withText("dry_run_by", dryRunBy), policy.Field("paused", s.Paused == inventory.Yes))
	document = append(document.withText("paused_by", s.PausedBy), policy.Field("complete", len(errors) == 0),
		policy.ListField("errors", errors), policy.Field("rules", r.Inputs.Settings), policy.ListField("sources", sources))

	var totals object
	accounts, findings := r.Accounts(), r.Findings()
	for _, kind := range policy.Kinds() {
		var entries []object
		var total count
		for _, a := range accounts {
			for _, e := range a.Entries {
				if e.Kind == kind.Kind {
					entries = append(entries, entryOf(a.Allocation, e))
					total.add(e)
				}
			}
		}
		document, totals = append(document, policy.ListField(kind.List, entries)), append(totals, policy.Field(kind.List, total))
	}
	totals = append(totals, policy.Field("findings", len(findings)))
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(append(document, policy.ListField("findings", findings), policy.Field("totals", totals)))
}

func entryOf(a policy.Allocation, e sweep.Entry) object {
	return append(object(e.Subject.JSONFields()),
		policy.Field("alloc_id", a.ID), policy.Field("job", a.Job.Name), policy.Field("namespace", a.Job.Namespace),
		policy.Field("action", e.Action), policy.Field("reason", e.Reason), policy.Field("evidence", e.Evidence), policy.Field("orphan", e.Orphan),
	).withText("outcome", string(e.Status)).withText("error", e.Error).withText("note", e.Note)
}

// object is a JSON object whose fields keep their order.
type object []policy.JSONField

// withText adds a field, unless its text is empty.
func (o object) withText(name, text string) object {
	if text == "" {
		return o
	}
	return append(o, policy.Field(name, text))
}

func (o object) MarshalJSON() ([]byte, error) {
	fields := make([][]byte, len(o))
	for i, field := range o {
		fields[i] = fmt.Appendf(nil, "%q:%s", field.Name, field.Value)
	}
	return fmt.Appendf(nil, "{%s}", bytes.Join(fields, []byte(","))), nil
}

// source is one source and how it answered.
type source struct {
	inventory.Source
	OK bool `json:"ok"`
}

// count is the totals of one kind of item. Planned is what was to be acted on.
type count struct {
	Kept    int `json:"kept"`
	Planned int `json:"planned"`
	Done    int `json:"done"`
	// Stopped counts the containers that were stopped and not removed.
	Stopped int `json:"stopped"`
	Failed  int `json:"failed"`
	Skipped int `json:"skipped"`
	// Partial and Undone count repairs.
	Partial int `json:"partial,omitempty"`
	Undone  int `json:"undone,omitempty"`
}

func (c *count) add(e sweep.Entry) {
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
	case e.Status == sweep.Partial:
		c.Partial++
	case e.Status == sweep.Undone:
		c.Undone++
	case e.Status != "":
		c.Skipped++
	}
}
