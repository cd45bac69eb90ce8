package oracle

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
)

// Tally is what happened in a run.
type Tally struct {
	// Allocations counts those that the client set up.
	Allocations int
	// Judged counts reaper's requests to the engines and its runs of CNI plugins.
	Judged int
	// Changes counts what reaper's audit log says was done, by outcome and reason.
	Changes map[string]int
	// Unlogged counts the judged changes that the audit log did not announce. A power cut can take
	// the journal's last lines.
	Unlogged int
	// Allowances counts the allocations that needed each.
	Allowances map[Allowance]int
}

// auditLine is an entry of reaper's audit log.
type auditLine struct {
	Step        string `json:"REAPER_STEP"`
	Outcome     string `json:"REAPER_OUTCOME"`
	Reason      string `json:"REAPER_REASON"`
	AllocID     string `json:"REAPER_ALLOC_ID"`
	ContainerID string `json:"REAPER_CONTAINER_ID"`
}

// Conclude checks reaper's audit log against what the taps saw, and sums the run up. Call it once.
func (o *Oracle) Conclude(ctx context.Context) (Tally, error) {
	tally := Tally{Changes: map[string]int{}, Allowances: map[Allowance]int{}}
	journal, err := o.host.Run(ctx, "journalctl", "--quiet", "--output=json", "REAPER_PHASE=intent", "REAPER_PHASE=outcome")
	if err != nil {
		return tally, err
	}
	announced := map[[2]string]bool{}
	for text := range strings.Lines(journal) {
		var line auditLine
		if err := json.Unmarshal([]byte(text), &line); err != nil {
			return tally, fmt.Errorf("read the audit log: %w", err)
		}
		subject := cmp.Or(line.ContainerID, line.AllocID)
		announced[[2]string{line.Step, subject}] = true
		switch line.Outcome {
		case "":
		case "failed":
			tally.Changes["failed to "+line.Step]++
		default:
			tally.Changes[line.Outcome+", "+line.Reason]++
			// A release runs no plugin if the client's own teardown has just got there first.
			overtaken, err := o.ledger.tornDown(subject)
			if err != nil {
				return tally, err
			}
			if !overtaken && !o.saw(line.Step, subject) {
				o.violate(Unseen, fmt.Sprintf("the audit log has %s %s", line.Outcome, subject))
			}
		}
	}
	if tally.Allocations, err = o.ledger.allocations(); err != nil {
		return tally, err
	}

	o.mu.Lock()
	defer o.mu.Unlock()
	tally.Judged = len(o.acts)
	for _, a := range o.acts {
		if key := [2]string{a.step, a.subject()}; !announced[key] {
			announced[key] = true
			tally.Unlogged++
		}
	}
	for allowance, allocations := range o.excused {
		tally.Allowances[allowance] = len(allocations)
	}
	return tally, nil
}

// subject is the ID of the container, or for a network that of the allocation.
func (a act) subject() string { return cmp.Or(a.container.id, a.allocID) }

func (o *Oracle) saw(step, subject string) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.ContainsFunc(o.acts, func(a act) bool { return a.step == step && a.subject() == subject })
}
