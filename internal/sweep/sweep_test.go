package sweep_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"reaper/internal/inventory"
	"reaper/internal/inventory/sample"
	"reaper/internal/policy"
	"reaper/internal/sweep"
)

func revive(s *inventory.Snapshot) {
	s.Witnesses[sample.ID(1)] = inventory.Witnesses{Servers: inventory.Gone, Tracked: inventory.Yes}
}

func TestActing(t *testing.T) {
	const whole = "lock, stop web, release network, unmount, stop pause, remove pause, remove web, unlock | network=released pause=removed web=removed | 0"
	slowStop := func(b *bench) { b.takes["stop web@00000001"] = 30 * time.Second }
	play(t, func() *bench { return newBench(inventory.StateRunning) }, map[string]scene{
		"in order":      {func(*bench) {}, whole},
		"paused":        {func(b *bench) { b.host.Paused = inventory.Yes }, onlyNotes + "0"},
		"nothing to do": {func(b *bench) { revive(b.host) }, onlyNotes + "0"},
		"a stopped pause stays with a task that will not stop": {
			func(b *bench) { b.fail, b.host.Containers[1].State = "stop web@00000001", inventory.StateExited },
			"lock, stop web, unlock | network=skipped pause=skipped web=failed | 1",
		},
		"the namespace goes with the last network": {func(b *bench) {
			b.host.Containers, b.host.Networks = b.host.Containers[:1], append(b.host.Networks, b.host.Networks[0])
			b.host.Networks[1].File = "second"
		}, "lock, stop web, release network, release second, unmount, remove web, unlock | network=released second=released web=removed | 0"},
		"Docker's pause goes before the tasks in it": {func(b *bench) { b.host.Containers[0].DependsOn = []string{"pause@00000001"} }, whole},
		"Podman's goes after them": {func(b *bench) {
			b.host.Networks, b.host.Containers[0].DependsOn, b.host.Containers[1].Engine = nil, []string{"pause@00000001"}, inventory.Podman
		}, "lock, stop web, remove web, stop pause, remove pause, unlock | pause=removed web=removed | 0"},
		"what someone else removed meanwhile is skipped": {func(b *bench) {
			b.waited, b.later = true, func(s *inventory.Snapshot) { s.Containers, s.Networks = s.Containers[:1], nil }
		}, "lock, stop web, remove web, unlock | network=skipped pause=skipped web=removed | 0"},
		"no lock": {func(b *bench) { b.lockErr = errors.New("held") }, "lock | network=skipped pause=skipped web=skipped | 1"},

		"a task that will not stop keeps its network": {
			func(b *bench) { b.fail = "stop web@00000001" }, "lock, stop web, unlock | network=skipped pause=skipped web=failed | 1",
		},
		"a failed release leaves the namespace and the proof of ownership": {
			func(b *bench) { b.fail = "release network@00000001" },
			"lock, stop web, release network, unlock | network=failed pause=skipped web=stopped | 1",
		},
		"a pause that resists keeps no task": {
			func(b *bench) { b.fail = "stop pause@00000001" },
			"lock, stop web, release network, unmount, stop pause, remove web, unlock | network=released pause=failed web=removed | 1",
		},

		"after waiting for the lock it looks again": {func(b *bench) { b.waited, b.later = true, revive }, "lock, unlock | network=skipped pause=skipped web=skipped | 0"},
		"remembered answers are asked again": {func(b *bench) {
			b.host.Witnesses[sample.ID(1)], b.later = inventory.Witnesses{Servers: inventory.Gone, Tracked: inventory.No, Remembered: true}, revive
		}, "lock, unlock | network=skipped pause=skipped web=skipped | 0"},
		"an engine that fell silent meanwhile": {func(b *bench) {
			b.waited, b.later = true, func(s *inventory.Snapshot) {
				s.Containers, s.Networks = nil, nil
				sample.Fail(s, inventory.SourceDocker)
			}
		}, "lock, unlock | network=skipped pause=skipped web=skipped | 1"},
		"after a long stop it looks again": {func(b *bench) {
			slowStop(b)
			b.later = func(s *inventory.Snapshot) { s.Paused = inventory.Yes }
		}, "lock, unlock, stop web | network=skipped pause=skipped web=stopped | 0"},
		"a task that was started again keeps everything": {func(b *bench) {
			slowStop(b)
			b.later = func(s *inventory.Snapshot) { s.Containers[0].State = inventory.StateRunning }
		}, "lock, unlock, stop web | network=skipped pause=skipped web=stopped | 0"},
		"what it stopped itself is not kept as exited": {func(b *bench) {
			slowStop(b)
			b.in.KeepExited = new(time.Hour)
		}, strings.Replace(whole, "lock, stop web", "lock, unlock, stop web, lock", 1)},

		"dependants go first, and plugins last": {func(b *bench) {
			b.host.Networks, b.host.Containers = nil, nil
			for _, name := range []string{"a-plugin", "b-owner", "c-user"} {
				b.host.Containers = append(b.host.Containers, sample.Task(sample.ID(1), name, inventory.Podman, inventory.StateExited))
			}
			b.host.Containers[0].CSIRoots, b.host.Containers[2].DependsOn = []string{"/csi/node/x"}, []string{"b-owner@00000001"}
		}, "lock, remove c-user, remove b-owner, remove a-plugin, unlock | a-plugin=removed b-owner=removed c-user=removed | 0"},
	})
}

func TestADryRunAndACancelledPassChangeNothing(t *testing.T) {
	b := newBench(inventory.StateRunning)
	dry := b.pass()
	dry.DryRun = true
	if r := dry.Finish(t.Context()); r.Plan.Work() != 3 || len(b.steps) > 0 {
		t.Errorf("a dry run: %s", b.story(r))
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if got := b.story(b.run(ctx)); got != "lock, unlock | network=skipped pause=skipped web=skipped | 1" {
		t.Errorf("cancelled: %s", got)
	}
}

func TestAPassCancelledDuringAStopGoesNoFurther(t *testing.T) {
	for _, networks := range []int{0, 1} {
		synctest.Test(t, func(t *testing.T) {
			b := newBench(inventory.StateRunning)
			b.takes["stop web@00000001"], b.host.Networks = 2*time.Second, b.host.Networks[:networks]
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			if got := b.story(b.run(ctx)); !strings.HasPrefix(got, "lock, stop web, unlock |") {
				t.Error(got)
			}
		})
	}
}

func TestALookTakenDuringAStopDoesNotCountForAfterIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBench(inventory.StateRunning)
		sample.AddOrphan(b.host, sample.ID(2), inventory.StateRunning)
		b.takes["stop web@00000001"], b.takes["stop web@00000002"] = 30*time.Second, 31*time.Second
		if r := b.run(t.Context()); b.looks != 3 || r.Accounts()[1].Entries[0].Status != sweep.Removed && r.Accounts()[1].Entries[1].Status != sweep.Removed {
			t.Errorf("after %d looks: %s", b.looks, b.story(r))
		}
	})
}

func TestTheIntentIsRecordedBeforeTheStepAndTheExitCodeAfter(t *testing.T) {
	b := newBench(inventory.StateRunning)
	b.host.Containers, b.host.Networks = b.host.Containers[:1], nil
	b.run(t.Context())
	if got, want := strings.Join(b.events, ", "), "stop false 1 0, stop true 2 143, remove false 2 143, remove true 3 143"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestAFailedRemovalIsAFinding(t *testing.T) {
	b := newBench(inventory.StateExited)
	b.fail = "remove web@00000001"
	if f := b.run(t.Context()).Findings(); len(f) != 1 || f[0].Code != policy.ResistsRemoval {
		t.Error(f)
	}
}

// crowd fills the bench with exited tasks, each of which takes that long to remove.
func crowd(b *bench, first, count int, engine inventory.Engine, takes time.Duration) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for n := first; n < first+count; n++ {
		c := sample.Task(sample.ID(n), "web", engine, inventory.StateExited)
		b.host.Containers = append(b.host.Containers, c)
		b.host.Witnesses[sample.ID(n)] = inventory.Witnesses{Servers: inventory.Gone, Tracked: inventory.No}
		b.takes["remove "+c.ID] = takes
	}
}

func TestASlowEngineHoldsUpNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBench(inventory.StateExited)
		b.host.Containers, b.host.Networks = nil, nil
		crowd(b, 0x100, 40, inventory.Podman, 20*time.Second)
		crowd(b, 0x200, 40, inventory.Docker, time.Millisecond)
		b.run(t.Context())
		if first := strings.Join(b.steps[1:41], " "); strings.Count(first, "@000002") != 40 {
			t.Errorf("the first removals were %s", first)
		}
		// Each of the five rounds on Podman starts from a look of its own, shared by its eight removals.
		if b.looks != 5 {
			t.Errorf("it looked %d times", b.looks)
		}
	})
}

func TestPluginsOutlastEveryOtherAllocation(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBench(inventory.StateExited)
		b.host.Containers[0].CSIRoots = []string{"/csi/node/x"}
		crowd(b, 2, 1, inventory.Docker, time.Second)
		if b.run(t.Context()); b.steps[1] != "remove web@00000002" {
			t.Error(b.steps)
		}
	})
}

func TestASecondLookDoesNotRenewTheBrake(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBench(inventory.StateRunning)
		b.in.MaxStops, b.takes["stop web@00000001"] = 1, time.Minute
		// This one has a plugin to remove, and so is looked at again once the first has stopped.
		sample.AddOrphan(b.host, sample.ID(2), inventory.StateRunning)
		plugin := sample.Task(sample.ID(2), "plugin", inventory.Docker, inventory.StateExited)
		plugin.CSIRoots = []string{"/csi/node/x"}
		b.host.Containers = append(b.host.Containers, plugin)
		b.takes["remove web@00000001"] = time.Minute
		if r := b.run(t.Context()); len(sweep.StoppedTasks(r.Steps)) != 1 || slices.Contains(b.steps, "stop web@00000002") {
			t.Error(b.story(r))
		}
	})
}
