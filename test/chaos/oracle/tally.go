package oracle

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strings"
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
	// Unlogged counts the judged changes that the audit log did not announce. A namespace file that
	// goes with its directory is one, and a power cut can take the journal's last lines.
	Unlogged int
	// Allowances counts the allocations that needed each.
	Allowances map[Allowance]int
}

// auditLine is an entry of reaper's audit log.
type auditLine struct {
	Kind        string `json:"REAPER_KIND"`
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
	announced := map[string]bool{}
	for text := range strings.Lines(journal) {
		var line auditLine
		if err := json.Unmarshal([]byte(text), &line); err != nil {
			return tally, fmt.Errorf("read the audit log: %w", err)
		}
		for _, step := range line.traces() {
			announced[step+line.subject()] = true
		}
		switch line.Outcome {
		case "", "skipped":
		case "failed":
			tally.Changes[line.Kind+" failed to "+line.Step]++
		default:
			tally.Changes[line.Kind+" "+line.Outcome+", "+line.Reason]++
			// A release runs no plugin if the client's own teardown has just got there first.
			tornDown, err := o.ledger.tornDown(line.AllocID)
			if err != nil {
				return tally, err
			}
			if overtaken := tornDown && line.Step == stepRelease; !overtaken && !o.saw(line.subject(), line.traces()...) {
				o.violate(Unseen, fmt.Sprintf("the audit log has %s %s %s", line.Outcome, line.Kind, line.subject()))
			}
		}
	}
	if tally.Allocations, err = o.ledger.allocations(); err != nil {
		return tally, err
	}

	o.mu.Lock()
	defer o.mu.Unlock()
	tally.Judged, tally.Answered = len(o.acts), o.answered
	for _, a := range o.acts {
		if key := a.step + a.subject(); !announced[key] {
			announced[key] = true
			tally.Unlogged++
		}
	}
	for allowance, allocations := range o.excused {
		tally.Allowances[allowance] = len(allocations)
	}
	return tally, nil
}

// subject is the ID of the container, or for anything else that of the allocation.
func (a act) subject() string { return cmp.Or(a.container.id, a.allocID) }

func (l auditLine) subject() string {
	if l.Kind == "container" {
		return l.ContainerID
	}
	if l.Kind == "accepts" { // The rules name no allocation, and this is what the plugin is told instead.
		return "unleased"
	}
	return l.AllocID
}

// traces are the steps by which the taps may see the change.
func (l auditLine) traces() []string {
	switch l.Kind {
	case "process", "helper":
		return []string{stepSignal, stepRemoveCgroup}
	case "secrets", "directory":
		return []string{stepDelete}
	case "repair":
		return []string{stepRepair, stepRelease}
	}
	return []string{l.Step}
}
