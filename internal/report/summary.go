package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"reaper/internal/inventory"
	"reaper/internal/policy"
	"reaper/internal/sweep"
)

// worthAMention is the least that directories must hold for the summary to say so.
const worthAMention = 1 << 20

// summary is the last lines of the table.
func summary(r sweep.Result, accounts []sweep.Account, findings int, dryRunBy string) string {
	var total count
	var acted []policy.Item
	var left policy.Directory // It sums up the directories that are still there.
	left.Measured = true
	for _, a := range accounts {
		for _, e := range a.Entries {
			total.add(e)
			if dir, ok := e.Subject.(policy.Directory); ok && !e.Done() {
				left.Bytes, left.Measured = left.Bytes+dir.Bytes, left.Measured && dir.Measured
			}
			if e.Done() || r.DryRun && e.Acts() {
				acted = append(acted, e.Item)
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
		if total.Stopped+total.Partial+total.Undone > 0 {
			line = "Removed nothing."
		}
	default:
		line = strings.ToUpper(work[:1]) + work[1:] + "."
	}
	if total.Stopped > 0 {
		line += fmt.Sprintf(" Stopped, but did not remove, %s.", policy.Plural(total.Stopped, "container"))
	}
	if total.Partial > 0 {
		line += fmt.Sprintf(" Repaired %s only in part.", policy.Plural(total.Partial, "network"))
	}
	if total.Undone > 0 {
		line += fmt.Sprintf(" Made and undid %s.", policy.Plural(total.Undone, "repair"))
	}
	if total.Failed+total.Skipped > 0 {
		line += fmt.Sprintf(" %d failed, %d skipped.", total.Failed, total.Skipped)
	}
	if left.Bytes >= worthAMention {
		line += " Left-over directories hold " + left.SizeText() + "."
	}
	if dryRunBy != "" && !strings.HasPrefix(dryRunBy, "--") {
		line += " It is a dry run because of " + dryRunBy + "."
	}
	if r.Snapshot.Paused == inventory.Yes {
		line += " reaper is paused by " + r.Snapshot.PausedBy + "."
	}
	if findings > 0 {
		line += " " + policy.Plural(findings, "finding") + "."
	}
	if len(r.Problems()) > 0 {
		line += " The pass was not complete."
	}
	return line
}

// workOf counts items in words, as in "remove 2 containers and 1 directory; release 1 network".
func workOf(items []policy.Item, planned bool) string {
	kinds := policy.Kinds()
	if len(items) > 0 && !slices.ContainsFunc(items, func(it policy.Item) bool { return !it.EmptyCgroup() }) {
		return map[bool]string{true: "tidy up", false: "tidied up"}[planned]
	}
	items = slices.DeleteFunc(items, policy.Item.EmptyCgroup)
	var clauses []string
	for _, action := range []policy.Action{policy.Save, policy.Remove, policy.Release, policy.Stop, policy.Reconnect} {
		var nouns []string
		counts := map[string]int{}
		for _, kind := range kinds {
			for _, item := range items {
				if noun := cmp.Or(item.Counted, kind.Noun); item.Kind == kind.Kind && item.Action == action {
					if counts[noun]++; counts[noun] == 1 {
						nouns = append(nouns, noun)
					}
				}
			}
		}
		for i, noun := range nouns {
			nouns[i] = policy.Plural(counts[noun], noun)
		}
		verb := string(sweep.StatusAfter(action))
		if planned {
			verb = string(action)
		}
		if len(nouns) > 0 {
			clauses = append(clauses, verb+" "+sentence(nouns))
		}
	}
	return strings.Join(clauses, "; ")
}
