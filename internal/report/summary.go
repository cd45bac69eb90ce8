package report

import (
	"fmt"
	"strings"

	"reaper/internal/inventory"
	"reaper/internal/policy"
	"reaper/internal/sweep"
)

// summary is the last lines of the table.
func summary(r sweep.Result, accounts []sweep.Account, findings int, dryRunBy string) string {
	var total Count
	acted := map[policy.Kind]int{}
	for _, a := range accounts {
		for _, e := range a.Entries {
			total.add(e)
			if e.Done() || r.DryRun && e.Acts() {
				acted[e.Kind]++
			}
		}
	}
	var line string
	switch work := workOf(acted, r.DryRun); {
	case r.DryRun && work == "":
		line = "Dry run: nothing to do."
	case r.DryRun:
		line = "Dry run: would " + work + "."
	case work == "":
		line = "Changed nothing."
		if total.Stopped > 0 {
			line = "Removed nothing."
		}
	default:
		line = strings.ToUpper(work[:1]) + work[1:] + "."
	}
	if total.Stopped > 0 {
		line += fmt.Sprintf(" Stopped, but did not remove, %s.", Plural(total.Stopped, "container"))
	}
	if total.Failed+total.Skipped > 0 {
		line += fmt.Sprintf(" %d failed, %d skipped.", total.Failed, total.Skipped)
	}
	if dryRunBy != "" && !strings.HasPrefix(dryRunBy, "--") {
		line += " It is a dry run because of " + dryRunBy + "."
	}
	if r.Snapshot.Paused == inventory.Yes {
		line += " reaper is paused by " + r.Snapshot.PausedBy + "."
	}
	if findings > 0 {
		line += " " + Plural(findings, "finding") + "."
	}
	if len(r.Problems()) > 0 {
		line += " The pass was not complete."
	}
	return line
}

// workOf puts counts in words, as in "remove 2 containers and 1 directory; release 1 network".
func workOf(counts map[policy.Kind]int, planned bool) string {
	nouns := map[policy.Kind]string{policy.KindProcess: "process task", policy.KindRules: "firewall rule set", policy.KindSecrets: "secrets set"}
	var clauses []string
	for _, action := range []policy.Action{policy.Remove, policy.Release, policy.Stop, policy.Reconnect} {
		var objects []string
		for _, kind := range policy.Kinds() {
			noun, special := nouns[kind]
			if !special {
				noun = kind.Noun()
			}
			if kind.Action() == action && counts[kind] > 0 {
				objects = append(objects, Plural(counts[kind], noun))
			}
		}
		verb := string(sweep.StatusAfter(action))
		if planned {
			verb = string(action)
		}
		if len(objects) > 0 {
			clauses = append(clauses, verb+" "+sentence(objects))
		}
	}
	return strings.Join(clauses, "; ")
}
