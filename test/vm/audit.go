package main

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
)

// deed is the outcome of one action, as the audit log has it.
type deed struct {
	Command string `json:"REAPER_COMMAND"`
	Alloc   string `json:"REAPER_ALLOC_ID"`
	Kind    string `json:"REAPER_KIND"`
	Outcome string `json:"REAPER_OUTCOME"`
	Error   string `json:"REAPER_ERROR"`
}

// expectDeeds checks the audit log. The command must have done to each allocation what want lists for
// it, as "kind outcome". Nothing else may have been done, or have failed.
func (g *guest) expectDeeds(ctx context.Context, command string, want map[string][]string) error {
	out, err := g.run(ctx, "journalctl --output=json --all REAPER_PHASE=outcome")
	if err != nil {
		return err
	}
	got := map[string][]string{}
	for line := range strings.Lines(out) {
		var d deed
		if err := json.Unmarshal([]byte(line), &d); err != nil {
			return fmt.Errorf("read the audit log: %w", err)
		}
		what := d.Kind + " " + d.Outcome
		if d.Command != command || !slices.Contains(want[d.Alloc], what) {
			return fmt.Errorf("the audit log has %+v, and should have for that allocation only %q by %s", d, want[d.Alloc], command)
		}
		got[d.Alloc] = append(got[d.Alloc], what)
	}
	for alloc, deeds := range want {
		for _, what := range deeds {
			if !slices.Contains(got[alloc], what) {
				return fmt.Errorf("the audit log lacks %q for allocation %s, and has %q", what, alloc, got[alloc])
			}
		}
	}
	g.say("the audit log has what reaper %s should have done, and nothing else", command)
	return nil
}
