package sweep_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"reaper/internal/inventory"
	"reaper/internal/inventory/sample"
	"reaper/internal/observe"
	"reaper/internal/policy"
	"reaper/internal/sweep"
)

// bench is a host for a pass to act on. Steps are logged as "stop web@00000001", and can be
// made to fail or to take time by that name.
type bench struct {
	mu     sync.Mutex
	host   *inventory.Snapshot
	steps  []string
	events []string
	fail   string
	takes  map[string]time.Duration
	looks  int
	// later changes the host before the second look.
	later   func(*inventory.Snapshot)
	waited  bool
	lockErr error
	rules   policy.Rules
}

func newBench(state inventory.State) *bench {
	b := &bench{host: sample.Snapshot(), takes: map[string]time.Duration{}, rules: policy.Rules{Grace: time.Minute, MaxStops: 25}}
	sample.AddOrphan(b.host, sample.ID(1), state)
	return b
}

func (b *bench) do(step string) error {
	time.Sleep(b.takes[step])
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.steps = append(b.steps, step); step == b.fail {
		return errors.New("refused")
	}
	return nil
}

func (b *bench) Stop(_ context.Context, c inventory.Container, _ time.Duration) (inventory.Container, error) {
	if err := b.do("stop " + c.ID); err != nil {
		return c, err
	}
	c.State, c.ExitCode, c.Finished = inventory.StateExited, 143, time.Now()
	b.mu.Lock()
	defer b.mu.Unlock()
	b.host.Containers[slices.IndexFunc(b.host.Containers, func(known inventory.Container) bool { return known.ID == c.ID })] = c
	return c, nil
}

func (b *bench) Remove(_ context.Context, c inventory.Container, _ bool) error {
	return b.do("remove " + c.ID)
}
func (b *bench) RemoveNamespace(inventory.AllocID) error { return b.do("unmount") }

func (b *bench) Release(_ context.Context, n inventory.Network, afterwards func() error) error {
	if err := b.do("release " + n.File); err != nil {
		return err
	}
	return afterwards()
}

func (b *bench) Acquire(context.Context) (func(), bool, error) {
	_ = b.do("lock")
	return func() { _ = b.do("unlock") }, b.waited, b.lockErr
}

func (b *bench) observe(_ context.Context, request observe.Request) *inventory.Snapshot {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.looks++; b.looks == 2 && b.later != nil && request.Fresh {
		b.later(b.host)
	}
	s := *b.host
	s.Taken, s.Containers, s.Witnesses = time.Now(), slices.Clone(s.Containers), maps.Clone(s.Witnesses)
	return &s
}

func (b *bench) run(ctx context.Context, dryRun bool) sweep.Result {
	return sweep.Pass{
		Observe: b.observe, Request: observe.Request{Rules: b.rules}, DryRun: dryRun,
		Hands: sweep.Hands{Engines: map[string]sweep.Engine{"docker": b, "podman": b}, Networks: b, Namespaces: b, Lock: b},
		Record: func(e sweep.Event) {
			b.mu.Lock()
			defer b.mu.Unlock()
			b.events = append(b.events, fmt.Sprint(e.Step, " ", e.Done, " ", len(b.steps), " ", e.Container.ExitCode))
		},
	}.Run(ctx)
}

// story gives the steps, the outcomes and the number of problems, without the first allocation's ID.
func (b *bench) story(r sweep.Result) string {
	var outcomes []string
	for _, key := range slices.Sorted(maps.Keys(r.Outcomes)) {
		outcomes = append(outcomes, key+"="+string(r.Outcomes[key].Status))
	}
	return strings.ReplaceAll(fmt.Sprintf("%s | %s | %d", strings.Join(b.steps, ", "), strings.Join(outcomes, " "), len(r.Problems())), "@00000001", "")
}

func revive(s *inventory.Snapshot) {
	s.Witnesses[sample.ID(1)] = inventory.Witnesses{Servers: inventory.Gone, Tracked: inventory.Yes}
}

func TestActing(t *testing.T) {
	const whole = "lock, stop web, release network, unmount, stop pause, remove pause, remove web, unlock | network=released pause=removed web=removed | 0"
	slowStop := func(b *bench) { b.takes["stop web@00000001"] = 30 * time.Second }
	for name, test := range map[string]struct {
		arrange func(*bench)
		want    string
	}{
		"in order":                    {func(*bench) {}, whole},
		"paused":                      {func(b *bench) { b.host.Paused = inventory.Yes }, " |  | 0"},
		"nothing to do takes no lock": {func(b *bench) { revive(b.host) }, " |  | 0"},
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
			"lock, stop web, release network, unlock | network=failed pause=skipped web=skipped | 1",
		},
		"a pause that resists keeps no task": {
			func(b *bench) { b.fail = "stop pause@00000001" },
			"lock, stop web, release network, unmount, stop pause, remove web, unlock | network=released pause=failed web=removed | 1",
		},

		"after waiting for the lock it looks again": {func(b *bench) { b.waited, b.later = true, revive }, "lock, unlock |  | 0"},
		"remembered answers are asked again": {func(b *bench) {
			b.host.Witnesses[sample.ID(1)], b.later = inventory.Witnesses{Servers: inventory.Gone, Tracked: inventory.No, Remembered: true}, revive
		}, "lock, unlock |  | 0"},
		"an engine that fell silent meanwhile": {func(b *bench) {
			b.waited, b.later = true, func(s *inventory.Snapshot) {
				s.Containers, s.Networks = nil, nil
				sample.Fail(s, inventory.SourceDocker)
			}
		}, "lock, unlock | network=skipped pause=skipped web=skipped | 1"},
		"after a long stop it looks again": {func(b *bench) {
			slowStop(b)
			b.later = func(s *inventory.Snapshot) { s.Paused = inventory.Yes }
		}, "lock, stop web, unlock |  | 0"},
		"a task that was started again keeps everything": {func(b *bench) {
			slowStop(b)
			b.later = func(s *inventory.Snapshot) { s.Containers[0].State = inventory.StateRunning }
		}, "lock, stop web, unlock | network=skipped pause=skipped web=skipped | 0"},
		"what it stopped itself is not kept as exited": {func(b *bench) {
			slowStop(b)
			b.rules.KeepExited = new(time.Hour)
		}, whole},

		"dependants go first, and plugins last": {func(b *bench) {
			b.host.Networks, b.host.Containers = nil, nil
			for _, name := range []string{"a-plugin", "b-owner", "c-user"} {
				b.host.Containers = append(b.host.Containers, sample.Task(sample.ID(1), name, inventory.Podman, inventory.StateExited))
			}
			b.host.Containers[0].CSIRoots, b.host.Containers[2].DependsOn = []string{"/csi/node/x"}, []string{"b-owner@00000001"}
		}, "lock, remove c-user, remove b-owner, remove a-plugin, unlock | a-plugin=removed b-owner=removed c-user=removed | 0"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				b := newBench(inventory.StateRunning)
				test.arrange(b)
				if got := b.story(b.run(t.Context(), false)); got != test.want {
					t.Errorf("got  %s\nwant %s", got, test.want)
				}
			})
		})
	}
}

func TestADryRunAndACancelledPassChangeNothing(t *testing.T) {
	b := newBench(inventory.StateRunning)
	if r := b.run(t.Context(), true); r.Plan.Work() != 3 || len(b.steps) > 0 {
		t.Errorf("a dry run: %s", b.story(r))
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if got := b.story(b.run(ctx, false)); got != "lock, unlock | network=skipped pause=skipped web=skipped | 1" {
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
			if got := b.story(b.run(ctx, false)); !strings.HasPrefix(got, "lock, stop web, unlock |") {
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
		if r := b.run(t.Context(), false); b.looks != 3 || r.Outcomes["web@00000002"].Status != sweep.Removed {
			t.Errorf("after %d looks: %s", b.looks, b.story(r))
		}
	})
}

func TestTheIntentIsRecordedBeforeTheStepAndTheExitCodeAfter(t *testing.T) {
	b := newBench(inventory.StateRunning)
	b.host.Containers, b.host.Networks = b.host.Containers[:1], nil
	b.run(t.Context(), false)
	if got, want := strings.Join(b.events, ", "), "stop false 1 0, stop true 2 143, remove false 2 143, remove true 3 143"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestAFailedRemovalIsAFinding(t *testing.T) {
	b := newBench(inventory.StateExited)
	b.fail = "remove web@00000001"
	if f := b.run(t.Context(), false).Plan.Findings; len(f) != 1 || f[0].Code != policy.ResistsRemoval {
		t.Error(f)
	}
}

// crowd fills the bench with exited tasks, each of which takes that long to remove.
func crowd(b *bench, first, count int, engine inventory.Engine, takes time.Duration) {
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
		b.run(t.Context(), false)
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
		if b.run(t.Context(), false); b.steps[1] != "remove web@00000002" {
			t.Error(b.steps)
		}
	})
}

func TestASecondLookDoesNotRenewTheBrake(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBench(inventory.StateRunning)
		b.rules.MaxStops, b.takes["stop web@00000001"] = 1, time.Minute
		// This one has a plugin to remove, and so is looked at again once the first has stopped.
		sample.AddOrphan(b.host, sample.ID(2), inventory.StateRunning)
		plugin := sample.Task(sample.ID(2), "plugin", inventory.Docker, inventory.StateExited)
		plugin.CSIRoots = []string{"/csi/node/x"}
		b.host.Containers = append(b.host.Containers, plugin)
		b.takes["remove web@00000001"] = time.Minute
		if r := b.run(t.Context(), false); len(r.Stopped) != 1 || slices.Contains(b.steps, "stop web@00000002") {
			t.Error(b.story(r))
		}
	})
}
