package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"reaper/internal/audit"
	"reaper/internal/change"
	"reaper/internal/connect"
	"reaper/internal/host"
	"reaper/internal/inventory"
	"reaper/internal/metrics"
	"reaper/internal/observe"
	"reaper/internal/policy"
	"reaper/internal/report"
	"reaper/internal/sweep"
)

const exitCodes = `Exit codes:
  0  the pass was complete
  1  a source could not be asked, or a removal failed
  2  bad usage
  3  with --dry-run --check: there is something to remove`

func (in invocation) checkReportFlags() error {
	if in.settings.Check && in.settings.Typed("check") && !in.settings.DryRun {
		return usage(errors.New("--check needs --dry-run"))
	}
	return nil
}

// newPass joins the host's sources to what can change it.
func newPass(h *connect.Host, observer *observe.Observer, request observe.Request, record func(sweep.Event)) sweep.Pass {
	networks := &change.Networks{Cache: h.Networks, ScratchDir: connect.RunDir + "/cni"}
	hands := sweep.Hands{Engines: map[string]sweep.Engine{}, Networks: networks, Namespaces: networks, Lock: host.Lock(connect.RunDir + "/lock")}
	for _, engine := range h.Engines {
		hands.Engines[engine.Address()] = change.NewEngine(engine)
	}
	return sweep.Pass{
		Observe: func(ctx context.Context, request observe.Request) *inventory.Snapshot {
			return observer.Observe(ctx, h.Sources, request)
		},
		Request: request, Hands: hands, Record: record,
		DryRun: h.Settings.DryRun, StopTimeout: h.StopTimeout(), RemoveVolumes: h.Settings.RemoveVolumes,
	}
}

// onePass runs a pass over the host, with its audit entries and its progress line.
func (in invocation) onePass(ctx context.Context, s *connect.Host, request observe.Request) sweep.Result {
	log := audit.New(in.name, in.logger(in.settings))
	var progress report.Progress
	if in.isTerminal(in.Stderr) {
		defer progress.Show(in.Stderr)()
	}
	return newPass(s, new(observe.Observer), request, func(event sweep.Event) {
		log.Record(event)
		progress.Record(event)
	}).Run(ctx)
}

// unopened is the result of a pass that could not begin.
func (in invocation) unopened(err error) sweep.Result {
	result := sweep.Judge(connect.Unopened(err), in.settings.Rules())
	result.DryRun = in.settings.DryRun
	return result
}

// conclude prints a pass's result, and turns it into the exit code.
func (in invocation) conclude(result sweep.Result) error {
	for _, id := range result.Rules.Only {
		if len(result.Problems()) == 0 && !slices.ContainsFunc(result.Plan.Allocations, func(a policy.Allocation) bool { return a.ID == id }) {
			in.complain("allocation " + string(id) + " has no container or network on this host")
		}
	}
	var err error
	switch {
	case in.settings.JSON:
		err = report.NewDocument(in.name, result).WriteJSON(in.Stdout)
	case len(result.Plan.Allocations)+len(result.Plan.Findings) > 0 || len(result.Problems()) == 0:
		err = report.WriteTable(in.Stdout, result, in.palette())
	}
	// A file that is set for every command stands for the whole of this host.
	partial := in.settings.From != "" || len(result.Rules.Only) > 0
	if path := in.settings.MetricsFile; path != "" && (!partial || in.settings.Typed("metrics-file")) {
		if writeErr := metrics.WriteFile(path, release(), result); writeErr != nil {
			err = fmt.Errorf("write --metrics-file %s: %w", path, writeErr)
		}
	}
	if failed := in.reportProblems(result); err != nil || failed != nil {
		return exit{exitIncomplete, err}
	}
	if in.settings.Check && in.settings.DryRun && (result.Plan.Work() > 0 || result.Plan.Has(policy.Paused)) {
		return exit{code: exitWorkToDo}
	}
	return nil
}

// reportProblems prints a line for each problem, and returns exit 1 if there was any.
func (in invocation) reportProblems(result sweep.Result) error {
	problems := result.Problems()
	for _, problem := range problems {
		in.complain(problem.String())
	}
	if len(problems) > 0 {
		return exit{code: exitIncomplete}
	}
	return nil
}
