package cli

import (
	"context"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"sync"
	"syscall"
	"time"

	systemd "github.com/coreos/go-systemd/v22/daemon"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/spf13/cobra"

	"reaper/internal/audit"
	"reaper/internal/config"
	"reaper/internal/connect"
	"reaper/internal/daemon"
	"reaper/internal/metrics"
	"reaper/internal/netwatch"
	"reaper/internal/nomad"
	"reaper/internal/observe"
	"reaper/internal/policy"
	"reaper/internal/sweep"
)

func (env Environment) run() *cobra.Command {
	return env.bind(&cobra.Command{
		Use:   "run",
		Short: "Run as a daemon, with Prometheus metrics",
		Long: `Do what "reaper sweep" does, again and again: at start, at every --interval,
when the node's allocations, the firewall or the host's links change, and when a
wait such as --grace runs out.

The daemon stops a running task only after it has seen the task orphaned for the
whole of --grace. It stops at most --max-stops running tasks in an hour.

SIGHUP rereads the settings. SIGTERM ends it with exit code 0. With --dry-run it
only logs and exports metrics, which suits a first roll-out.`,
		Example: "  reaper run --dry-run",
		Args:    cobra.NoArgs,
	}, config.Sources|config.Deciding|config.Acting|config.Daemon, runDaemon)
}

func runDaemon(ctx context.Context, in invocation) error {
	// With one thread, reading the host would hold up the requests to the engines. More than two
	// would only spin and take memory.
	runtime.GOMAXPROCS(2)
	reloads := make(chan os.Signal, 1)
	signal.Notify(reloads, syscall.SIGHUP)
	defer signal.Stop(reloads)
	watcher := daemon.NewWatcher()
	defer watcher.Close()
	m := metrics.New(version, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	// Before the first scrape, or the counts would seem to fall to zero and rise again.
	m.ObserveHistory(in.recorder.Counts())
	// With no systemd there is no watchdog, and a notice goes nowhere.
	watchdog, _ := systemd.SdWatchdogEnabled(false)

	d := &daemon.Daemon{
		Setup: in.setup(in.settings, watcher, m), Changes: watcher.Changes(), Reloads: reloads, Watchdog: watchdog,
		Reload: func() (daemon.Setup, error) { return in.reloadSetup(watcher, m) },
		Notify: func(state string) { _, _ = systemd.SdNotify(false, state) },
		Observe: func(result sweep.Result) {
			m.ObserveHistory(in.recorder.Counts())
			m.Observe(result)
		},
		ObserveLate: m.ObserveLate,
		Rest:        debug.FreeOSMemory, // The daemon is idle nearly always, and should be small while it is.
	}
	log := d.Log
	network := netwatch.Watch(ctx, func(err error) {
		log.Warn("cannot follow the firewall or the links, so a change waits for the next --interval", "error", err)
	})
	d.Network, in.recorder.NetworkChanged = network, network.Began
	if address := in.settings.ListenAddress; address != config.Off {
		stop, err := daemon.Serve(address, in.settings.WebConfig, m, d.Healthy, d.Log)
		if err != nil {
			return err
		}
		defer stop()
	}
	d.Log.Info("started", "version", version, "dry_run", in.settings.DryRun, "interval", in.settings.Interval.String(), "grace", in.settings.Grace.String())
	d.Run(ctx)
	return nil
}

func (in invocation) reloadSetup(watcher *daemon.Watcher, m *metrics.Metrics) (daemon.Setup, error) {
	settings, err := in.reload()
	if err != nil {
		return daemon.Setup{}, err
	}
	if _, err := settings.ReadToken(); err != nil {
		return daemon.Setup{}, err
	}
	setup := in.setup(settings, watcher, m)
	if settings.ListenAddress != in.settings.ListenAddress || settings.WebConfig != in.settings.WebConfig {
		setup.Log.Warn("--web.listen-address and --web.config.file change only at a restart")
	}
	watcher.Close()
	return setup, nil
}

func (in invocation) setup(settings *config.Settings, watcher *daemon.Watcher, m *metrics.Metrics) daemon.Setup {
	in.settings = settings
	log := in.logger(settings)
	auditLog := audit.New(in.name, log)
	opener, observer := connect.NewOpener(), &observe.Observer{Backoff: settings.Interval}
	var setupRead time.Time
	pass := func(ctx context.Context, inputs policy.Inputs, record func(sweep.Step)) sweep.Result {
		if time.Since(setupRead) > settings.Interval/2 {
			m.ObserveSetup(in.setupMetrics())
			setupRead = time.Now()
		}
		s, err := opener.Open(settings)
		if err != nil {
			result := sweep.Judge(connect.Unopened(err), inputs) // They keep the last findings up.
			result.DryRun = settings.DryRun
			return result
		}
		if access := s.Nomad; s.NomadErr == nil {
			s.Sources.Servers = watcher.Serve(s.API, s.Sources.Stamp, func() (daemon.Lister, error) { return nomad.New(access) })
		}
		in.recorder.BeginPass()
		result := newPass(s, observer, observe.Request{Inputs: inputs}, func(step sweep.Step) {
			auditLog.Record(step)
			in.addToHistory(step)
			if !in.StderrIsJournal { // There, the audit entry is the line.
				daemon.LogStep(log, step)
			}
			record(step)
		}).Run(ctx)
		in.recorder.EndPass(result)
		result.Late = afterAll(result.Late, s.Close)
		if settings.SnapshotFile != "" && result.Plan.Work() > 0 {
			if err := in.writeSnapshot(result); err != nil {
				result.Faults = append(result.Faults, sweep.Problem{Subject: "snapshot file", Cause: err.Error()})
			}
		}
		return result
	}
	return daemon.Setup{Interval: settings.Interval, Settings: settings.Policy(), Values: settings.Values(), Log: log, Pass: pass}
}

// afterAll calls done once all the slow work has ended. It returns channels to use in place of those given.
func afterAll(slow []<-chan sweep.Late, done func()) []<-chan sweep.Late {
	var all sync.WaitGroup
	var passedOn []<-chan sweep.Late
	for _, from := range slow {
		to := make(chan sweep.Late, 1)
		passedOn = append(passedOn, to)
		all.Go(func() { to <- <-from })
	}
	go func() {
		all.Wait()
		done()
	}()
	return passedOn
}
