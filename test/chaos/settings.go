package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	"reaper/internal/testhost"
	"reaper/test/chaos/oracle"
)

// reaper's times, short enough for it to act between one fault and the next.
const (
	grace           = 2 * time.Second
	interval        = time.Second
	stuckAfter      = 5 * time.Second
	removeDirsAfter = 2 * time.Second
)

const (
	shippedStops = 25
	// tunedStops is low enough for one loss of state to meet the brake.
	tunedStops = 6
)

// settings are reaper's. The zero value is what the package ships, with only the times shortened.
type settings struct {
	// tuned has directories deleted, and lowers the brake.
	tuned bool
	// keep is the task that --keep names.
	keep string
	// direct has the daemon and prestart ask the server itself. Without, the daemon asks through the
	// agent, and prestart has only local evidence.
	direct bool
}

func (s settings) rules() oracle.Rules {
	rules := oracle.Rules{StuckAfter: stuckAfter, MaxStops: shippedStops, RemovesDirectories: s.tuned, Keep: s.keep}
	if s.tuned {
		rules.MaxStops = tunedStops
	}
	return rules
}

func (s settings) variables(host *testhost.Host) []string {
	lines := append(oracle.Settings(oracle.Prestart),
		"REAPER_GRACE="+grace.String(), "REAPER_INTERVAL="+interval.String(), "REAPER_STUCK_AFTER="+stuckAfter.String(), "REAPER_STOP_TIMEOUT=2s")
	if s.tuned {
		lines = append(lines, fmt.Sprint("REAPER_MAX_STOPS=", tunedStops), "REAPER_REMOVE_DIRS_AFTER="+removeDirsAfter.String())
	}
	if s.keep != "" {
		lines = append(lines, "REAPER_KEEP="+s.keep)
	}
	if s.direct {
		lines = append(lines, "REAPER_NOMAD_ADDR="+host.ServerURL())
	}
	return lines
}

// tune reloads the daemon with tuned settings. --keep gets a name that no task has yet, so that what it has kept must go.
func (r *run) tune(ctx context.Context) error {
	r.keepRounds++
	r.jobs.kept = fmt.Sprint("kept", r.keepRounds)
	return r.reload(ctx, settings{tuned: true, keep: r.jobs.kept})
}

func (r *run) reload(ctx context.Context, next settings) error {
	r.log.Printf("the settings become %+v", next)
	// Until the daemon has reloaded, it may do what either allows.
	r.oracle.Expect(oracle.Rules{StuckAfter: stuckAfter, MaxStops: shippedStops, RemovesDirectories: true, Keep: next.keep})
	defer r.oracle.Expect(next.rules())
	if err := r.configure(ctx, func(s *settings) { *s = next }); err != nil {
		return err
	}
	if err := r.host.Systemctl(ctx, "reload", "reaper"); err != nil {
		return err
	}
	return r.awaitPass(ctx)
}

// configure changes the settings, and writes them to reaper.env.
func (r *run) configure(ctx context.Context, change func(*settings)) error {
	r.configuring.Lock()
	defer r.configuring.Unlock()
	change(&r.settings)
	lines := r.settings.variables(r.host)
	if r.hasSecond() {
		lines = append(lines, "REAPER_NOMAD_CONFIG=/etc/nomad.d")
	}
	return r.replaceFile(ctx, "/etc/reaper/reaper.env", strings.Join(lines, "\n"))
}

// replaceFile renames the file into place, since a reaper that started with half its settings would bypass the oracle.
func (r *run) replaceFile(ctx context.Context, name, text string) error {
	if err := r.host.WriteFile(ctx, name+".new", []byte(text+"\n"), 0o600); err != nil {
		return err
	}
	_, err := r.host.Run(ctx, "mv", name+".new", name)
	return err
}
