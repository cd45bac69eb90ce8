package oracle

import (
	"context"
	"slices"
)

// Tally is what happened in a run.
type Tally struct {
	// Allocations counts those that the client set up.
	Allocations int
	// Judged counts reaper's requests to the engines, its runs of CNI plugins and its signals. Its
	// deletions count once for each allocation's secrets, other files and cgroups.
	Judged int
	// Answered counts the ports on which the right allocation answered, each time the host had settled.
	Answered int
	// Changes counts what reaper's audit log says was done, as "KIND OUTCOME, REASON".
	Changes map[string]int
	// FollowedData counts the sticky files that were followed from a loss of state. UnseenData counts those
	// that were not, since their disk migrates and was younger than the daemon's last complete pass.
	FollowedData, UnseenData int
	// Allowances counts the allocations that needed each.
	Allowances map[Allowance]int
}

// Conclude checks reaper's audit log against what the taps saw, and sums the run up. Call it once.
func (o *Oracle) Conclude(ctx context.Context) (Tally, error) {
	tally := Tally{Changes: map[string]int{}, Allowances: map[Allowance]int{}}
	// An intent comes before its act, and an outcome after. So the acts are read on both sides of the log.
	before := o.actsSoFar()
	lines, err := o.readAudit(ctx)
	if err != nil {
		return tally, err
	}
	after := o.actsSoFar()
	for _, a := range unlogged(before, lines) {
		o.violate(Unlogged, a.time.Format(clock)+" "+a.String())
	}
	for _, line := range lines {
		switch line.Outcome {
		case "", "skipped":
		case "failed":
			tally.Changes[line.Kind+" failed to "+line.Step]++
		default:
			tally.Changes[line.Kind+" "+line.Outcome+", "+line.Reason]++
			if err := o.checkSeen(line, after); err != nil {
				return tally, err
			}
		}
	}
	if tally.Allocations, err = o.ledger.allocations(); err != nil {
		return tally, err
	}

	o.mu.Lock()
	defer o.mu.Unlock()
	tally.Judged, tally.Answered, tally.FollowedData, tally.UnseenData = len(after), o.answered, o.followedData, o.unseenData
	for allowance, allocations := range o.excused {
		tally.Allowances[allowance] = len(allocations)
	}
	return tally, nil
}

func (o *Oracle) actsSoFar() []act {
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.Clone(o.acts)
}
