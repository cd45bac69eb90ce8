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
type Field = policy.Fact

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
	fields := subjectFields(step)
	add := func(name, value string) { fields = append(fields, Field{Name: name, Value: value}) }
	var logs string
	if alloc.Directory != "" {
		logs = filepath.Join(alloc.Directory, "alloc", "logs")
	}
	for _, field := range [][2]string{
		{"kind", string(item.Kind)}, {"alloc", inventory.Short(alloc.ID)}, {"alloc_id", string(alloc.ID)},
		{"job", alloc.Job.Name}, {"namespace", alloc.Job.Namespace}, {"logs", logs},
		{"reason", string(item.Reason)}, {"evidence", item.Evidence},
		{"servers", alloc.Witnesses.ServersSay()}, {"client", alloc.Witnesses.ClientSays()},
		{"command", l.command}, {"user", l.user()}, {"step", string(step.Action)},
	} {
		add(field[0], field[1])
	}
	if step.Done {
		add("phase", "outcome")
		add("outcome", string(step.Status()))
	} else {
		add("phase", "intent")
	}
	if step.Err != nil {
		add("error", step.Err.Error())
	}
	return Entry{step.Headline(), fields}
}

// anonymous matches the names that both engines give to anonymous volumes.
var anonymous = regexp.MustCompile(`^[0-9a-f]{64}$`)

func subjectFields(step sweep.Step) []Field {
	if step.Namespace != "" {
		return []Field{{Name: "paths", Value: step.Namespace}}
	}
	if c, ok := step.Item.Subject.(policy.Container); ok && step.RemoveVolumes && step.Err == nil {
		c.Volumes = slices.DeleteFunc(slices.Clone(c.Volumes), anonymous.MatchString)
		return c.AuditFacts()
	}
	return step.Item.Subject.AuditFacts()
}
