package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"reaper/internal/audit"
	"reaper/internal/change"
	"reaper/internal/config"
	"reaper/internal/connect"
	"reaper/internal/inventory"
	"reaper/internal/metrics"
	"reaper/internal/observe"
	"reaper/internal/policy"
	"reaper/internal/replay"
	"reaper/internal/report"
	"reaper/internal/store"
	"reaper/internal/sweep"
)

const exitCodes = `Exit codes:
  0  the pass was complete
  1  Nomad, an engine or another source could not be asked, or an action failed
  2  bad usage
  3  with --dry-run --check: there is something to do
  4  with --fail-on-findings: there is a finding
     with --fail-unless-empty: something remains`

func (in invocation) checkReportFlags() error {
	if in.settings.Check && in.settings.Typed("check") && !in.settings.DryRun {
		return usage(errors.New("--check needs --dry-run"))
	}
	return nil
}

func (in invocation) inputs(mode policy.Mode) policy.Inputs {
	s := in.settings
	mode.Force, mode.IgnoreKeep, mode.ScanServices, mode.Retiring = s.Force, s.IgnoreKeep && s.Typed("ignore-keep"), s.ScanServices, s.FailUnlessEmpty
	mode.Discard = s.Force && s.Typed("remove-dirs-after")
	return policy.Inputs{Settings: s.Policy(), Mode: mode}
}

// newPass joins the host's sources to what can change it.
func newPass(h *connect.Host, observer *observe.Observer, request observe.Request, record func(sweep.Step)) sweep.Pass {
	files := store.Default()
	changers := sweep.Changers{
		Engines:     map[string]sweep.Engine{},
		Networks:    &change.Networks{Cache: h.Networks, ScratchDir: files.RunDir + "/cni"},
		Processes:   func(agent inventory.Agent) sweep.Processes { return change.Processes{Scope: connect.ScopeOf(agent)} },
		Directories: change.Directories{},
		Registry:    h.API,
	}
	for _, engine := range h.Engines {
		changers.Engines[engine.Address()] = change.NewEngine(engine)
	}
	return sweep.Pass{
		Observe: func(ctx context.Context, request observe.Request) *inventory.Snapshot {
			return observer.Observe(ctx, h.Sources, request)
		},
		Request: request, Paused: h.Sources.Paused, Disk: h.Sources.Host.Disk, Changers: changers, Store: files, Record: record,
		DryRun: h.Settings.DryRun, RemoveVolumes: h.Settings.RemoveVolumes,
		StopTimeout: h.StopTimeout(), StopTimeoutGiven: h.Settings.Origin("stop-timeout") != "",
	}
}

// onePass runs a pass over the host, with its audit entries and its progress line.
func (in invocation) onePass(ctx context.Context, s *connect.Host, request observe.Request) sweep.Result {
	log := audit.New(in.name, in.logger(in.settings))
	var progress report.Progress
	if in.isTerminal(in.Stderr) {
		defer progress.Show(in.Stderr)()
	}
	return newPass(s, new(observe.Observer), request, func(step sweep.Step) {
		log.Record(step)
		in.addToHistory(step)
		progress.Record(step)
	}).Finish(ctx)
}

// unopened is the result of a pass that could not begin.
func (in invocation) unopened(err error) sweep.Result {
	result := sweep.Judge(connect.Unopened(err), in.inputs(policy.Mode{}))
	result.DryRun = in.settings.DryRun
	return result
}

// conclude prints a pass's result, and turns it into the exit code.
func (in invocation) conclude(result sweep.Result) error {
	complete := len(result.Problems()) == 0
	for _, id := range result.Inputs.Only {
		if _, found := result.Plan.Find(id); complete && !found {
			in.complain("allocation " + string(id) + " has nothing on this host that reaper judges")
		}
	}
	var dryRunBy string
	if in.settings.DryRun {
		dryRunBy = in.settings.Origin("dry-run")
	}
	var err error
	switch style := in.style(); {
	case in.settings.JSON:
		err = report.WriteJSON(in.Stdout, in.name, result, dryRunBy)
	case len(result.Plan.Allocations)+len(result.Plan.Findings) > 0 || complete:
		style.All = style.All || len(result.Inputs.Only) > 0
		err = report.WriteTable(in.Stdout, result, dryRunBy, style)
	}
	err = errors.Join(err, in.writeFiles(result))
	switch failed := in.reportProblems(result); {
	case err != nil || failed != nil:
		return exit{exitIncomplete, err}
	case in.settings.Check && in.settings.DryRun && (result.Plan.Work() > 0 || result.Plan.Held.ByPause):
		return exit{code: exitWorkToDo}
	case slices.ContainsFunc(result.Findings(), func(f policy.Finding) bool { return in.settings.FailOnFindings || f.Code == policy.NotEmpty }):
		return exit{code: exitFindings}
	}
	return nil
}

// writeFiles writes --metrics-file and --snapshot-file. A file that is set for every command stands
// for the whole of this host, so a replay or a narrowed pass writes it only if it was typed.
func (in invocation) writeFiles(result sweep.Result) error {
	wanted := func(flag, path string) bool {
		return path != "" && (in.settings.From == "" && len(result.Inputs.Only) == 0 || in.settings.Typed(flag))
	}
	if path := in.settings.MetricsFile; wanted("metrics-file", path) {
		if err := metrics.WriteFile(path, version, result, in.recorder.Counts(), in.setupMetrics()); err != nil {
			return fmt.Errorf("write --metrics-file %s: %w", path, err)
		}
	}
	if wanted("snapshot-file", in.settings.SnapshotFile) {
		return in.writeSnapshot(result)
	}
	return nil
}

// setupMetrics says how reaper is set up now.
func (in invocation) setupMetrics() metrics.Setup {
	setup := metrics.Setup{Switches: map[string]bool{}}
	for _, s := range in.settings.Switches() {
		setup.Switches[s.Name] = s.On
	}
	setup.PrestartInstalled, _ = config.PrestartInstalled(context.Background()) // doctor reports a failure.
	onDisk, err := in.reload()
	setup.SettingsCurrent = err == nil && maps.Equal(onDisk.Values(), in.settings.Values())
	return setup
}

func (in invocation) writeSnapshot(result sweep.Result) error {
	path := in.settings.SnapshotFile
	if err := replay.WriteFile(path, result.Snapshot, result.Inputs, version); err != nil {
		return fmt.Errorf("write --snapshot-file %s: %w", path, err)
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
