package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/prometheus/client_golang/prometheus"

	"reaper/internal/audit"
	"reaper/internal/metrics"
	"reaper/internal/observe"
	"reaper/internal/report"
	"reaper/internal/site"
	"reaper/internal/sweep"
)

const exitCodes = `Exit codes:
  0  the pass was complete
  1  a source could not be asked, or a removal failed
  2  bad usage
  3  with --dry-run --check: there is something to remove`

func (in invocation) checkReportFlags() error {
	if in.settings.Check && !in.settings.DryRun {
		return usage(errors.New("--check needs --dry-run"))
	}
	return nil
}

// onePass runs a pass over the host, with its audit entries and its progress line.
func (in invocation) onePass(ctx context.Context, s *site.Site, request observe.Request) sweep.Result {
	log := audit.New(in.name, in.logger(in.settings))
	var progress report.Progress
	if in.isTerminal(in.Stderr) {
		defer progress.Show(in.Stderr)()
	}
	return s.Pass(new(observe.Observer), request, func(event sweep.Event) {
		log.Record(event)
		progress.Record(event)
	}).Run(ctx)
}

// unopened is the result of a pass that could not begin.
func (in invocation) unopened(err error) sweep.Result {
	result := sweep.Judge(site.Unopened(err), in.settings.Rules())
	result.DryRun = in.settings.DryRun
	return result
}

// conclude prints a pass's result, and turns it into the exit code.
func (in invocation) conclude(result sweep.Result) error {
	var err error
	switch {
	case in.settings.JSON:
		err = report.NewDocument(in.name, result).WriteJSON(in.Stdout)
	case len(result.Plan.Allocations)+len(result.Plan.Findings) > 0 || len(result.Problems()) == 0:
		err = report.WriteTable(in.Stdout, result, in.palette())
	}
	if path := in.settings.MetricsFile; path != "" {
		m := metrics.New(release())
		m.Observe(result)
		if writeErr := prometheus.WriteToTextfile(path, m); writeErr != nil {
			err = fmt.Errorf("write --metrics-file %s: %w", path, writeErr)
		}
	}
	if failed := in.reportProblems(result); err != nil || failed != nil {
		return exit{exitIncomplete, err}
	}
	if in.settings.Check && result.Plan.Work() > 0 {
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
