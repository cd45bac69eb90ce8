package daemon

import (
	"context"
	"log/slog"
	"maps"
	"regexp"
	"slices"

	"reaper/internal/inventory"
	"reaper/internal/policy"
	"reaper/internal/sweep"
)

// LogStep logs what has been done. A failure is logged as a condition, once however often it is retried.
func LogStep(log *slog.Logger, step sweep.Step) {
	if step.Done && step.Status() != sweep.Failed && !step.Trivial() {
		log.LogAttrs(context.Background(), slog.LevelInfo, step.Headline(), itemAttrs(step.Allocation, step.Item)...)
	}
}

func itemAttrs(a policy.Allocation, item policy.Item) []slog.Attr {
	attrs := []slog.Attr{slog.String("kind", string(item.Kind)), slog.String("name", item.Name)}
	if c, ok := item.Subject.(policy.Container); ok {
		attrs = append(attrs, slog.String("id", inventory.Short(c.ID)), slog.String("engine", string(c.Engine)))
	}
	return append(attrs, slog.String("alloc_id", string(a.ID)), slog.String("job", a.Job.Name),
		slog.String("reason", string(item.Reason)), slog.String("evidence", item.Evidence))
}

// logChanges logs each setting that a reload has changed.
func logChanges(log *slog.Logger, before, after map[string]string) {
	changed := 0
	for _, name := range slices.Sorted(maps.Keys(after)) {
		if before[name] != after[name] {
			log.Info("changed a setting", "setting", name, "from", before[name], "to", after[name])
			changed++
		}
	}
	log.Info("reloaded the settings", "changed", changed)
}

// condition is something that holds from pass to pass. It is logged when it begins, when it has a
// new cause and, if it has an ending, when it ends.
type condition struct {
	level         slog.Level
	begins, ends  string
	subject, more []slog.Attr
	// causes are those that have been logged, in the form that gist gives them.
	causes []string
}

// maxCauses keeps a fault whose wording never repeats from filling the log.
const maxCauses = 10

// passingNumbers matches what differs between two errors of one cause, such as a local port, but
// not an HTTP status.
var passingNumbers = regexp.MustCompile(`\d{4,}`)

func gist(cause string) string { return passingNumbers.ReplaceAllString(cause, "") }

// conditions holds those of the last pass, by a key that says which is which.
type conditions map[string]condition

func (c *conditions) update(log *slog.Logger, r sweep.Result) {
	now := conditionsOf(r)
	for _, key := range slices.Sorted(maps.Keys(now)) {
		current := now[key]
		last, old := (*c)[key]
		newCause := len(current.causes) > 0 && len(last.causes) < maxCauses && !slices.Contains(last.causes, current.causes[0])
		if old && !newCause {
			now[key] = last
			continue
		}
		log.LogAttrs(context.Background(), current.level, current.begins, slices.Concat(current.subject, current.more)...)
		current.causes = append(current.causes, last.causes...)
		now[key] = current
	}
	for _, key := range slices.Sorted(maps.Keys(*c)) {
		if _, still := now[key]; !still && (*c)[key].ends != "" {
			log.LogAttrs(context.Background(), slog.LevelInfo, (*c)[key].ends, (*c)[key].subject...)
		}
	}
	*c = now
}

func conditionsOf(r sweep.Result) conditions {
	all := conditions{}
	for _, p := range r.Problems() {
		all["problem "+p.Subject] = condition{
			level: slog.LevelError, begins: "fault", ends: "recovered", causes: []string{gist(p.Cause)},
			subject: []slog.Attr{slog.String("subject", p.Subject)}, more: []slog.Attr{slog.String("error", p.Cause)},
		}
	}
	for _, f := range r.Findings() {
		more := []slog.Attr{slog.String("evidence", f.Evidence), slog.String("next", f.Next)}
		if f.Needs != "" {
			more = append(more, slog.String("needs", f.Needs))
		}
		all["finding "+string(f.Code)+string(f.Alloc)] = condition{
			level: slog.LevelWarn, begins: "finding", ends: "finding no longer seen", more: more,
			subject: []slog.Attr{slog.String("code", string(f.Code)), slog.String("alloc_id", string(f.Alloc)), slog.String("job", f.Job)},
		}
	}
	if r.Snapshot.Paused == inventory.Yes {
		all["paused"] = condition{level: slog.LevelWarn, begins: "paused", ends: "no longer paused", more: []slog.Attr{slog.String("by", r.Snapshot.PausedBy)}}
	}
	if r.Plan.Held.ByBrake {
		all["brake"] = condition{
			level: slog.LevelWarn, begins: "the brake is holding running orphans back", ends: "the brake is off",
			more: []slog.Attr{slog.String("next", "reaper doctor")},
		}
	}
	for _, a := range r.Plan.Allocations {
		var held []policy.Item
		for _, item := range a.Items {
			switch {
			case item.EmptyCgroup():
			case item.Acts() && r.DryRun:
				all[item.Key+string(item.Reason)] = condition{level: slog.LevelInfo, begins: "dry run: would " + string(item.Action), subject: itemAttrs(a, item)}
			case item.Orphan && !item.Acts() && r.Inputs.Failures[a.ID].Attempts == 0:
				held = append(held, item)
			}
		}
		// One line for the allocation, about its first item. The others mostly wait for that one.
		if len(held) > 0 {
			all["held "+string(a.ID)] = condition{
				level: slog.LevelInfo, begins: "holding an orphan back", subject: append(itemAttrs(a, held[0]), slog.Int("items", len(held))),
			}
		}
	}
	return all
}
