package policy

import (
	"slices"
	"strings"

	"reaper/internal/inventory"
)

// remains finds whatever an allocation still has on a host that is being retired, tracked or not.
// others are its other findings, whose advice comes first.
func (v *allocView) remains(others []Finding) []Finding {
	var things, keys, lifts []string
	for thing, there := range map[string]bool{
		"tasks": v.listed.Live() || v.hasContainer(Container.candidate) || v.anythingRuns(),
		"a directory with its logs and any secrets": v.Directory != "",
		"service registrations":                     len(v.traces.Registrations) > 0 && (v.Ours || v.verdict.Acts() || v.missed()),
	} {
		if there {
			things = append(things, thing)
		}
	}
	if !v.Retiring || len(things) == 0 {
		return nil
	}
	for _, it := range v.Items {
		if keys = append(keys, it.Key); it.cause.lift != "" && !slices.Contains(lifts, it.cause.lift) {
			lifts = append(lifts, it.cause.lift)
		}
	}
	advised := advice{next: v.sweep(strings.Join(lifts, " "))}
	switch awaitsClient := v.Directory != "" && v.Witnesses.Tracked != inventory.No; {
	case v.listed.Live():
		advised, keys = advice{next: "nomad node drain -self -enable -yes", needs: "node write"}, nil
	case v.wantedOnOldNode():
		advised, keys = v.giveUpCopy(), nil
	case len(others) > 0:
		advised = advice{next: others[0].Next, needs: others[0].Needs}
	case awaitsClient && !slices.ContainsFunc(v.Items, Item.Acts):
		advised, keys = advice{next: "nomad operator api -X PUT /v1/client/gc", needs: "node write"}, nil
	case awaitsClient:
		keys = nil
	}
	slices.Sort(things)
	f := v.finding(NotEmpty, "it still has "+strings.Join(things, ", and "), advised)
	if v.hasLeftDirectory() || v.Directory == "" {
		f.EndsWith = keys
	}
	return []Finding{f}
}
