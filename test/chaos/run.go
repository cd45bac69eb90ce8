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
	limit  time.Duration // 0 for none
	mutant string
	logDir string
}

// run is a host under chaos.
type run struct {
	options
	log    *log.Logger
	host   *testhost.Host
	oracle *oracle.Oracle
	jobs   *workload
	holds  *holds
	struck map[string]int // faults so far, by kind

	settings   sync.Mutex // guards the rest, and reaper.env
	direct     bool       // whether reaper is given the server's address
	keepRounds int        // how often --keep has changed
}

// play makes one run, and logs its timeline. With an error, the summary covers what came before it.
func play(ctx context.Context, opts options, log *log.Logger) (result summary, err error) {
	start := time.Now()
	ctx, cancel := context.WithTimeout(ctx, 20*time.Minute+time.Duration(opts.faults)*20*time.Second)
	defer cancel()

	r := &run{options: opts, log: log, struck: map[string]int{}}
	result = summary{options: opts, struck: r.struck}
	if r.host, err = boot(ctx); err != nil {
		return result, err
	}
	defer func() { err = errors.Join(err, r.host.Close()) }()
	if err := r.install(ctx); err != nil {
		return result, err
	}
	go r.holds.follow(ctx)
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
	result.violations, result.holds = r.oracle.Violations(), r.holds.seen()
	if err == nil && opts.mutant == "" {
		err = result.checkCoverage()
	}
	return result, errors.Join(err, tallyErr, r.saveLogs(ctx))
}

func (r *run) perform(ctx context.Context, start time.Time) error {
	if r.mutant != "" {
		return mutants()[r.mutant].scene(r, ctx)
	}
	for _, scene := range opening() {
		if err := scene(r, ctx); err != nil {
			return err
		}
	}
	for faults := range slices.Chunk(plan(r.seed, r.faults), roundLength) {
		if r.limit > 0 && time.Since(start) > r.limit {
			break
		}
		if err := r.round(ctx, faults); err != nil {
			return err
		}
	}
	return r.windDown(ctx)
}

// round has jobs come and go through the faults, and then lets the host settle.
func (r *run) round(ctx context.Context, faults []fault) error {
	if err := r.changeKeep(ctx); err != nil {
		return err
	}
	if err := r.warmUp(ctx); err != nil {
		return err
	}
	churning, calm := context.WithCancel(ctx)
	var round errgroup.Group
	round.Go(func() error { r.jobs.churn(churning); return nil })
	round.Go(func() error { defer calm(); return r.inflict(ctx, faults) })
	if err := round.Wait(); err != nil {
		return err
	}
	return r.settle(ctx)
}

func (r *run) saveLogs(ctx context.Context) error {
	if r.logDir == "" {
		return nil
	}
	if err := os.MkdirAll(r.logDir, 0o755); err != nil {
		return err
	}
	agent, agentErr := os.ReadFile(r.host.DiskPath(oracle.AgentLog))
	journal, journalErr := r.host.Run(ctx, "journalctl", "--no-hostname", "--output=short-precise")
	return errors.Join(agentErr, journalErr,
		os.WriteFile(filepath.Join(r.logDir, "agent.log"), agent, 0o644),
		os.WriteFile(filepath.Join(r.logDir, "journal.log"), []byte(journal+"\n"), 0o644))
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
