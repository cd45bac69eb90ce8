package report

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"reaper/internal/inventory"
	"reaper/internal/policy"
)

// explanation builds blocks of labelled lines.
type explanation struct {
	strings.Builder
	now time.Time
}

func (e *explanation) title(text string) {
	if e.Len() > 0 {
		e.WriteString("\n")
	}
	e.WriteString(Text(text) + "\n")
}

func (e *explanation) line(label, text string) {
	fmt.Fprintf(&e.Builder, "  %-10s %s\n", label, Text(text))
}

func (e *explanation) decision(d policy.Decision) {
	rule := d.Reason.Rule()
	e.line("Decision", fmt.Sprintf("%s (%s): %s", d.Action, d.Reason, d.Evidence))
	e.line("Rule", strings.ReplaceAll(rule.When, "`", ""))
	if d.Until.After(e.now) {
		e.line("Until", fmt.Sprintf("%s, in %s", d.Until.UTC().Format(time.RFC3339), d.Until.Sub(e.now).Round(time.Second)))
	}
	e.line("To change", strings.ReplaceAll(rule.Change, "`", ""))
}

// WriteExplanation sets out the evidence and the rule behind the decisions about an allocation,
// or about just one of its containers if containerID is not empty.
func WriteExplanation(w io.Writer, s *inventory.Snapshot, a policy.Allocation, containerID string, findings []policy.Finding, palette Palette) error {
	e := &explanation{now: s.Taken}
	if a.ID != "" {
		e.allocation(s, a)
	}
	for _, c := range a.Containers {
		if containerID != "" && c.ID != containerID {
			continue
		}
		e.title(fmt.Sprintf("Container %s (%s)", c.Name, inventory.Short(c.ID)))
		e.line("Engine", fmt.Sprintf("%s at %s", c.Engine, c.Socket))
		state := fmt.Sprintf("%s, created %s ago from %s", c.State, age(c.Created, e.now), c.Image)
		if c.State.Exited() && c.Inspected {
			state += fmt.Sprintf("; exit code %d, %s ago", c.ExitCode, age(c.Finished, e.now))
		}
		e.line("State", state)
		e.line("Identity", fmt.Sprintf("%s: %s", c.Identity.Owner, c.Identity.Evidence))
		e.line("Label", cmp.Or(c.AllocLabel, "none"))
		e.decision(c.Decision)
	}
	for _, n := range a.Networks {
		if containerID == "" {
			e.title(fmt.Sprintf("Network %s (%s %s)", n.Name, n.Interface, strings.Join(n.Addresses, ", ")))
			e.line("Entry", n.File)
			e.line("Namespace", fmt.Sprintf("%s, %s", cmp.Or(n.NamespacePath, "not recorded"), networkState(n.Namespace)))
			e.decision(n.Decision)
		}
	}
	if len(findings) > 0 {
		e.WriteString("\n")
		writeFindings(&e.Builder, findings, palette)
	}
	_, err := io.WriteString(w, strings.TrimRight(e.String(), "\n")+"\n")
	return err
}

func (e *explanation) allocation(s *inventory.Snapshot, a policy.Allocation) {
	e.title("Allocation " + string(a.ID))
	if a.Job.Name != "" {
		e.line("Job", a.Job.Name+" in namespace "+cmp.Or(a.Job.Namespace, "(unknown)"))
	}
	switch listed, ok := s.Listed[a.ID]; {
	case ok:
		e.line("Node list", "has it as "+listed.String())
	case s.Listed == nil:
		e.line("Node list", "could not be read")
	default:
		e.line("Node list", "does not have it")
	}
	e.line("Servers", a.Witnesses.ServersSay())
	tasks := a.Witnesses.Allocation.Tasks
	for _, name := range slices.Sorted(maps.Keys(tasks)) {
		e.line("", fmt.Sprintf("task %s is %s", name, cmp.Or(tasks[name].State, "not reported")))
	}
	e.line("Client", a.Witnesses.ClientSays())
	e.line("Directory", cmp.Or(s.Traces[a.ID].Directory, "none"))
}
