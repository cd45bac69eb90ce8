package daemon_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"reaper/internal/daemon"
	"reaper/internal/inventory"
	"reaper/internal/inventory/sample"
	"reaper/internal/policy"
	"reaper/internal/sweep"
)

// rig runs a daemon over a host that is only a snapshot. A pass stops what the policy says, and
// then the host no longer has that allocation.
type rig struct {
	*daemon.Daemon
	changes chan struct{}
	reloads chan os.Signal

	mu      sync.Mutex
	orphans map[int]bool
	down    bool
	hang    func(context.Context, func(sweep.Event))
	passes  []time.Duration
	stops   []time.Duration
	notices []string
	log     strings.Builder
}

func newRig(interval time.Duration) *rig {
	r := &rig{changes: make(chan struct{}, 1), reloads: make(chan os.Signal, 1), orphans: map[int]bool{}}
	r.Daemon = &daemon.Daemon{
		Setup:   daemon.Setup{Interval: interval, Rules: policy.Rules{Grace: time.Minute, MaxStops: 2}, Log: slog.New(slog.NewTextHandler(r, nil)), Pass: r.pass},
		Changes: r.changes, Reloads: r.reloads, Observe: func(sweep.Result) {},
		Notify: func(state string) { r.locked(func() { r.notices = append(r.notices, state) }) },
	}
	return r
}

func (r *rig) locked(do func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	do()
}

func (r *rig) Write(line []byte) (int, error) {
	r.locked(func() { r.log.Write(line) })
	return len(line), nil
}

func (r *rig) pass(ctx context.Context, rules policy.Rules, record func(sweep.Event)) (result sweep.Result) {
	if r.hang != nil {
		r.hang(ctx, record)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	s := sample.Snapshot()
	s.Taken = time.Now()
	r.passes = append(r.passes, elapsed())
	for n := range r.orphans {
		sample.AddOrphan(s, sample.ID(n), inventory.StateRunning)
	}
	if r.down {
		sample.Fail(s, inventory.SourceNomad)
		clear(s.Witnesses)
	}
	result = sweep.Judge(s, rules)
	result.DryRun, result.Observed, result.Stopped = false, time.Now(), map[string]bool{}
	for n := range r.orphans {
		for _, a := range result.Plan.Allocations {
			if a.ID == sample.ID(n) && a.Containers[0].Stops() {
				result.Stopped[a.Containers[0].ID], r.stops = true, append(r.stops, elapsed())
				delete(r.orphans, n)
			}
		}
	}
	return result
}

func elapsed() time.Duration { return time.Since(sample.Now()).Round(time.Second) }

// during runs the daemon for as long as the script takes.
func (r *rig) during(t *testing.T, script func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { r.Run(ctx) })
	script()
	synctest.Wait()
	cancel()
	running.Wait()
}

func (r *rig) messages() string {
	var messages []string
	for _, match := range regexp.MustCompile(`msg=("[^"]*"|\S*)`).FindAllStringSubmatch(r.log.String(), -1) {
		messages = append(messages, strings.Trim(match[1], `"`))
	}
	return strings.Join(messages, ", ")
}

func expect(t *testing.T, what, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %s, want %s", what, got, want)
	}
}

func TestPassesAreJitteredAndQuiet(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(100 * time.Second)
		r.during(t, func() { time.Sleep(time.Hour) })
		gaps := map[time.Duration]bool{}
		for i, at := range r.passes[1:] {
			gap := at - r.passes[i]
			if gaps[gap] = true; gap < 89*time.Second || gap > 111*time.Second {
				t.Errorf("a gap of %s", gap)
			}
		}
		if r.passes[0] != 0 || len(gaps) < 3 {
			t.Errorf("passes at %v", r.passes)
		}
		expect(t, "log", r.messages(), "")
	})
}

func TestAStreamOfChangesIsOnePassASecond(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(time.Hour)
		r.during(t, func() {
			time.Sleep(10 * time.Second)
			for range 250 {
				r.changes <- struct{}{}
				time.Sleep(10 * time.Millisecond)
			}
			time.Sleep(time.Minute)
		})
		expect(t, "passes", fmt.Sprint(r.passes), "[0s 10s 11s 12s 13s]")
	})
}

func TestARunningOrphanIsStoppedAsItsGraceRunsOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(time.Hour)
		r.orphans[1] = true
		r.during(t, func() { time.Sleep(10 * time.Minute) })
		expect(t, "stops", fmt.Sprint(r.stops), "[1m0s]")
	})
}

func TestAPassWithoutAnAnswerStartsTheGraceAfresh(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(time.Hour)
		r.orphans[1] = true
		r.during(t, func() {
			for _, down := range []bool{true, true, false} {
				time.Sleep(15 * time.Second)
				r.locked(func() { r.down = down })
				r.changes <- struct{}{}
			}
			time.Sleep(10 * time.Minute)
		})
		expect(t, "stops", fmt.Sprint(r.stops), "[1m45s]")
		const held = "holding an orphan back, holding an orphan back, holding an orphan back"
		expect(t, "log", r.messages(), held+", fault, "+held+", recovered")
	})
}

func TestTheBrakeCountsByTheHour(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(10 * time.Second)
		r.orphans = map[int]bool{1: true, 2: true, 3: true}
		r.during(t, func() { time.Sleep(2 * time.Hour) })
		for i := range r.stops {
			r.stops[i] = r.stops[i].Truncate(time.Minute)
		}
		expect(t, "stops", fmt.Sprint(r.stops), "[1m0s 1m0s 1h1m0s]")
		expect(t, "mentions of the brake", fmt.Sprint(strings.Count(r.messages(), "the brake is")), "2")
	})
}

func TestBadSettingsLeaveTheOldInForce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(time.Hour)
		next, outcomes := r.Setup, []error{errors.New("bad"), nil}
		next.Rules.MaxStops = 7
		r.Reload = func() (setup daemon.Setup, err error) {
			err, outcomes = outcomes[0], outcomes[1:]
			return next, err
		}
		r.during(t, func() {
			for _, want := range []string{"2", "7"} {
				r.reloads <- syscall.SIGHUP
				time.Sleep(time.Second)
				synctest.Wait()
				expect(t, "max stops", fmt.Sprint(r.Rules.MaxStops), want)
			}
		})
		expect(t, "log", r.messages(), "keeping the old settings, reloaded the settings")
	})
}

func TestTheWatchdogIsFedUntilAPassHangs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(time.Hour)
		r.Watchdog = 3 * time.Minute
		r.hang = func(ctx context.Context, record func(sweep.Event)) {
			record(sweep.Event{Step: sweep.Stop, Timeout: 10*time.Minute + time.Second})
			<-ctx.Done()
		}
		r.during(t, func() {
			time.Sleep(time.Hour)
			expect(t, "healthy", fmt.Sprint(r.Healthy()), "false")
		})
		expect(t, "notices", strings.Join(r.notices, " "), "READY=1\nSTATUS=Starting the first pass "+strings.Repeat("WATCHDOG=1 ", 15)+"STOPPING=1")
	})
}

func TestItEndsPromptlyDuringAPassThatWillNot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(time.Hour)
		r.hang = func(context.Context, func(sweep.Event)) { time.Sleep(time.Minute) }
		r.during(t, func() {})
		expect(t, "took", elapsed().String(), "1s")
		time.Sleep(time.Minute)
	})
}
