package sweep_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"reaper/internal/inventory"
	"reaper/internal/inventory/sample"
	"reaper/internal/policy"
	"reaper/internal/sweep"
)

func TestWhatALookAfterTheStopShows(t *testing.T) {
	afterwards := func(change func(*inventory.Traces)) func(*bench) {
		return func(b *bench) { b.later = func(*inventory.Snapshot) { b.retrace(change)() } }
	}
	runsAgain := afterwards(func(t *inventory.Traces) { t.Tasks = []inventory.ProcessTask{sample.ProcessTask("worker", 201)} })
	directoryOnly := func(arrange func(*bench)) func(*bench) {
		return func(b *bench) {
			b.retrace(func(t *inventory.Traces) { t.Helpers, t.Rules, t.Contents.Secrets = t.Helpers[1:], nil, nil })()
			arrange(b)
		}
	}
	play(t, leftovers, map[string]scene{
		"a task that runs again keeps its helpers and files": {runsAgain,
			"lock, stop process, release rules, unlock | directory=skipped helper=skipped process=stopped rules=released secrets=skipped | 0"},
		"a task that runs again keeps its directory": {directoryOnly(func(b *bench) {
			b.later = func(*inventory.Snapshot) {
				b.retrace(func(t *inventory.Traces) {
					t.Tasks, t.Helpers = []inventory.ProcessTask{sample.ProcessTask("worker", 201)}, nil
				})()
			}
		}), "lock, stop process, unlock | directory=skipped process=stopped | 0"},
		"a process that escaped keeps the directory": {directoryOnly(afterwards(func(t *inventory.Traces) {
			t.Helpers, t.Users = nil, []inventory.User{{PID: 101, Use: inventory.BearsID, Who: "process 101"}}
		})), "lock, stop process, unlock | directory=skipped process=stopped | 0"},
		"what a release leaves keeps the directory": {func(b *bench) {
			b.takes["release rules"] = time.Second
			b.retrace(func(t *inventory.Traces) { t.Tasks, t.Helpers, t.Contents.Secrets = nil, nil, nil })()
			afterwards(func(t *inventory.Traces) { t.BareNamespace.Exists = inventory.No })(b)
		}, "lock, release rules, unlock | directory=skipped rules=released | 0"},
		"a namespace that stays keeps the directory": {func(b *bench) {
			b.fail = "unmount"
			b.retrace(func(t *inventory.Traces) { t.Rules, t.BareNamespace.Exists = nil, inventory.No })()
		}, "lock, stop process, unmount, unlock | directory=skipped helper=skipped namespace=failed process=stopped secrets=skipped | 1"},
	})
}

func TestStopping(t *testing.T) {
	withPlugin := func(b *bench) {
		plugin := sample.Task(sample.ID(1), "a-plugin", inventory.Docker, inventory.StateRunning)
		plugin.CSIRoots, plugin.CSIMounted = []string{"/csi/node/x"}, inventory.No
		b.host.Containers, b.host.Networks = []inventory.Container{plugin, b.host.Containers[0]}, nil
		b.takes["stop web@00000001"] = time.Second
	}
	play(t, func() *bench { return newBench(inventory.StateRunning) }, map[string]scene{
		"a plugin stops after the tasks": {withPlugin,
			"lock, stop web, stop a-plugin, remove web, remove a-plugin, unlock | a-plugin=removed web=removed | 0"},
		"a task that will not stop keeps the plugin": {func(b *bench) { withPlugin(b); b.fail = "stop web@00000001" },
			"lock, stop web, unlock | a-plugin=skipped web=failed | 1"},
		"a slow stop that fails is the end": {func(b *bench) {
			b.host.Containers = append(b.host.Containers, sample.Task(sample.ID(1), "init", inventory.Docker, inventory.StateExited))
			b.fail, b.takes["stop web@00000001"] = "stop web@00000001", time.Minute
		}, "lock, unlock, stop web | init=skipped network=skipped pause=skipped web=failed | 1"},
	})
}

// claims is a store whose claims go wrong.
type claims struct {
	*bench
	// refused fails every claim. Otherwise another pass claims the allocation just before the lock is had.
	refused bool
}

func (c claims) Claim(inventory.AllocID) (func(), error) { return nil, errors.New("no space") }

func (c claims) Busy() map[inventory.AllocID]bool {
	return map[inventory.AllocID]bool{sample.ID(1): !c.refused && len(c.steps) > 0}
}

func TestNoTwoPassesWorkOnOneAllocation(t *testing.T) {
	for refused, want := range map[bool]string{false: "lock, unlock |", true: "lock, stop web, release network"} {
		synctest.Test(t, func(t *testing.T) {
			b := newBench(inventory.StateRunning)
			b.takes["stop web@00000001"] = time.Minute
			pass := b.pass()
			pass.Store = claims{b, refused}
			if got := b.story(pass.Finish(t.Context())); !strings.HasPrefix(got, want) {
				t.Errorf("got %s, want it to begin with %s", got, want)
			}
		})
	}
}

// damagedAtLock is a store whose ledger cannot be read once the lock is had.
type damagedAtLock struct{ *bench }

func (d damagedAtLock) Charged(time.Time) (map[string]time.Time, error) {
	if len(d.steps) == 0 {
		return nil, nil
	}
	return nil, errors.New("damaged")
}

func TestALedgerThatIsDamagedUnderTheLockAllowsNoStop(t *testing.T) {
	b := newBench(inventory.StateRunning)
	b.in.Daemon, b.in.Sightings = true, map[string]time.Time{"web@00000001": sample.Ago(time.Hour)}
	pass := b.pass()
	pass.Store = damagedAtLock{b}
	if got := b.story(pass.Run(t.Context())); got != "lock, unlock | network=skipped pause=skipped web=skipped | 1" {
		t.Error(got)
	}
}

func TestARepairLeavesNoStuckTaskBehind(t *testing.T) {
	stuck := func() *bench {
		b := emptyBench()
		sample.AddLostNetwork(b.host, sample.ID(1))
		b.host.Containers[0] = sample.Task(sample.ID(1), "web", inventory.Docker, inventory.StateExited)
		b.takes["repair"] = time.Second
		return b
	}
	play(t, stuck, map[string]scene{
		"repaired":       {func(*bench) {}, "lock, repair, finish, remove web, unlock | repair=repaired web=removed | 0"},
		"a plugin fails": {func(b *bench) { b.fail = "repair" }, "lock, repair, remove web, unlock | repair=failed web=removed | 1"},
		"forgotten meanwhile, when the task must outlast the network": {func(b *bench) {
			b.later = func(s *inventory.Snapshot) {
				s.Listed, s.Witnesses[sample.ID(1)] = map[inventory.AllocID]inventory.Allocation{}, inventory.Witnesses{Servers: inventory.Gone, Tracked: inventory.No}
			}
		}, "lock, repair, undo, unlock | repair=undone web=skipped | 0"},
	})
}

func TestAFailureStandsWhileTheNextAttemptGoesOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBench(inventory.StateRunning)
		b.fail, b.takes["stop web@00000001"] = "stop web@00000001", time.Minute
		b.in.Failures = map[inventory.AllocID]policy.Failure{sample.ID(1): {Attempts: 1, Errors: map[string]string{"web@00000001": "stop: refused"}}}
		retry := b.pass().Run(t.Context())
		for name, r := range map[string]sweep.Result{"the pass that tries again": retry, "a pass beside it": b.pass().Run(t.Context())} {
			if len(r.Problems()) != 1 || len(r.Findings()) != 1 {
				t.Errorf("%s has the problems %v and the findings %v", name, r.Problems(), r.Findings())
			}
		}
		<-retry.Late[0]
	})
}

// manyDirectories is a host with nothing but directories, each of which takes two seconds to delete.
type manyDirectories struct{ *bench }

func (m manyDirectories) RemoveDirectory(_ context.Context, dir string) (int64, error) {
	time.Sleep(2 * time.Second)
	return 0, m.do("remove directory", func() { delete(m.host.Traces, inventory.AllocID(strings.TrimPrefix(dir, sample.AllocDir+"/"))) })
}

func TestManyDeletionsDoNotHoldUpTheDaemon(t *testing.T) {
	for _, daemon := range []bool{true, false} {
		synctest.Test(t, func(t *testing.T) {
			b, start := emptyBench(), time.Now()
			for n := range 100 {
				sample.AddLeftovers(b.host, sample.ID(n))
				traces := b.host.Traces[sample.ID(n)]
				traces.Tasks, traces.Helpers, traces.Rules, traces.Contents.Secrets = nil, nil, nil, nil
				b.host.Traces[sample.ID(n)] = traces
			}
			b.in.Daemon = daemon
			pass := b.pass()
			pass.Changers.Directories = manyDirectories{b}
			r := pass.Run(t.Context())
			if took := time.Since(start); r.PutOff != daemon || daemon && took > 10*time.Second {
				t.Fatalf("daemon %t: the pass took %s, and put work off: %t", daemon, took, r.PutOff)
			}
			for r.PutOff {
				r = pass.Run(t.Context())
			}
			if len(b.host.Traces) > 0 {
				t.Errorf("daemon %t: %d directories are left", daemon, len(b.host.Traces))
			}
		})
	}
}
