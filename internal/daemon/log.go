package daemon

import (
	"context"
	"log/slog"
	"maps"
	"slices"

	"reaper/internal/inventory"
	"reaper/internal/policy"
	"reaper/internal/sweep"
)

// logStep logs what has been done. A failure is logged as a condition, once however often it is retried.
func logStep(log *slog.Logger, event sweep.Event) {
	if !event.Done || event.Err != nil {
		return
	}
	message, subject := map[sweep.Step]string{sweep.Stop: "stopped container", sweep.Remove: "removed container"}[event.Step], containerAttrs(event.Container)
	if event.Step == sweep.Release {
		message, subject = "released network", networkAttrs(event.Network)
	}
	log.LogAttrs(context.Background(), slog.LevelInfo, message, slices.Concat(subject, decisionAttrs(event.Allocation, event.Decision()))...)
}

func containerAttrs(c policy.Container) []slog.Attr {
	return []slog.Attr{slog.String("name", c.Name), slog.String("id", inventory.Short(c.ID)), slog.String("engine", string(c.Engine))}
}

func networkAttrs(n policy.Network) []slog.Attr { return []slog.Attr{slog.String("network", n.Name)} }

func decisionAttrs(a policy.Allocation, d policy.Decision) []slog.Attr {
	return []slog.Attr{
		slog.String("alloc_id", string(a.ID)), slog.String("job", a.Job.Name),
		slog.String("reason", string(d.Reason)), slog.String("evidence", d.Evidence),
	}
}

// condition is something that holds from pass to pass. It is logged when it begins and, if it has
// an ending, when it ends.
type condition struct {
	level         slog.Level
	begins, ends  string
	subject, more []slog.Attr
}

// conditions holds those of the last pass, by a key that says which is which.
type conditions map[string]condition

func (c *conditions) update(log *slog.Logger, r sweep.Result) {
	now := conditionsOf(r)
	for _, key := range slices.Sorted(maps.Keys(now)) {
		if _, old := (*c)[key]; !old {
			log.LogAttrs(context.Background(), now[key].level, now[key].begins, slices.Concat(now[key].subject, now[key].more)...)
		}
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
			slog.LevelError, "fault", "recovered", []slog.Attr{slog.String("subject", p.Subject)}, []slog.Attr{slog.String("error", p.Cause)},
		}
	}
	for _, f := range r.Plan.Findings {
		all["finding "+string(f.Code)+string(f.Alloc)] = condition{
			slog.LevelWarn, "finding", "finding no longer seen",
			[]slog.Attr{slog.String("code", string(f.Code)), slog.String("alloc_id", string(f.Alloc))},
			[]slog.Attr{slog.String("evidence", f.Evidence), slog.String("next", f.Next)},
		}
	}
	if r.Snapshot.Paused == inventory.Yes {
		all["paused"] = condition{slog.LevelWarn, "paused", "no longer paused", nil, []slog.Attr{slog.String("by", r.Snapshot.PausedBy)}}
	}
	if r.Plan.Has(policy.Brake) {
		all["brake"] = condition{slog.LevelWarn, "the brake is holding running orphans back", "the brake is off", nil, nil}
	}
	for _, a := range r.Plan.Allocations {
		orphan := func(key string, d policy.Decision, subject []slog.Attr) {
			switch {
			case d.Acts() && r.DryRun:
				all[key+string(d.Reason)] = condition{slog.LevelInfo, "dry run: would " + string(d.Action), "", subject, decisionAttrs(a, d)}
			case d.Orphan && !d.Acts():
				all[key+string(d.Reason)] = condition{slog.LevelInfo, "holding an orphan back", "", subject, decisionAttrs(a, d)}
			}
		}
		for _, c := range a.Containers {
			orphan(c.ID, c.Decision, containerAttrs(c))
		}
		for _, n := range a.Networks {
			orphan(n.File, n.Decision, networkAttrs(n))
		}
	}
	return all
}
