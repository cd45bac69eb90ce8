package host_test

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"reaper/internal/host"
	"reaper/internal/host/sandbox"
	"reaper/internal/inventory"
)

const (
	dead  = sandbox.Dead
	other = sandbox.Other
	// nobody starts a program as a user that is neither root nor the agent's.
	nobody = "setpriv --reuid 65534"
	// randomCgroup is like those of Nomad 1.5 on cgroup v1.
	randomCgroup = "/nomad/99990000-0000-4000-8000-000000000000"
)

type (
	box     = sandbox.Box
	program = sandbox.Program
)

func helperPIDs(running inventory.Running) (pids []int) {
	for _, helper := range running.Helpers {
		pids = append(pids, helper.PID)
	}
	return pids
}

func expectMembers(b *box, task inventory.ProcessTask, want ...int) {
	b.T.Helper()
	var got []int
	for _, member := range task.Members {
		got = append(got, member.PID)
	}
	if !slices.Equal(got, want) {
		b.T.Errorf("members: got %+v, want %v", task.Members, want)
	}
}

func TestHelpersAreFoundEvenWithoutTheirDirectory(t *testing.T) {
	sandbox.Run(t, func(b *box) {
		programs := []inventory.Program{inventory.Logmon, inventory.DockerLogger, inventory.Executor}
		for _, p := range programs {
			b.Start(b.Helper(p, dead))
		}
		b.Must(os.RemoveAll(b.Dir + "/data"))
		got := b.Running()[dead]
		if len(got.Helpers) != len(programs) || got.Tasks != nil {
			t.Fatalf("%+v", got)
		}
		for i, h := range got.Helpers {
			if h.Program != programs[i] || h.Task != "web" || h.Bytes <= 0 || h.StartTicks == 0 || time.Since(h.Started).Abs() > time.Minute {
				t.Errorf("%+v", h)
			}
		}
	})
}

// foreignRoot starts a program whose root directory is not the host's, though it has the same files.
func foreignRoot(b *box) string {
	root := b.Dir + "/root"
	b.Mkdir(root)
	entries, err := os.ReadDir("/")
	b.Must(err)
	for _, e := range entries {
		if target, err := os.Readlink("/" + e.Name()); err == nil {
			b.Must(os.Symlink(target, root+"/"+e.Name()))
		} else if slices.Contains([]string{"usr", "bin", "lib", "lib64", "proc"}, e.Name()) {
			b.Bind("/"+e.Name(), root+"/"+e.Name())
		}
	}
	b.Bind(b.Dir, root+b.Dir)
	return "unshare --root " + root + ` --wd "$PWD"`
}

func TestLookAlikesAreNoHelpers(t *testing.T) {
	for name, change := range map[string]func(*box, *program){
		"another program":    func(_ *box, p *program) { p.Name = "shipper" },
		"another subcommand": func(_ *box, p *program) { p.Args = []string{"agent"} },
		"another user":       func(_ *box, p *program) { p.Under = nobody },
		"own PID namespace":  func(_ *box, p *program) { p.Under = "unshare --pid --fork" },
		"own root": func(b *box, p *program) {
			p.Under = foreignRoot(b)
			b.Scope.AllocDirs = append(b.Scope.AllocDirs, b.Dir+"/root"+b.AllocDir)
		},
		"another alloc_dir": func(b *box, _ *program) { b.Scope.AllocDirs = []string{b.Dir + "/data"} },
		"no file":           func(_ *box, p *program) { p.Setup = "" },
		"two allocations":   func(b *box, p *program) { p.Setup += " 6<" + b.Alloc(other) + "/alloc/logs/web.stdout.0" },
		"live":              func(b *box, _ *program) { b.Scope.Skip = func(id inventory.AllocID) bool { return id == dead } },
	} {
		t.Run(name, func(t *testing.T) {
			sandbox.Run(t, func(b *box) {
				p := b.Helper(inventory.Logmon, dead)
				b.Must(os.Chmod(b.FIFO(dead), 0o666))
				change(b, p)
				b.Start(p)
				if got := b.Running(); len(got) > 0 {
					t.Errorf("%+v", got)
				}
			})
		})
	}
}

func TestAHelperMayRunAsTheAgentsUser(t *testing.T) {
	sandbox.Run(t, func(b *box) {
		p := b.Helper(inventory.Logmon, dead)
		b.Must(os.Chmod(b.FIFO(dead), 0o666))
		p.Under, b.Scope.AgentUID = nobody, 65534
		if pid := b.Start(p); !slices.Equal(helperPIDs(b.Running()[dead]), []int{pid}) {
			t.Errorf("%+v", b.Running())
		}
	})
}

func TestAScannerKeepsUp(t *testing.T) {
	sandbox.Run(t, func(b *box) {
		var scanner host.Scanner
		look := func() []int {
			found, err := scanner.Running(b.Scope)
			b.Must(err)
			return helperPIDs(found.Leftovers[dead])
		}
		pid := b.Start(&program{})
		live := true
		b.Scope.Skip = func(inventory.AllocID) bool { return live }
		look()
		b.Kill(pid)
		b.Await("its number to be free", func() bool { return !sandbox.Exists(fmt.Sprint("/proc/", pid)) })
		// A new thread of the test may take the number first, and keeps it.
		b.Must(os.WriteFile("/proc/sys/kernel/ns_last_pid", fmt.Append(nil, pid-1), 0o600))
		pid = b.Start(b.Helper(inventory.Logmon, dead))
		if got := look(); got != nil {
			t.Errorf("while live: %v", got)
		}
		live = false
		if got := look(); !slices.Equal(got, []int{pid}) {
			t.Errorf("once dead: %v", got)
		}
		b.Kill(pid)
		if got := look(); got != nil {
			t.Errorf("once ended: %v", got)
		}
	})
}

func TestAScriptThatBecomesTheAgentIsFound(t *testing.T) {
	sandbox.Run(t, func(b *box) {
		b.Must(unix.Mkfifo(b.Dir+"/go", 0o600))
		pid := b.Start(&program{
			Setup: "ln -s /bin/sh nomad; echo read never >agent",
			Then:  "read go <" + b.Dir + "/go; DOCKER_HOST=unix:///d exec ./nomad agent -dev",
		})
		var scanner host.Scanner
		agents, err := scanner.Agents()
		if len(agents) > 0 || err != nil {
			t.Fatal(agents, err)
		}
		b.Must(os.WriteFile(b.Dir+"/go", []byte("\n"), 0o600))
		b.Await("the agent", func() bool { agents, _ = scanner.Agents(); return len(agents) == 1 && agents[0].Getenv("PATH") != "" })
		if a := agents[0]; a.PID != pid || a.UID != 0 || a.Getenv("DOCKER_HOST") != "unix:///d" || a.Getenv("DOCKER") != "" {
			t.Errorf("%+v", a)
		}
	})
}

func TestATaskIsItsCgroupAndItsExecutorsDescendants(t *testing.T) {
	sandbox.RunBoth(t, func(b *box) {
		join := b.Join(b.Cgroup(dead))
		escaped := &program{Setup: b.Join("/elsewhere")}
		main := &program{Under: "env NOMAD_JOB_ID=shop NOMAD_ALLOC_ID=" + string(dead), Setup: join, Child: escaped}
		executor := b.Executor(dead, main)
		executor.Setup += "\n" + join // As before Nomad 1.7.
		b.Start(executor)
		daemon := b.Start(&program{Setup: b.Join(b.Cgroup(dead) + "/sub")})
		b.Start(&program{Name: "shipper", Under: "env NOMAD_ALLOC_ID=" + string(dead), Setup: "exec 1<>" + b.FIFO(dead)})

		task := b.Task(dead)
		expectMembers(b, task, main.PID, escaped.PID, daemon)
		if task.Name != "web" || task.Cgroup != b.Cgroup(dead) || task.Executor.PID != executor.PID || task.Job.ID != "shop" || task.Protected != "" || task.Started.IsZero() {
			b.T.Fatalf("%+v", task)
		}
		if m := task.Members; !m[0].Main || m[1].Main || !m[2].Main {
			b.T.Errorf("main processes: %+v", m)
		}
		b.Kill(executor.PID)
		expectMembers(b, b.Task(dead), main.PID, escaped.PID, daemon)
	})
}

func TestATasksPortsAreThoseItListensOn(t *testing.T) {
	sandbox.Run(t, func(b *box) {
		var listeners [2]*net.TCPListener
		for i := range listeners {
			var err error
			listeners[i], err = net.ListenTCP("tcp", &net.TCPAddr{Port: 9001 + i})
			b.Must(err)
			defer func() { _ = listeners[i].Close() }()
		}
		socket, err := listeners[0].File()
		b.Must(err)
		b.Alloc(dead)
		task := exec.Command("sh", "-c", b.Join(b.Cgroup(dead))+"exec sleep 60")
		task.ExtraFiles = []*os.File{socket}
		b.Must(task.Start())
		b.Await("the task", func() bool { return len(b.Task(dead).Members) > 0 })
		if got := b.Task(dead).Ports; !slices.Equal(got, []int{9001}) {
			t.Error(got)
		}
	})
}

func TestACgroupMustBeTiedToThisAllocDir(t *testing.T) {
	sandbox.RunBoth(t, func(b *box) {
		expect := func(when string, want int) {
			b.T.Helper()
			if got := b.Running()[dead].Tasks; len(got) != want {
				b.T.Errorf("%s: %+v", when, got)
			}
		}
		join := b.Join(b.Cgroup(dead))
		theirs := *b
		theirs.AllocDir = b.Dir + "/second-agent"
		theirs.Alloc(dead)
		b.Alloc(other)
		b.Start(&program{Setup: join + "exec 1<>" + theirs.FIFO(dead) + " 2<>" + b.FIFO(other)})
		expect("another agent's", 0)
		b.Must(os.Symlink(theirs.Path(dead), b.Path(dead)))
		expect("by a link to another agent's directory", 0)
		b.Must(os.Remove(b.Path(dead)))

		dir := b.Alloc(dead)
		expect("by its directory", 1)
		b.Scope.Skip = func(inventory.AllocID) bool { return true }
		expect("live", 0)
		b.Scope.Skip = nil

		logmon := b.Start(b.Helper(inventory.Logmon, dead))
		b.Must(os.RemoveAll(dir))
		expect("by its helper", 1)
		b.Kill(logmon)

		b.Start(&program{Setup: join + "exec 1<" + b.Alloc(dead) + "/alloc/logs/web.stdout.0 5<>" + b.FIFO(dead)})
		b.Must(os.RemoveAll(dir))
		expect("by files that are not its output", 0)

		b.Alloc(dead)
		b.Start(&program{Setup: join + "exec 1<>" + b.FIFO(dead)})
		b.Must(os.RemoveAll(dir))
		expect("by its output", 1)
	})
}

func TestAnUntiedCgroupCountsOnlyWhileAllOfItsAllocationsAreEmpty(t *testing.T) {
	sandbox.RunBoth(t, func(b *box) {
		b.Join(b.Cgroup(dead))
		if task := b.Task(dead); !task.Untied || task.Cgroup != b.Cgroup(dead) {
			b.T.Errorf("alone: %+v", task)
		}
		b.Start(&program{Setup: b.Join(strings.Replace(b.Cgroup(dead), ".web", ".sidecar", 1))})
		if tasks := b.Running()[dead].Tasks; len(tasks) > 0 {
			b.T.Errorf("beside a task that runs: %+v", tasks)
		}
	})
}

func TestOnlyCgroupsBelowNomadsParentCount(t *testing.T) {
	sandbox.Run(t, func(b *box) {
		b.Alloc(dead)
		cgroup := "/custom.slice/" + string(dead) + ".web.scope"
		b.Join(cgroup)
		if got := b.Running(); len(got) > 0 {
			t.Errorf("%+v", got)
		}
		b.Scope.CgroupParent = "custom.slice"
		if task := b.Task(dead); task.Cgroup != cgroup || task.Members != nil {
			t.Errorf("%+v", task)
		}
	})
}

func TestTheCgroupOfAnExecutorsChild(t *testing.T) {
	for name, test := range map[string]struct {
		cgroup, below string
		counts        bool
	}{
		"Nomad 1.5's":         {cgroup: randomCgroup, counts: true},
		"not a leaf":          {cgroup: randomCgroup, below: "/sub"},
		"Nomad's parent":      {cgroup: "/nomad"},
		"a shared one":        {cgroup: "/nomad/share"},
		"the agent's service": {cgroup: "/system.slice/nomad.service"},
		"another UUID":        {cgroup: strings.Replace(randomCgroup, "nomad", "lxc", 1)},
	} {
		t.Run(name, func(t *testing.T) {
			sandbox.RunV1(t, func(b *box) {
				b.Join(test.cgroup + test.below)
				main := &program{Setup: b.Join(test.cgroup)}
				b.Start(b.Executor(dead, main))
				neighbour := b.Start(&program{Setup: b.Join(test.cgroup)})
				task, members, cgroup := b.Task(dead), []int{main.PID}, ""
				if test.counts {
					members, cgroup = append(members, neighbour), test.cgroup
				}
				expectMembers(b, task, members...)
				if task.Cgroup != cgroup {
					t.Errorf("cgroup %q", task.Cgroup)
				}
			})
		})
	}
}

func TestWhatSheltersATask(t *testing.T) {
	named := func(name string, args ...string) func(*box, string) {
		return func(b *box, join string) { b.Start(&program{Name: name, Args: args, Setup: join}) }
	}
	enter := func(pid func() int) func(*box, string) {
		return func(b *box, _ string) {
			b.Must(os.WriteFile(b.Hierarchy.Root+b.Cgroup(dead)+"/cgroup.procs", fmt.Append(nil, pid()), 0o600))
		}
	}
	for name, test := range map[string]struct {
		add  func(b *box, join string)
		want string
	}{
		"reaper":         {enter(os.Getpid), "which is reaper"},
		"its ancestor":   {enter(os.Getppid), "process 1 (sh), which is reaper"},
		"another reaper": {named("reaper"), "another reaper"},
		"the agent":      {named("nomad", "agent"), "a Nomad agent"},
		"dockerd":        {named("dockerd"), "engine"},
		"a shim":         {named("containerd-shim-runc-v2"), "engine"},
		"conmon":         {named("conmon"), "engine"},
		"a live executor": {func(b *box, join string) {
			b.Scope.Skip = func(id inventory.AllocID) bool { return id == other }
			executor := b.Helper(inventory.Executor, other)
			executor.Setup += "\n" + join
			b.Start(executor)
		}, "a helper"},
		"another agent's executor": {func(b *box, join string) {
			theirs := *b
			theirs.AllocDir = b.Dir + "/second-agent"
			executor := theirs.Helper(inventory.Executor, dead)
			executor.Setup += "\n" + join
			b.Start(executor)
		}, "a helper"},
		"a task by its environment": {func(b *box, join string) {
			b.Start(&program{Under: "env NOMAD_ALLOC_ID=" + string(other), Setup: join})
		}, "another allocation"},
		"a task by its cgroup": {func(b *box, join string) {
			b.Start(&program{Setup: join, Child: &program{Setup: b.Join(b.Cgroup(other))}})
		}, "another allocation"},
		"a task by its executor": {func(b *box, join string) { b.Start(b.Executor(other, &program{Setup: join})) }, "another allocation"},
	} {
		t.Run(name, func(t *testing.T) {
			sandbox.Run(t, func(b *box) {
				b.Alloc(dead)
				test.add(b, b.Join(b.Cgroup(dead)))
				if got := b.Task(dead).Protected; !strings.Contains(got, test.want) {
					t.Errorf("got %q, want %q", got, test.want)
				}
			})
		})
	}
}

func TestANumberAloneMakesNoMember(t *testing.T) {
	sandbox.Run(t, func(b *box) {
		b.Alloc(dead)
		b.Join(b.Cgroup(dead))
		stranger := b.Start(&program{})
		// The list stands for one that is out of date. 0 is how the kernel lists a process that reaper cannot see.
		b.Must(os.WriteFile(b.Dir+"/procs", fmt.Appendf(nil, "%d\n0\n", stranger), 0o600))
		b.Must(unix.Mount(b.Dir+"/procs", b.Hierarchy.Root+b.Cgroup(dead)+"/cgroup.procs", "", unix.MS_BIND, ""))
		if task := b.Task(dead); task.Members != nil || !strings.Contains(task.Protected, "PID namespace") {
			t.Errorf("by the cgroup: %+v", task)
		}
		earlier := inventory.Member{ProcessID: inventory.ProcessID{PID: stranger, StartTicks: 1}}
		task, err := host.Host{}.Follow(b.Scope, dead, inventory.ProcessTask{Members: []inventory.Member{earlier}})
		if task.Members != nil || err != nil {
			t.Errorf("by an earlier look: %+v, %v", task, err)
		}
	})
}

// The stat file stands for one that was read just before the parent's number was given out again.
func TestAProcessThatIsOlderThanItsParentIsNoChild(t *testing.T) {
	sandbox.Run(t, func(b *box) {
		main := &program{}
		b.Start(b.Executor(dead, main))
		stranger := b.Start(&program{})
		stat := fmt.Appendf(nil, "%d (sh) S %d%s\n", stranger, main.PID, strings.Repeat(" 1", 48))
		b.Must(os.WriteFile(b.Dir+"/stat", stat, 0o600))
		b.Must(unix.Mount(b.Dir+"/stat", fmt.Sprintf("/proc/%d/stat", stranger), "", unix.MS_BIND, ""))
		expectMembers(b, b.Task(dead), main.PID)
	})
}

func TestAProcessThatCannotBeReadIsAnError(t *testing.T) {
	sandbox.Run(t, func(b *box) {
		dirs := map[inventory.AllocID]string{dead: b.Alloc(dead)}
		pid := b.Start(b.Helper(inventory.Logmon, dead))
		// A plain file among its descriptors cannot be read as a link.
		fds := fmt.Sprintf("/proc/%d/fd", pid)
		b.Tmpfs(fds)
		b.Write(fds + "/3")
		if found, err := new(host.Scanner).Running(b.Scope); err == nil {
			t.Errorf("running: %+v", found)
		}
		if found, err := (host.Host{}).Users(dirs, nil); err == nil {
			t.Errorf("users: %+v", found)
		}
	})
}

func TestTheHostBootedWithItsFirstProcess(t *testing.T) {
	sandbox.Run(t, func(*box) {
		if since := time.Since(host.Host{}.Booted()); since < -time.Second || since > time.Minute {
			t.Error(since)
		}
	})
}

// BenchmarkIdleScan is what a pass of the daemon pays on a host with 2,000 more processes.
func BenchmarkIdleScan(b *testing.B) {
	for range 2000 {
		idle := exec.Command("sleep", "600")
		if err := idle.Start(); err != nil {
			b.Fatal(err)
		}
		b.Cleanup(func() { _ = idle.Process.Kill(); _ = idle.Wait() })
	}
	scope := host.Scope{Skip: func(inventory.AllocID) bool { return true }}
	var scanner host.Scanner
	for name, scan := range map[string]func() error{
		"agents":  func() error { _, err := scanner.Agents(); return err },
		"running": func() error { _, err := scanner.Running(scope); return err },
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				if err := scan(); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
