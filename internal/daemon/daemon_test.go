package daemon_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"regexp"
	"slices"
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
	network network

	mu      sync.Mutex
	orphans map[int]bool
	down    bool
	// refuses makes every stop fail, and fault is Docker's error.
	refuses bool
	fault   string
	furnish func(*inventory.Snapshot)
	late    []<-chan sweep.Late
	hang    func(context.Context, func(sweep.Step))
	passes  []time.Duration
	stops   []time.Duration
	notices []string
	log     strings.Builder
}

func newRig(interval time.Duration) *rig {
	r := &rig{changes: make(chan struct{}, 1), reloads: make(chan os.Signal, 1), orphans: map[int]bool{}}
	r.network.changes = make(chan struct{}, 1)
	r.Daemon = &daemon.Daemon{
		Network: &r.network,
		Setup:   daemon.Setup{Interval: interval, Settings: policy.Settings{Grace: time.Minute, MaxStops: 2}, Log: slog.New(slog.NewTextHandler(r, nil)), Pass: r.pass},
		Changes: r.changes, Reloads: r.reloads, Observe: func(sweep.Result) {}, Rest: func() {},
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

func (r *rig) pass(ctx context.Context, in policy.Inputs, record func(sweep.Step)) (result sweep.Result) {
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
	if r.fault != "" {
		s.Sources[0].Error = r.fault
	}
	if r.furnish != nil {
		r.furnish(s)
	}
	result = sweep.Judge(s, in)
	result.DryRun, result.Observed, result.Late, r.late = false, time.Now(), r.late, nil
	for n := range r.orphans {
		a, _ := result.Plan.Find(sample.ID(n))
		if i := slices.IndexFunc(a.Items, policy.Item.Stops); i >= 0 {
			step := sweep.Step{Action: policy.Stop, Done: true, Allocation: a, Item: a.Items[i]}
			if r.refuses {
				step.Err = errors.New("refused")
			} else {
				delete(r.orphans, n)
			}
			result.Steps, r.stops = append(result.Steps, step), append(r.stops, elapsed())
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
		r, rests := newRig(100*time.Second), 0
		r.Rest = func() { rests++ }
		r.during(t, func() { time.Sleep(time.Hour) })
		if rests != len(r.passes) {
			t.Errorf("it rested after %d of %d passes", rests, len(r.passes))
		}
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
		const held = "holding an orphan back" // Once, for its task, its pause container and its network.
		expect(t, "log", r.messages(), held+", fault, "+held+", recovered")
	})
}

func TestTheBrakeShowsInTheLogAndTheStatus(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(10 * time.Second)
		r.orphans = map[int]bool{1: true, 2: true, 3: true}
		r.during(t, func() { time.Sleep(time.Hour) })
		expect(t, "in the log", fmt.Sprint(strings.Count(r.messages(), "the brake is")), "2")
		expect(t, "in the status", fmt.Sprint(strings.Count(fmt.Sprint(r.notices), "the brake is")), "1")
	})
}

func TestBadSettingsLeaveTheOldInForce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(time.Hour)
		next, outcomes := r.Setup, []error{errors.New("bad"), nil}
		next.Settings.MaxStops = 7
		r.Values, next.Values = map[string]string{"max-stops": "2", "grace": "1m"}, map[string]string{"max-stops": "7", "grace": "1m"}
		r.Reload = func() (setup daemon.Setup, err error) {
			err, outcomes = outcomes[0], outcomes[1:]
			return next, err
		}
		r.during(t, func() {
			for _, want := range []string{"2", "7"} {
				r.reloads <- syscall.SIGHUP
				time.Sleep(time.Second)
				synctest.Wait()
				expect(t, "max stops", fmt.Sprint(r.Settings.MaxStops), want)
			}
		})
		expect(t, "log", r.messages(), "keeping the old settings, changed a setting, reloaded the settings")
		expect(t, "the change", fmt.Sprint(strings.Contains(r.log.String(), "setting=max-stops from=2 to=7")), "true")
	})
}

func TestTheWatchdogIsFedUntilAPassHangs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(time.Hour)
		r.Watchdog = 3 * time.Minute
		r.hang = func(ctx context.Context, record func(sweep.Step)) {
			record(sweep.Step{Action: policy.Stop, Timeout: 10*time.Minute + time.Second})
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
		r.hang = func(context.Context, func(sweep.Step)) { time.Sleep(time.Minute) }
		r.during(t, func() {})
		expect(t, "took", elapsed().String(), "1s")
		time.Sleep(time.Minute)
	})
}
