// Package daemon runs passes for as long as it is left running: at an interval, when the node's
// allocations or the host's network change, and when something held back comes due.
package daemon

import (
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"sync/atomic"
	"time"

	"reaper/internal/inventory"
	"reaper/internal/policy"
	"reaper/internal/report"
	"reaper/internal/sweep"
)

const (
	// minGap keeps a stream of changes from becoming a stream of passes.
	minGap = time.Second
	// stallAfter is how long a pass may go without a step before the daemon counts as hung.
	// Every wait within a pass is far shorter, except a graceful stop, which is allowed for.
	stallAfter = 5 * time.Minute
	// exitWait is how long a cancelled pass gets to record its outcomes.
	exitWait = time.Second
	// engineWatch is the longest time between passes while an engine is down. Its return is when
	// networks are lost, and no change in Nomad need announce it.
	engineWatch = 10 * time.Second
)

// Setup is what the settings make of the daemon. A reload replaces it whole.
type Setup struct {
	Interval time.Duration
	Settings policy.Settings
	// Values has every setting in words, by name, to tell what a reload has changed.
	Values map[string]string
	Log    *slog.Logger
	// Pass runs one pass, and tells record of each step.
	Pass func(ctx context.Context, in policy.Inputs, record func(sweep.Step)) sweep.Result
}

// Network tells of changes to the host's firewall and links. Package netwatch describes each method.
type Network interface {
	Changes() <-chan struct{}
	Settles() time.Time
}

// Daemon is the loop.
type Daemon struct {
	Setup
	// Reload reads the settings again, at each signal on Reloads.
	Reload  func() (Setup, error)
	Reloads <-chan os.Signal
	// Changes signals that the node's allocations have changed.
	Changes <-chan struct{}
	Network Network
	// Observe receives the result of each pass, and ObserveLate the steps that outlasted theirs.
	Observe     func(sweep.Result)
	ObserveLate func([]sweep.Step)
	// Rest is called after each pass, once nothing holds its result.
	Rest func()
	// Notify sends a state to the service manager, and Watchdog is how often that wants a sign of life.
	Notify   func(state string)
	Watchdog time.Duration

	history    history
	conditions conditions
	// due is the Unix time in nanoseconds by which the running pass must show progress, or 0.
	due atomic.Int64
}

// Healthy reports that no pass is hung. A source that is down does not make the daemon unhealthy.
func (d *Daemon) Healthy() bool {
	due := d.due.Load()
	return due == 0 || time.Now().UnixNano() < due
}

// expect gives the running pass, if there is one, at least that much longer.
func (d *Daemon) expect(wait time.Duration) {
	for due := time.Now().Add(wait).UnixNano(); ; {
		if old := d.due.Load(); old == 0 || old >= due || d.due.CompareAndSwap(old, due) {
			return
		}
	}
}

// Run runs passes until the context ends.
func (d *Daemon) Run(ctx context.Context) {
	var beats <-chan time.Time
	if d.Watchdog > 0 {
		ticker := time.NewTicker(d.Watchdog / 3)
		defer ticker.Stop()
		beats = ticker.C
	}
	d.Notify("READY=1\nSTATUS=Starting the first pass")
	defer d.Notify("STOPPING=1")

	timer := time.NewTimer(0)
	defer timer.Stop()
	var running chan sweep.Result // Nil between passes.
	var ended time.Time
	settled := true // A run of changes to the network has been waited for since the last pass began.
	late := make(chan sweep.Late)
	soon := func() { timer.Reset(time.Until(ended.Add(min(minGap, d.Interval*9/10)))) }
	for {
		// Whatever comes during a pass waits for its end.
		changes, network, reloads, lateEnds := d.Changes, d.Network.Changes(), d.Reloads, late
		if running != nil {
			changes, network, reloads, lateEnds = nil, nil, nil, nil
		}
		select {
		case <-timer.C:
			// A pass in the middle of a reload would mend what is about to come back. Its end will be signalled.
			if settled || !time.Now().Before(d.Network.Settles()) {
				running, settled = d.start(ctx), false
			}
		case result := <-running:
			if ctx.Err() != nil { // Its faults are only the cancellation.
				return
			}
			running, ended = nil, time.Now()
			timer.Reset(d.finish(result))
			for _, slow := range result.Late {
				go forward(ctx, slow, late)
			}
			d.Rest()
		case slow := <-lateEnds:
			d.history.noteSteps(slow.Steps, time.Now())
			d.ObserveLate(slow.Steps)
			timer.Reset(0)
		case <-changes:
			soon()
		case <-network:
			settled = true
			soon()
		case <-reloads:
			d.reload()
			timer.Reset(0)
		case <-beats:
			if d.Healthy() {
				d.Notify("WATCHDOG=1")
			}
		case <-ctx.Done():
			if running != nil {
				select {
				case <-running:
				case <-time.After(exitWait):
				}
			}
			return
		}
	}
}

func forward(ctx context.Context, from <-chan sweep.Late, to chan<- sweep.Late) {
	select {
	case to <- <-from:
	case <-ctx.Done():
	}
}

func (d *Daemon) start(ctx context.Context) chan sweep.Result {
	d.due.Store(time.Now().Add(stallAfter).UnixNano())
	pass, in := d.Pass, policy.Inputs{Settings: d.Settings, Mode: policy.Mode{Daemon: true}, History: d.history.History}
	running := make(chan sweep.Result, 1)
	go func() { running <- pass(ctx, in, func(step sweep.Step) { d.expect(stallAfter + step.Timeout) }) }()
	return running
}

// finish takes in a pass's result, and returns the time until the next pass.
func (d *Daemon) finish(r sweep.Result) time.Duration {
	d.due.Store(0)
	d.history.notePass(r, time.Now())
	d.Observe(r)
	d.conditions.update(d.Log, r)
	d.Log.Debug("pass ended", "duration", r.Duration, "containers", len(r.Snapshot.Containers), "problems", len(r.Problems()))
	d.Notify("STATUS=" + status(r))

	// Jitter keeps a fleet that was started together from asking together.
	wait := time.Duration(float64(d.Interval) * (0.9 + 0.2*rand.Float64()))
	if r.Snapshot.EngineSilent() {
		wait = min(wait, engineWatch)
	}
	if r.PutOff {
		wait = min(wait, minGap)
	}
	for _, failure := range d.history.Failures {
		if until := time.Until(failure.RetryAt); until > 0 {
			wait = min(wait, until)
		}
	}
	if recheck := r.Plan.Recheck(); !recheck.IsZero() {
		// A sighting counts from when the snapshot was complete, not from when it was begun.
		due := recheck.Add(r.Observed.Sub(r.Snapshot.Taken) + time.Millisecond)
		wait = min(wait, max(time.Until(due), minGap))
	}
	return wait
}

func (d *Daemon) reload() {
	setup, err := d.Reload()
	if err != nil {
		d.Log.Error("keeping the old settings", "error", err)
		return
	}
	logChanges(setup.Log, d.Values, setup.Values)
	d.Setup = setup
}

// status is the line that "systemctl status" shows.
func status(r sweep.Result) string {
	line := policy.Plural(len(r.Snapshot.Containers), "container") + ", " + policy.Plural(len(r.Findings()), "finding")
	switch {
	case r.Snapshot.Paused == inventory.Yes:
		line += "; paused"
	case r.DryRun:
		line += fmt.Sprintf("; dry run, %s planned", policy.Plural(r.Plan.Work(), "action"))
	}
	if r.Plan.Held.ByBrake {
		line += "; the brake is holding running orphans back"
	}
	if problems := r.Problems(); len(problems) > 0 {
		line += "; " + report.Text(problems[0].String())
	}
	return line
}
