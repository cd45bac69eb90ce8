package report

import (
	"encoding/json"
	"io"

	"reaper/internal/history"
	"reaper/internal/policy"
	"reaper/internal/store"
)

// WriteJSON writes the stories as one object. The fields are promised to scripts, as a pass's are.
func (h History) WriteJSON(w io.Writer) error {
	var allocations []object
	for _, s := range h.Stories {
		var changes []object
		for _, c := range s {
			changes = append(changes, changeOf(c))
		}
		allocations = append(allocations, object{
			policy.Field("alloc_id", s.Alloc()), policy.Field("job", s.Job().Name), policy.Field("namespace", s.Job().Namespace),
			policy.Field("first", s[0].Time), policy.Field("last", s[len(s)-1].Time), policy.Field("reasons", s.Reasons()),
			policy.Field("commands", s.Commands()), policy.Field("summary", deeds(s)), policy.Field("changes", changes),
		})
	}
	t := history.Sum(h.Stories...)
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(object{
		policy.Field("version", 1), policy.Field("command", "history"), policy.Field("since_seconds", h.Since.Seconds()),
		policy.ListField("allocations", allocations),
		policy.Field("totals", object{
			policy.Field("allocations", t.Allocations), policy.Field("freed_bytes", t.Freed), policy.Field("repairs", t.Repairs),
			policy.Field("timed_repairs", t.Timed), policy.Field("down_seconds", t.Down.Seconds()), policy.Field("longest_down_seconds", t.Longest.Seconds()),
		}),
	})
}

func changeOf(c store.Change) object {
	o := object{
		policy.Field("time", c.Time), policy.Field("command", c.Command), policy.Field("kind", c.Kind), policy.Field("name", c.Name),
		policy.Field("outcome", c.Outcome), policy.Field("reason", c.Reason), policy.Field("evidence", c.Evidence),
	}.withText("error", c.Error)
	if c.Freed > 0 {
		o = append(o, policy.Field("freed_bytes", c.Freed))
	}
	if c.Down > 0 {
		o = append(o, policy.Field("down_seconds", c.Down.Seconds()))
	}
	return o
}
