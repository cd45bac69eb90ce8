package sweep

import (
	"context"
	"fmt"
	"slices"
	"time"

	"reaper/internal/inventory"
	"reaper/internal/policy"
)

// Result is the whole of one pass. The table, the JSON, the log and the metrics all come from it.
// Acting never rewrites the snapshot or the plan: it appends steps, and the outcomes follow from those.
type Result struct {
	Snapshot *inventory.Snapshot
	Inputs   policy.Inputs
	Plan     policy.Plan
	DryRun   bool
	Duration time.Duration
	// Observed is when the snapshot was complete.
	Observed time.Time

	// Steps are those that are done, in the order in which they ended.
	Steps []Step
	// Late has a channel for each allocation whose slow steps are still going on.
	Late []<-chan Late
	// ongoing lists the allocations whose slow steps the pass did not wait for.
	ongoing []inventory.AllocID
	// PutOff reports that the daemon's pass has left deletions to the next, which is due at once.
	PutOff bool
	// LaterFailures are the sources that failed on a second look.
	LaterFailures inventory.Sources
	// Faults say why the pass could not act, or not to its end.
	Faults []Problem
}

// Problem is one reason why a pass was not complete.
type Problem struct {
	// Subject names what failed, and stays the same for as long as it does.
	Subject string
	Cause   string
}

func (p Problem) String() string { return p.Subject + ": " + p.Cause }

func (r *Result) fail(subject string, err error) {
	if err != nil && !slices.ContainsFunc(r.Faults, func(p Problem) bool { return p.Subject == subject }) {
		r.Faults = append(r.Faults, Problem{subject, err.Error()})
	}
}

const acting = "acting"

func (r *Result) interrupted(ctx context.Context) {
	if ctx.Err() != nil && !r.DryRun && r.Plan.Work() > 0 {
		r.fail(acting, fmt.Errorf("%w; the next pass does the rest", context.Cause(ctx)))
	}
}

func (r *Result) noteSources(sources inventory.Sources) {
	for _, source := range sources {
		if source.Error != "" {
			source.Seconds = 0
			r.LaterFailures = r.LaterFailures.With(source)
		}
	}
}

// Sources says how each source answered, over all the looks of the pass.
func (r Result) Sources() inventory.Sources {
	sources := r.Snapshot.Sources
	for _, failure := range r.LaterFailures {
		sources = sources.With(failure)
	}
	return sources
}

// Entry is an item with what became of it.
type Entry struct {
	policy.Item
	// Status is empty for an item that was kept, and in a dry run.
	Status Status
	// Error says why it failed, in this pass or in the one that the daemon is backing off from.
	Error string
	// Note says why it was skipped, where a second look has a reason.
	Note string
}

// Done reports whether the item's own action has been carried out.
func (e Entry) Done() bool { return e.Acts() && e.Status == StatusAfter(e.Action) }

// Account is an allocation with what became of each of its items.
type Account struct {
	policy.Allocation
	Entries []Entry
}

// Accounts lays the steps over the plan. An item that only a second look saw comes last.
func (r Result) Accounts() []Account { return r.accounts(r.Plan.Allocations) }

// troubled are the accounts that can show more than the plan does: those with a step or an earlier failure.
func (r Result) troubled() []Account {
	stepped := map[inventory.AllocID]bool{}
	for _, step := range r.Steps {
		stepped[step.Allocation.ID] = true
	}
	var allocations []policy.Allocation
	for i := range r.Plan.Allocations {
		if a := &r.Plan.Allocations[i]; stepped[a.ID] || len(r.Inputs.Failures[a.ID].Errors) > 0 {
			allocations = append(allocations, *a)
		}
	}
	return r.accounts(allocations)
}

func (r Result) accounts(allocations []policy.Allocation) []Account {
	steps := map[inventory.AllocID][]Step{}
	for _, step := range r.Steps {
		steps[step.Allocation.ID] = append(steps[step.Allocation.ID], step)
	}
	accounts := make([]Account, len(allocations))
	for i, a := range allocations {
		account := Account{Allocation: a, Entries: make([]Entry, len(a.Items))}
		failure := r.Inputs.Failures[a.ID]
		// A failure stands until the next attempt has ended.
		retrying := r.Inputs.Busy[a.ID] || slices.Contains(r.ongoing, a.ID)
		for j, item := range a.Items {
			account.Entries[j].Item = item
			if item.Acts() && !r.DryRun {
				account.Entries[j].Status = Skipped
			}
			if retrying || !item.Acts() && r.Snapshot.Taken.Before(failure.RetryAt) {
				account.Entries[j].Error = failure.Errors[item.Key]
			}
		}
		for _, step := range steps[a.ID] {
			account.take(step)
		}
		accounts[i] = account
	}
	return accounts
}

func (a *Account) take(step Step) {
	i := slices.IndexFunc(a.Entries, func(e Entry) bool { return e.Key == step.Item.Key })
	if i < 0 {
		i, a.Entries = len(a.Entries), append(a.Entries, Entry{Item: step.Item})
	}
	entry := &a.Entries[i]
	if step.Action == policy.Keep { // A task that has been stopped stays so.
		entry.Note = fmt.Sprintf("a second look said %s: %s", step.Item.Reason, step.Item.Evidence)
		return
	}
	entry.Decision, entry.Status, entry.Error, entry.Note = step.Item.Decision, step.Status(), "", ""
	switch entry.Status {
	case Failed:
		entry.Error = step.Failure()
	case Skipped, Interrupted, Partial, Undone:
		entry.Note = step.Err.Error()
	}
}

// Findings are the plan's, less what a repair has mended, and with what has resisted.
func (r Result) Findings() []policy.Finding {
	found := slices.Grow([]policy.Finding(nil), len(r.Plan.Findings))
	mended, gone := map[inventory.AllocID]bool{}, map[string]bool{}
	interrupted := slices.ContainsFunc(r.Faults, func(p Problem) bool { return p.Subject == acting })
	for _, a := range r.troubled() {
		isRepair := func(e Entry) bool { return e.Kind == policy.KindRepair }
		mended[a.ID] = slices.ContainsFunc(a.Entries, isRepair) && !slices.ContainsFunc(a.Entries, func(e Entry) bool { return isRepair(e) && !e.Done() })
		for _, e := range a.Entries {
			gone[e.Key] = e.Done()
			// A network that stays has no finding of its own: the problem says all there is.
			if e.Error != "" && !interrupted && e.Kind.Info().Stage != policy.StageNetwork && !isRepair(e) {
				found = append(found, policy.Resists(a.Allocation, e.Item, e.Error))
			}
		}
	}
	for _, f := range r.Plan.Findings {
		ended := len(f.EndsWith) > 0 && !slices.ContainsFunc(f.EndsWith, func(key string) bool { return !gone[key] })
		if !ended && (f.Code != policy.NetworkLost && f.Code != policy.PathBroken || !mended[f.Alloc]) {
			found = append(found, f)
		}
	}
	policy.SortFindings(found)
	return found
}

// Problems lists the sources that could not be asked and the work that could not be done.
func (r Result) Problems() []Problem {
	var problems []Problem
	for _, source := range r.Sources() {
		if subject := string(source.Name); source.Error != "" {
			if source.Address != "" {
				subject += " at " + source.Address
			}
			problems = append(problems, Problem{subject, source.Error})
		}
	}
	hidden := 0
	for _, f := range r.Plan.Findings {
		if f.Code == policy.UnreadableAllocation {
			hidden++
		}
	}
	if hidden > 0 {
		problems = append(problems, Problem{"token", fmt.Sprintf("it may not read %d of the allocations here; give it read-job in every namespace", hidden)})
	}
	if r.Plan.Held.ByBlockedNetwork {
		problems = append(problems, Problem{"networks", "an orphan's network cannot be released; see the findings"})
	}
	for _, a := range r.troubled() {
		for _, e := range a.Entries {
			subject := string(e.Kind) + " " + e.Name
			if e.Kind != policy.KindContainer && a.ID != "" { // A container's name has the allocation's ID in it.
				subject += " of allocation " + inventory.Short(a.ID)
			}
			if e.Error != "" {
				problems = append(problems, Problem{subject, e.Error})
			}
		}
	}
	return append(problems, r.Faults...)
}
