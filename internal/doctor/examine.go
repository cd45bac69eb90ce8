package doctor

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"reaper/internal/config"
	"reaper/internal/connect"
	"reaper/internal/inventory"
	"reaper/internal/observe"
	"reaper/internal/policy"
	"reaper/internal/store"
	"reaper/internal/sweep"
)

// examination is the checks so far, and the evidence that they are made from.
type examination struct {
	*connect.Host
	snapshot *inventory.Snapshot
	checks   []Check
}

// Examine checks the host. It changes nothing.
func Examine(ctx context.Context, settings *config.Settings) Report {
	h, err := connect.Open(settings)
	if err != nil {
		return Report{[]Check{failure("agent", err.Error(), "name the agent's files with --nomad-config")}, changedSettings(settings, nil)}
	}
	defer h.Close()
	in, faults := sweep.Recall(store.Default(), policy.Inputs{Settings: settings.Policy()})
	e := &examination{Host: h, snapshot: new(observe.Observer).Observe(ctx, h.Sources, observe.Request{Inputs: in, Thorough: true})}
	plan := policy.Decide(e.snapshot, in, e.snapshot.Taken)

	e.agent()
	e.api(ctx)
	e.add(tokenFileChecks(settings)...)
	e.state(ctx)
	e.engines()
	e.inheritedSockets()
	e.podmanLocks(ctx)
	e.cni()
	for _, source := range e.snapshot.Sources {
		if source.Name == inventory.SourceHost && source.Error != "" {
			e.add(failure("host", source.Error, "run reaper as root, on the host itself"))
		}
		if source.Name == inventory.SourceFirewall && source.Error != "" {
			e.add(failure("firewall", source.Error, "check that \"iptables-save -t nat\" works as root"))
		}
	}
	e.add(serviceChecks(ctx)...)
	e.add(journalChecks("/")...)
	e.add(switchChecks(settings)...)
	e.add(brakeCheck(store.Default(), settings.MaxStops, time.Now()))
	e.add(keepChecks(settings.Keep, e.snapshot)...)
	if e.snapshot.Paused == inventory.Yes {
		e.add(Check{Warning, "pause", "paused by " + e.snapshot.PausedBy + ", so every pass is a dry run", "remove it to let reaper act"})
	}
	for _, fault := range faults {
		e.add(failure(fault.Subject, fault.Cause, "run reaper as root"))
	}
	e.add(findingChecks(plan.Findings)...)
	return Report{e.checks, changedSettings(settings, derived(h))}
}

// findingChecks fails if work is down, or the disk is filling.
func findingChecks(findings []policy.Finding) []Check {
	if len(findings) == 0 {
		return nil
	}
	check := Check{Warning, "findings", fmt.Sprintf("%d on this host", len(findings)), `"reaper sweep --dry-run" shows them, and what to run next`}
	if i := slices.IndexFunc(findings, func(f policy.Finding) bool { return f.Code.WorkIsDown() || f.Code == policy.DiskFilling }); i >= 0 {
		check.Verdict, check.Seen = Failure, fmt.Sprintf("%s, such as %s: %s", check.Seen, findings[i].Code, findings[i].Evidence)
	}
	return []Check{check}
}

func (e *examination) add(checks ...Check) { e.checks = append(e.checks, checks...) }

// run is a fix that is just a command.
func run(command string) string { return `run "` + command + `"` }

// failure takes the fix from the error itself if that ends in one, as most of reaper's do.
func failure(name, cause, otherwise string) Check {
	seen, mend, _ := strings.Cut(cause, "; ")
	return Check{Failure, name, seen, cmp.Or(mend, otherwise)}
}
