package sweep_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"reaper/internal/inventory"
	"reaper/internal/inventory/sample"
	"reaper/internal/policy"
	"reaper/internal/sweep"
)

func TestATaskGetsItsOwnKillTimeout(t *testing.T) {
	for _, test := range []struct {
		own   time.Duration
		given bool
		want  time.Duration
	}{{time.Second, false, time.Second}, {0, false, 24 * time.Hour}, {48 * time.Hour, false, 24 * time.Hour}, {time.Second, true, 24 * time.Hour}} {
		b := newBench(inventory.StateRunning)
		lost := sample.Allocation(sample.ID(1), "stop", "lost", "running")
		lost.Tasks["web"] = inventory.Task{Driver: "docker", KillTimeout: test.own}
		b.host.Witnesses[lost.ID] = inventory.Witnesses{Servers: inventory.Found, Allocation: lost, Tracked: inventory.No}
		pass := b.pass()
		pass.StopTimeoutGiven = test.given
		if pass.Run(t.Context()); b.timeouts[0] != test.want {
			t.Errorf("%+v: got %s", test, b.timeouts[0])
		}
	}
}

func TestALongStopHoldsUpNothingElse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, start := newBench(inventory.StateRunning), time.Now()
		b.takes["stop web@00000001"] = 24 * time.Hour
		crowd(b, 2, 1, inventory.Docker, 0)
		first := b.pass().Run(t.Context())
		crowd(b, 3, 1, inventory.Docker, 0)
		second := b.pass().Run(t.Context())
		if got := b.story(second); got != "lock, remove web@00000002, unlock, lock, remove web@00000003, unlock | web@00000003=removed | 0" || time.Since(start) > time.Minute {
			t.Errorf("after %s: %s", time.Since(start), got)
		}
		if a, _ := second.Plan.Find(sample.ID(1)); a.Items[0].Reason != policy.Busy {
			t.Errorf("the second pass said %s", a.Items[0].Reason)
		}
		if late := <-first.Late[0]; !late.GoesOn || !late.Steps[0].StoppedTask() || b.Busy()[sample.ID(1)] {
			t.Errorf("at the end of the stop: %+v", late)
		}
	})
}

func TestTheDaemonsBrake(t *testing.T) {
	const rest = "stop web, release network, unmount, stop pause, remove pause, remove web, unlock | network=released pause=removed web=removed | 0"
	daemon := func() *bench {
		b := newBench(inventory.StateRunning)
		b.in.Daemon, b.in.MaxStops, b.in.Sightings = true, 1, map[string]time.Time{"web@00000001": sample.Ago(time.Hour)}
		return b
	}
	play(t, daemon, map[string]scene{
		"the ledger is written before the stop": {func(*bench) {}, "lock, charge, " + rest},
		"an earlier process has used it up":     {func(b *bench) { b.ledger = map[string]time.Time{"other": time.Now()} }, onlyNotes + "0"},
		"a retry is free":                       {func(b *bench) { b.ledger = map[string]time.Time{"web@00000001": time.Now()} }, "lock, " + rest},
		"the ledger cannot be read":             {func(b *bench) { b.ledgerErr = errors.New("damaged") }, onlyNotes + "1"},
		"the ledger cannot be written": {
			func(b *bench) { b.fail = "charge" }, "lock, charge, unlock | network=skipped pause=skipped web=skipped | 1",
		},
		"a sweep has a count of its own": {func(b *bench) { b.in.Daemon, b.ledger = false, map[string]time.Time{"other": time.Now()} }, "lock, " + rest},
	})
}

func TestTheLedgerIsReadUnderTheLock(t *testing.T) {
	b := newBench(inventory.StateRunning)
	b.in.Daemon, b.in.MaxStops, b.in.Sightings = true, 1, map[string]time.Time{"web@00000001": sample.Ago(time.Hour)}
	pass := b.pass()
	pass.Store = spentAtLock{b}
	if r := pass.Run(t.Context()); r.Plan.Work() == 0 || slices.Contains(b.steps, "stop web@00000001") {
		t.Error(b.story(r))
	}
}

// spentAtLock is a store whose ledger another daemon fills while this one waits for the lock.
type spentAtLock struct{ *bench }

func (s spentAtLock) Charged(now time.Time) (map[string]time.Time, error) {
	if len(s.steps) == 0 {
		return nil, nil
	}
	return map[string]time.Time{"other": now}, nil
}

// slowCrowd runs a pass over orphans that each take three seconds, and returns how many allocations
// its second looks asked about.
func slowCrowd(t *testing.T, count int) (asked int) {
	synctest.Test(t, func(t *testing.T) {
		b := emptyBench()
		crowd(b, 1, count, inventory.Podman, 3*time.Second)
		if r := b.run(t.Context()); len(r.Steps) != count {
			t.Fatalf("%d steps", len(r.Steps))
		}
		asked = b.asked
	})
	return asked
}

func TestSecondLooksGrowInStepWithTheOrphans(t *testing.T) {
	for _, count := range []int{80, 800} {
		t.Run(fmt.Sprint(count), func(t *testing.T) {
			asked := slowCrowd(t, count)
			if t.Logf("second looks asked about %d allocations", asked); asked > 3*count {
				t.Error("that is more than three for each orphan")
			}
		})
	}
}

func TestAStalledContainerIsNotTakenForOneThatStartedAgain(t *testing.T) {
	secondLookSees := func(state inventory.State) func(*bench) {
		return func(b *bench) {
			b.takes["stop web@00000001"], b.takes["lock"] = 4*time.Second, 2*time.Second // Together they outlast the first look.
			b.later = func(s *inventory.Snapshot) { s.Containers[0].State = state }
		}
	}
	play(t, func() *bench { return newBench(inventory.StateRunning) }, map[string]scene{
		"stalled": {secondLookSees(inventory.StateStopping),
			"lock, stop web, release network, unmount, stop pause, remove pause, remove web, unlock | network=released pause=removed web=removed | 0"},
		"started again": {secondLookSees(inventory.StateRunning), "lock, stop web, unlock | network=skipped pause=skipped web=stopped | 0"},
	})
}

// signalNoter is an engine that notes the signal of each stop.
type signalNoter struct {
	sweep.Engine
	signals *[]string
}

func (n signalNoter) Stop(ctx context.Context, c inventory.Container, signal string, timeout time.Duration) (inventory.Container, error) {
	*n.signals = append(*n.signals, signal)
	return n.Engine.Stop(ctx, c, signal, timeout)
}

func TestOnlyDockersTasksGetTheirKillSignal(t *testing.T) {
	for driver, want := range map[string]string{"docker": "SIGUSR1", "podman": ""} {
		b := newBench(inventory.StateRunning)
		lost := sample.Allocation(sample.ID(1), "stop", "lost", "running")
		lost.Tasks["web"] = inventory.Task{Driver: driver, KillSignal: "SIGUSR1"}
		b.host.Witnesses[lost.ID] = inventory.Witnesses{Servers: inventory.Found, Allocation: lost, Tracked: inventory.No}
		var signals []string
		pass := b.pass()
		for socket, engine := range pass.Changers.Engines {
			pass.Changers.Engines[socket] = signalNoter{engine, &signals}
		}
		// The second stop is the pause container's.
		if pass.Run(t.Context()); !slices.Equal(signals, []string{want, ""}) {
			t.Errorf("%s: got %q", driver, signals)
		}
	}
}
