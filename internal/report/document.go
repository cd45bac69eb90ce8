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
	Version    int              `json:"version"`
	Command    string           `json:"command"`
	Time       time.Time        `json:"time"`
	NodeID     string           `json:"node_id"`
	DryRun     bool             `json:"dry_run"`
	Paused     bool             `json:"paused"`
	Complete   bool             `json:"complete"`
	Errors     []string         `json:"errors"`
	Rules      replay.Rules     `json:"rules"`
	Sources    []Source         `json:"sources"`
	Containers []Container      `json:"containers"`
	Networks   []Network        `json:"networks"`
	Findings   []policy.Finding `json:"findings"`
	Totals     Totals           `json:"totals"`
}

// Source is one source and how it answered.
type Source struct {
	inventory.Source
	OK bool `json:"ok"`
}

// Entry is what containers and networks have in common.
type Entry struct {
	AllocID   inventory.AllocID `json:"alloc_id"`
	Job       string            `json:"job"`
	Namespace string            `json:"namespace"`
	Action    policy.Action     `json:"action"`
	Reason    policy.Reason     `json:"reason"`
	Evidence  string            `json:"evidence"`
	Orphan    bool              `json:"orphan"`
	Outcome   sweep.Status      `json:"outcome,omitempty"`
	Error     string            `json:"error,omitempty"`
}

// Container is one container and its fate.
type Container struct {
	ID      string           `json:"id"`
	Name    string           `json:"name"`
	Engine  inventory.Engine `json:"engine"`
	Socket  string           `json:"socket"`
	Kind    inventory.Role   `json:"kind"`
	Task    string           `json:"task"`
	Image   string           `json:"image"`
	State   inventory.State  `json:"state"`
	Created time.Time        `json:"created"`
	Entry
}

// Network is one network attachment and its fate.
type Network struct {
	Network   string   `json:"network"`
	Interface string   `json:"interface"`
	Addresses []string `json:"addresses"`
	Entry
}

// Totals counts containers and networks, each by action and by outcome.
type Totals struct {
	Containers Count `json:"containers"`
	Networks   Count `json:"networks"`
	Findings   int   `json:"findings"`
}

// Count is the totals of one kind of thing. Planned is what was to be removed or released.
type Count struct {
	Kept    int `json:"kept"`
	Planned int `json:"planned"`
	Done    int `json:"done"`
	Failed  int `json:"failed"`
	Skipped int `json:"skipped"`
}

func (c *Count) add(e Entry) {
	if e.Action == policy.Keep {
		c.Kept++
	} else {
		c.Planned++
	}
	switch e.Outcome {
	case sweep.Removed, sweep.Released:
		c.Done++
	case sweep.Failed:
		c.Failed++
	case sweep.Skipped:
		c.Skipped++
	}
}

func entryOf(a policy.Allocation, d policy.Decision, o sweep.Outcome) Entry {
	return Entry{
		AllocID: a.ID, Job: a.Job.Name, Namespace: a.Job.Namespace,
		Action: d.Action, Reason: d.Reason, Evidence: d.Evidence, Orphan: d.Orphan, Outcome: o.Status, Error: o.Error,
	}
}

// NewDocument describes the result of a command's pass.
func NewDocument(command string, r sweep.Result) Document {
	s := r.Snapshot
	d := Document{
		Version: 1, Command: command, Time: s.Taken.UTC(), NodeID: s.Agent.NodeID, DryRun: r.DryRun, Paused: s.Paused == inventory.Yes,
		Rules: replay.RulesOf(r.Rules), Errors: []string{}, Sources: []Source{}, Containers: []Container{}, Networks: []Network{},
		Findings: append([]policy.Finding{}, r.Plan.Findings...), Totals: Totals{Findings: len(r.Plan.Findings)},
	}
	for _, problem := range r.Problems() {
		d.Errors = append(d.Errors, problem.String())
	}
	d.Complete = len(d.Errors) == 0
	for _, source := range s.Sources {
		d.Sources = append(d.Sources, Source{source, source.Error == ""})
	}
	for _, a := range r.Plan.Allocations {
		for _, c := range a.Containers {
			entry := entryOf(a, c.Decision, r.Outcomes[c.ID])
			d.Totals.Containers.add(entry)
			d.Containers = append(d.Containers, Container{
				ID: c.ID, Name: c.Name, Engine: c.Engine, Socket: c.Socket, Kind: c.Identity.Role, Task: c.Identity.Task,
				Image: c.Image, State: c.State, Created: c.Created.UTC(), Entry: entry,
			})
		}
		for _, n := range a.Networks {
			entry := entryOf(a, n.Decision, r.Outcomes[n.File])
			d.Totals.Networks.add(entry)
			d.Networks = append(d.Networks, Network{Network: n.Name, Interface: n.Interface, Addresses: append([]string{}, n.Addresses...), Entry: entry})
		}
	}
	return d
}

// WriteJSON writes the document as one object.
func (d Document) WriteJSON(w io.Writer) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(d)
}
