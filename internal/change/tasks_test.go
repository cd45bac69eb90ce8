package change

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"reaper/internal/host"
	"reaper/internal/host/sandbox"
	"reaper/internal/inventory"
)

// patience is a kill_timeout that no test waits for.
const patience = time.Hour

// deaf makes a program ignore the signals that ask it to end.
const deaf = "trap '' INT TERM\n"

func stopTask(b *sandbox.Box, task inventory.ProcessTask, signal string, timeout time.Duration) error {
	return Processes{b.Scope}.StopTask(b.T.Context(), sandbox.Dead, task, signal, timeout)
}

// noting makes a program note the first signal that it gets in a file, and end.
func noting(file string) string {
	return fmt.Sprintf("for s in INT TERM USR1; do trap \"echo $s >%s; exit\" $s; done\n", file)
}

func noted(file string) string {
	content, _ := os.ReadFile(file)
	return strings.TrimSpace(string(content))
}

func expectRefusal(b *sandbox.Box, err error, want string) {
	b.T.Helper()
	if err == nil || errors.Is(err, inventory.ErrGone) || !strings.Contains(err.Error(), want) {
		b.T.Errorf("got %v, want a refusal with %q", err, want)
	}
}

func TestATaskIsStoppedAsNomadWould(t *testing.T) {
	for signal, want := range map[string]string{"": "INT", "SIGUSR1": "USR1"} {
		t.Run(want, func(t *testing.T) {
			sandbox.RunBoth(t, func(b *sandbox.Box) {
				cgroup, second := b.Cgroup(sandbox.Dead), host.CgroupRoot+"/unified"+b.Cgroup(sandbox.Dead)
				if !b.Hierarchy.V2 {
					b.Mkdir(second)
				}
				b.Join(cgroup + "/sub")
				main := &sandbox.Program{Setup: b.Join(cgroup) + "sh -c '" + noting(b.Dir+"/child") + "touch up; read never' <&9 &\n" +
					"until [ -e up ]; do :; done\n" + noting(b.Dir+"/main")}
				main.Setup = "exec 9<&0\n" + main.Setup
				executor := b.Executor(sandbox.Dead, main)
				b.Start(executor)
				logmon := b.Start(b.Helper(inventory.Logmon, sandbox.Dead))
				neighbour := b.Executor(sandbox.Other, &sandbox.Program{Setup: b.Join(b.Cgroup(sandbox.Other))})
				b.Start(neighbour)

				task := b.Task(sandbox.Dead)
				b.Must(stopTask(b, task, signal, patience))
				if got, child := noted(b.Dir+"/main"), noted(b.Dir+"/child"); got != want || child != "" || len(task.Members) != 2 {
					b.T.Fatalf("the main process got %q, and its child %q: %+v", got, child, task)
				}
				b.Ended(main.PID, task.Members[1].PID, executor.PID)
				b.Removed(b.Hierarchy.Root+cgroup, second)
				b.Spared(logmon, neighbour.PID, neighbour.Child.PID)
				if err := stopTask(b, task, signal, patience); !errors.Is(err, inventory.ErrGone) {
					b.T.Errorf("again: %v", err)
				}
			})
		})
	}
}

func TestTheExecutorOfAnotherTaskOfTheAllocationStays(t *testing.T) {
	sandbox.Run(t, func(b *sandbox.Box) {
		executor := b.Executor(sandbox.Dead, &sandbox.Program{})
		b.Start(executor)
		task, log := b.Task(sandbox.Dead), b.Path(sandbox.Dead)+"/sidecar/executor.out"
		b.Write(log)
		sidecar := b.Start(&sandbox.Program{Name: "nomad", Args: []string{"executor"}, Setup: "exec 7<" + log})
		b.Must(stopTask(b, task, "SIGTERM", patience))
		b.Ended(executor.PID)
		b.Spared(sidecar)
	})
}

func TestATaskWithoutACgroupLeavesNoFork(t *testing.T) {
	sandbox.Run(t, func(b *sandbox.Box) {
		mark := "env NOMAD_ALLOC_ID=" + string(sandbox.Dead)
		forker := &sandbox.Program{Setup: deaf, Then: "while :; do sleep 60 & sleep 0.001; done"}
		// The main process ends at once, and then nothing leads from the executor to the others.
		main := &sandbox.Program{Under: mark, Child: forker}
		b.Start(b.Executor(sandbox.Dead, main))
		b.Must(stopTask(b, b.Task(sandbox.Dead), "SIGTERM", patience))
		if users, err := (host.Host{}).Users(map[inventory.AllocID]string{sandbox.Dead: b.Path(sandbox.Dead)}, nil); len(users) > 0 || err != nil {
			t.Error(users, err)
		}
	})
}

func TestATaskThatKeepsChangingItsPIDIsKilled(t *testing.T) {
	sandbox.RunBoth(t, func(b *sandbox.Box) {
		b.Alloc(sandbox.Dead)
		join := b.Join(b.Cgroup(sandbox.Dead))
		b.Start(&sandbox.Program{Setup: join + deaf})
		task := b.Task(sandbox.Dead)
		b.Must(os.WriteFile(b.Dir+"/hop", []byte("sh $0 &\n"), 0o600))
		b.Start(&sandbox.Program{Setup: join + deaf + "sh " + b.Dir + "/hop"})
		b.Must(stopTask(b, task, "", 0))
		b.Removed(b.Hierarchy.Root + task.Cgroup)
	})
}

func TestAFrozenTaskIsStopped(t *testing.T) {
	sandbox.RunBoth(t, func(b *sandbox.Box) {
		b.Alloc(sandbox.Dead)
		cgroup := b.Cgroup(sandbox.Dead)
		pid := b.Start(&sandbox.Program{Setup: b.Join(cgroup+"/sub") + noting(b.Dir+"/main")})
		b.Must(taskCgroup{b.Hierarchy, cgroup}.freeze())
		b.Must(stopTask(b, b.Task(sandbox.Dead), "", 20*time.Second))
		b.Ended(pid)
		if got := noted(b.Dir + "/main"); got != "INT" {
			b.T.Errorf("it got %q", got)
		}
	})
}

func TestAnEmptyCgroupIsRemoved(t *testing.T) {
	sandbox.RunBoth(t, func(b *sandbox.Box) {
		b.Alloc(sandbox.Dead)
		b.Join(b.Cgroup(sandbox.Dead))
		b.Must(stopTask(b, b.Task(sandbox.Dead), "", patience))
		b.Removed(b.Hierarchy.Root + b.Cgroup(sandbox.Dead))
	})
}

func TestATaskThatHasEndedGoesWithItsExecutor(t *testing.T) {
	sandbox.RunBoth(t, func(b *sandbox.Box) {
		executor := b.Helper(inventory.Executor, sandbox.Dead)
		executor.Setup += "\n" + b.Join(b.Cgroup(sandbox.Dead)) // As before Nomad 1.7.
		b.Start(executor)
		b.Must(stopTask(b, b.Task(sandbox.Dead), "", patience))
		b.Ended(executor.PID)
		b.Removed(b.Hierarchy.Root + b.Cgroup(sandbox.Dead))
	})
}

func TestACgroupThatStaysInOneHierarchyIsFoundAgain(t *testing.T) {
	sandbox.RunV1(t, func(b *sandbox.Box) {
		b.Alloc(sandbox.Dead)
		b.Join(b.Cgroup(sandbox.Dead))
		second := *b
		second.Hierarchy.Root = host.CgroupRoot + "/unified"
		pid := b.Start(&sandbox.Program{Setup: second.Join(b.Cgroup(sandbox.Dead))})
		expectRefusal(b, stopTask(b, b.Task(sandbox.Dead), "", 0), "busy")
		b.Spared(pid)
		b.Kill(pid)
		b.Must(stopTask(b, b.Task(sandbox.Dead), "", 0))
		b.Removed(second.Hierarchy.Root + b.Cgroup(sandbox.Dead))
	})
}

func TestATaskThatHasChangedGetsNoSignal(t *testing.T) {
	for name, test := range map[string]struct {
		change func(b *sandbox.Box, task *inventory.ProcessTask)
		want   string
	}{
		"live": {func(b *sandbox.Box, _ *inventory.ProcessTask) {
			b.Scope.Skip = func(inventory.AllocID) bool { return true }
		}, "live"},
		"sheltering": {func(b *sandbox.Box, task *inventory.ProcessTask) {
			b.Start(&sandbox.Program{Name: "nomad", Args: []string{"agent"}, Setup: b.Join(task.Cgroup)})
		}, "a Nomad agent"},
		"judged as empty": {func(_ *sandbox.Box, task *inventory.ProcessTask) { task.Members = nil }, "started again"},
		"with a new executor": {func(b *sandbox.Box, _ *inventory.ProcessTask) {
			b.Start(b.Helper(inventory.Executor, sandbox.Dead))
		}, "started again"},
		"no longer tied": {func(b *sandbox.Box, _ *inventory.ProcessTask) { b.Must(os.RemoveAll(b.AllocDir)) }, "nothing proves"},
	} {
		t.Run(name, func(t *testing.T) {
			sandbox.Run(t, func(b *sandbox.Box) {
				b.Alloc(sandbox.Dead)
				pid := b.Start(&sandbox.Program{Setup: b.Join(b.Cgroup(sandbox.Dead))})
				task := b.Task(sandbox.Dead)
				test.change(b, &task)
				expectRefusal(b, stopTask(b, task, "SIGKILL", time.Second), test.want)
				b.Spared(pid)
			})
		})
	}
}

func TestOnlyWhatIsProvedNowIsStopped(t *testing.T) {
	sandbox.Run(t, func(b *sandbox.Box) {
		b.Alloc(sandbox.Dead)
		b.Alloc(sandbox.Other)
		own := b.Start(&sandbox.Program{Setup: b.Join(b.Cgroup(sandbox.Dead))})
		stranger := b.Start(&sandbox.Program{Setup: b.Join(b.Cgroup(sandbox.Other))})
		expectRefusal(b, stopTask(b, b.Task(sandbox.Dead), "SIGNONE", 0), "kill_signal")
		b.Must(stopTask(b, b.Task(sandbox.Other), "", 0))
		b.Ended(own)
		b.Spared(stranger)
	})
}

func TestAnAgentThatStartsDuringTheStopSheltersTheRest(t *testing.T) {
	sandbox.RunBoth(t, func(b *sandbox.Box) {
		b.Alloc(sandbox.Dead)
		join := b.Join(b.Cgroup(sandbox.Dead))
		main := b.Start(&sandbox.Program{Setup: join + "trap 'echo INT >" + b.Dir + "/main; read never' INT"})
		task, result := b.Task(sandbox.Dead), make(chan error)
		go func() { result <- stopTask(b, task, "", patience) }()
		b.Await("the signal", func() bool { return noted(b.Dir+"/main") != "" })
		agent := b.Start(&sandbox.Program{Name: "nomad", Args: []string{"agent"}, Setup: join + noting(b.Dir+"/agent")})
		b.Kill(main)
		expectRefusal(b, <-result, "a Nomad agent")
		b.Spared(agent)
	})
}

func isFrozen(b *sandbox.Box, cgroup string) bool {
	dir := b.Hierarchy.Root + cgroup
	return noted(dir+"/freezer.self_freezing")+noted(dir+"/cgroup.freeze") == "1"
}

// Whether a fork gets away is a matter of chance, so this looks at what rules it out.
func TestATaskIsHaltedBeforeItIsKilled(t *testing.T) {
	sandbox.RunBoth(t, func(b *sandbox.Box) {
		outside := &sandbox.Program{Setup: b.Join("/elsewhere")}
		b.Start(b.Executor(sandbox.Dead, &sandbox.Program{Setup: b.Join(b.Cgroup(sandbox.Dead)), Child: outside}))
		s := newTaskStop(b.Scope, sandbox.Dead, b.Task(sandbox.Dead))
		b.Must(s.halt(b.T.Context(), time.Now().Add(patience)))
		if !isFrozen(b, s.task.Cgroup) {
			b.T.Error("the cgroup is not frozen")
		}
		b.Await("the member outside the cgroup to halt", func() bool { return sandbox.State(outside.PID) == "T" })

		// A halt that fails is undone.
		ctx, cancel := context.WithCancel(b.T.Context())
		cancel()
		if err := s.killOnce(ctx, time.Now().Add(patience)); err == nil || isFrozen(b, s.task.Cgroup) {
			b.T.Errorf("%v, or still frozen", err)
		}
		b.Await("it to wait again", func() bool { return sandbox.State(outside.PID) != "R" })
		b.Spared(outside.PID)

		b.Start(&sandbox.Program{Name: "dockerd", Setup: b.Join(s.task.Cgroup)})
		expectRefusal(b, s.halt(b.T.Context(), time.Now().Add(patience)), "engine")
		if isFrozen(b, s.task.Cgroup) {
			b.T.Error("an engine was frozen")
		}
	})
}

func TestAStopThatIsCutShortKillsNothing(t *testing.T) {
	sandbox.Run(t, func(b *sandbox.Box) {
		executor := b.Executor(sandbox.Dead, &sandbox.Program{Setup: "trap 'echo INT >" + b.Dir + "/main; read never' INT"})
		b.Start(executor)
		ctx, cancel := context.WithCancel(t.Context())
		task, result := b.Task(sandbox.Dead), make(chan error)
		go func() { result <- Processes{b.Scope}.StopTask(ctx, sandbox.Dead, task, "", patience) }()
		b.Await("the signal", func() bool { return noted(b.Dir+"/main") != "" })
		cancel()
		if err := <-result; !errors.Is(err, context.Canceled) {
			t.Error(err)
		}
		b.Spared(executor.PID, executor.Child.PID)
	})
}

func TestAHelperGetsSIGTERMAndThenSIGKILL(t *testing.T) {
	sandbox.Run(t, func(b *sandbox.Box) {
		for _, setup := range []string{noting(b.Dir + "/helper"), deaf} {
			p := b.Helper(inventory.Logmon, sandbox.Dead)
			p.Setup = setup + p.Setup
			b.Start(p)
			helper := b.Running()[sandbox.Dead].Helpers[0]
			b.Must(Processes{b.Scope}.StopHelper(t.Context(), helper))
			b.Ended(p.PID)
			if err := (Processes{b.Scope}).StopHelper(t.Context(), helper); !errors.Is(err, inventory.ErrGone) {
				t.Errorf("again: %v", err)
			}
		}
		if got := noted(b.Dir + "/helper"); got != "TERM" {
			t.Errorf("it got %q", got)
		}
	})
}

func TestOnlyThatVeryHelperIsStopped(t *testing.T) {
	sandbox.Run(t, func(b *sandbox.Box) {
		logmon := b.Start(b.Helper(inventory.Logmon, sandbox.Dead))
		executor := b.Executor(sandbox.Dead, &sandbox.Program{})
		b.Start(executor)
		found := b.Running()[sandbox.Dead]
		stop := func(helper inventory.Helper) error { return Processes{b.Scope}.StopHelper(t.Context(), helper) }

		earlier := found.Helpers[0]
		earlier.StartTicks--
		if _, err := openProcess(earlier.ProcessID); !errors.Is(err, inventory.ErrGone) || !errors.Is(stop(earlier), inventory.ErrGone) {
			t.Errorf("an earlier process with that number: %v", err)
		}
		expectRefusal(b, stop(inventory.Helper{ProcessID: found.Tasks[0].Members[0].ProcessID, Program: inventory.Logmon, Task: "web"}), "no longer")
		expectRefusal(b, stop(found.Helpers[1]), "still has a child")
		b.Scope.Skip = func(inventory.AllocID) bool { return true }
		expectRefusal(b, stop(found.Helpers[0]), "no longer")
		b.Spared(logmon, executor.PID, executor.Child.PID)
	})
}
