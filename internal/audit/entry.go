package audit

import (
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"reaper/internal/inventory"
	"reaper/internal/policy"
	"reaper/internal/sweep"
)

// Field is one fact of an entry.
type Field struct{ Name, Value string }

// Entry is one line of the audit log.
type Entry struct {
	Headline string
	Fields   []Field
}

// String gives the entry on one line. Names are quoted, so that none can forge a line or a field.
func (e Entry) String() string {
	var line strings.Builder
	line.WriteString(e.Headline)
	for _, f := range e.Fields {
		value := strconv.Quote(f.Value)
		if value[1:len(value)-1] == f.Value && f.Value != "" && !strings.ContainsAny(f.Value, " =") {
			value = f.Value
		}
		fmt.Fprintf(&line, " %s=%s", f.Name, value)
	}
	return line.String()
}

// Entry describes a step.
func (l *Log) Entry(step sweep.Step) Entry {
	alloc, item := step.Allocation, step.Item
	phase := []Field{{"phase", "intent"}}
	if step.Done {
		phase = []Field{{"phase", "outcome"}, {"outcome", string(step.Status())}}
	}
	if step.Err != nil {
		phase = append(phase, Field{"error", step.Err.Error()})
	}
	var logs string
	if alloc.Directory != "" {
		logs = filepath.Join(alloc.Directory, "alloc", "logs")
	}
	return Entry{Headline: step.Headline(), Fields: slices.Concat(subjectFields(step), []Field{
		{"kind", string(item.Kind)}, {"alloc", inventory.Short(alloc.ID)}, {"alloc_id", string(alloc.ID)},
		{"job", alloc.Job.Name}, {"namespace", alloc.Job.Namespace}, {"logs", logs},
		{"reason", string(item.Reason)}, {"evidence", item.Evidence},
		{"servers", alloc.Witnesses.ServersSay()}, {"client", alloc.Witnesses.ClientSays()},
		{"command", l.command}, {"user", l.user()}, {"step", string(step.Action)},
	}, phase)}
}

func subjectFields(step sweep.Step) []Field {
	switch s := step.Item.Subject.(type) {
	case policy.Container:
		return containerFields(s, step.RemoveVolumes && step.Err == nil)
	case policy.Process:
		return []Field{{"task", s.Name}, {"processes", s.Summary()}, {"cgroup", s.Cgroup}}
	case policy.Network:
		return networkFields(s.Network)
	case policy.FirewallRules:
		return []Field{{"network", s.Network}, {"rules", strconv.Itoa(s.Count)}, {"addresses", strings.Join(s.Addresses, ",")}}
	case policy.Helper:
		return []Field{{"program", string(s.Program)}, {"task", s.Task}, {"pid", strconv.Itoa(s.PID)}}
	case policy.Secrets:
		return []Field{{"paths", strings.Join(s.Paths, ",")}}
	case policy.Directory:
		return []Field{{"paths", s.Path}, {"size", s.SizeText()}}
	case policy.Repair:
		return append(networkFields(s.Network), Field{"container_id", s.Pause.ID})
	}
	return nil
}

func networkFields(n inventory.Network) []Field {
	return []Field{{"network", n.Name}, {"interface", n.Interface}, {"addresses", strings.Join(n.Addresses, ",")}}
}

// anonymous matches the names that both engines give to anonymous volumes.
var anonymous = regexp.MustCompile(`^[0-9a-f]{64}$`)

func containerFields(c policy.Container, volumesGo bool) []Field {
	exitCode := "none"
	if c.State.Exited() {
		exitCode = strconv.Itoa(c.ExitCode)
	}
	left := slices.Clone(c.Volumes)
	if volumesGo {
		left = slices.DeleteFunc(left, anonymous.MatchString)
	}
	return []Field{
		{"name", c.Name}, {"container_id", c.ID}, {"engine", string(c.Engine)}, {"image", c.Image},
		{"state", string(c.State)}, {"exit_code", exitCode}, {"volumes_left", strings.Join(left, ",")},
	}
}
