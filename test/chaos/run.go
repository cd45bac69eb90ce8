package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"reaper/internal/testhost"
	"reaper/test/chaos/oracle"
)

// roundLength is the number of faults between two looks for leftovers. One look at the end would
// not do, since every reboot clears the firewall and the leases.
const roundLength = 25

// options are the choices for one run.
type options struct {
	seed   uint64
	faults int
	// skipped is how many of the faults earlier hosts have had.
	skipped int
	limit   time.Duration // 0 for none
	// plain leaves out ACLs, TLS, native services, UDP and the faults that are not in plainKinds.
	plain bool
	// withoutReaper leaves the host to Nomad. The ports' return is measured. No disk that migrates is followed, since that needs reaper's metrics.
	withoutReaper bool
	mutants       []string
	logDir        string
}

// run is a host under chaos.
type run struct {
	options
	log    *log.Logger
	host   *testhost.Host
	oracle *oracle.Oracle
	jobs   *workload
	figures

	helped      atomic.Bool // see incident
	keepRounds  int         // how often --keep has changed
	configuring sync.Mutex  // guards the settings, and reaper.env
	settings    settings

	restartingServer sync.Mutex
}

// play makes one run, and logs its timeline. With an error, the summary covers what came before it.
func play(ctx context.Context, opts options, log *log.Logger) (result summary, err error) {
	start := time.Now()
	ctx, cancel := context.WithTimeout(ctx, 20*time.Minute+time.Duration(opts.faults)*20*time.Second)
	defer cancel()

	r := &run{options: opts, log: log, figures: figures{struck: map[string]int{}, commands: map[string]int{}, rounds: map[string]int{}}}
	result = summary{options: opts}
	if r.host, err = boot(ctx, opts.plain); err != nil {
		return result, err
	}
	defer func() { err = errors.Join(err, r.host.Close()) }()
	if err := r.install(ctx); err != nil {
		return result, err
	}
	if !opts.plain {
		go r.oracle.SendDatagrams(ctx, slotPorts())
	}
	if err = r.perform(ctx, start); err != nil && r.logDir == "" {
		err = fmt.Errorf("%w\n%s", err, r.host.Logs())
	}

	// A run that failed or was interrupted still has figures and logs.
	ctx, cancelLast := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
	defer cancelLast()
	if _, err := r.host.Run(ctx, "true"); errors.Is(err, testhost.ErrDown) {
		_ = r.host.PowerOn(ctx) // If it fails, so does the next step.
	}
	tally, tallyErr := r.oracle.Conclude(ctx)
	result.Tally, result.nomad, result.duration = tally, r.host.Options().Nomad, time.Since(start)
	result.violations, result.holds, result.figures = r.oracle.Violations(), r.oracle.Holds(), r.figures
	if err == nil && len(opts.mutants) == 0 && !opts.withoutReaper {
		err = result.checkCoverage()
	}
	return result, errors.Join(err, tallyErr, r.saveLogs(ctx))
}

func (r *run) perform(ctx context.Context, start time.Time) error {
	supervised, stop := context.WithCancel(ctx)
	var supervisor sync.WaitGroup
	defer supervisor.Wait()
	defer stop()
	supervisor.Go(func() { r.superviseServer(supervised) })
	if len(r.mutants) > 0 {
		return r.catchMutants(ctx)
	}
	scenes := opening()
	if r.withoutReaper {
		scenes = []scene{(*run).fillSlots}
	}
	for _, scene := range scenes {
		if err := scene(r, ctx); err != nil {
			return err
		}
	}
	deck := kinds()
	if r.plain {
		deck = plainKinds()
	}
	for i, faults := range slices.Collect(slices.Chunk(plan(r.seed, r.faults, deck)[r.skipped:], roundLength)) {
		if r.limit > 0 && time.Since(start) > r.limit {
			break
		}
		if err := r.round(ctx, faults, i%2 == 1); err != nil {
			return err
		}
	}
	if r.withoutReaper {
		return nil
	}
	return r.windDown(ctx)
}

// round has jobs come and go through the faults, and then lets the host settle.
func (r *run) round(ctx context.Context, faults []fault, tuned bool) (err error) {
	name := "without reaper"
	switch {
	case r.withoutReaper:
	case tuned:
		name, err = "tuned", r.tune(ctx)
	default:
		name, err = "as shipped", r.reload(ctx, settings{})
	}
	if err != nil {
		return err
	}
	r.rounds[name]++
	if err := errors.Join(r.updateSecond(ctx), r.warmUp(ctx), r.saveFirewall(ctx)); err != nil {
		return err
	}
	churning, calm := context.WithCancel(ctx)
	var round errgroup.Group
	round.Go(func() error { r.jobs.churn(churning); return nil })
	round.Go(func() error { defer calm(); return r.inflict(ctx, faults) })
	if err := round.Wait(); err != nil {
		return err
	}
	return r.awaitRecovery(ctx)
}

func (r *run) saveLogs(ctx context.Context) error {
	if r.logDir == "" {
		return nil
	}
	if err := os.MkdirAll(r.logDir, 0o755); err != nil {
		return err
	}
	journal, err := r.host.Run(ctx, "journalctl", "--no-hostname", "--output=short-precise")
	err = errors.Join(err, os.WriteFile(filepath.Join(r.logDir, "journal.log"), []byte(journal+"\n"), 0o644))
	for name, source := range map[string]string{
		"agent.log": r.host.DiskPath(oracle.AgentLog), "second.log": r.host.DiskPath(oracle.SecondLog), "server.log": r.host.ServerLog(),
	} {
		text, readErr := os.ReadFile(source)
		err = errors.Join(err, readErr, os.WriteFile(filepath.Join(r.logDir, name), text, 0o644))
	}
	return err
}

// pause waits for the time to pass, and reports whether the context has lasted that long.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
