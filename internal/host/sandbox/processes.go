package sandbox

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"reaper/internal/host"
	"reaper/internal/inventory"
)

// Program is a shell that passes for another program.
type Program struct {
	// Name is the process's name, "sh" unless given, and Args are its arguments.
	Name string
	Args []string
	// Under is a command that it is started with, such as "unshare --mount".
	Under string
	// Setup is run first. Then is run once the program counts as started, and then it waits for ever.
	Setup, Then string
	// Child is started in the foreground after Setup.
	Child *Program
	// PID is set once it has started.
	PID int
	dir string
}

// Start starts the program and its children, and returns its PID.
func (b *Box) Start(p *Program) int {
	b.T.Helper()
	cmd := exec.Command("sh", "-c", b.prepare(p))
	cmd.Stdin = b.never
	b.Must(cmd.Start())
	go func() { _ = cmd.Wait() }()
	for each := p; each != nil; each = each.Child {
		b.Await(each.Name+" to start", func() bool {
			content, _ := os.ReadFile(each.dir + "/pid")
			each.PID, _ = strconv.Atoi(strings.TrimSpace(string(content)))
			return each.PID != 0
		})
	}
	return p.PID
}

// prepare writes the program's script, under the name of its first argument, and returns the
// command that becomes the program.
func (b *Box) prepare(p *Program) string {
	var err error
	p.dir, err = os.MkdirTemp(b.Dir, "program")
	b.Must(err)
	b.Must(os.Chmod(p.dir, 0o777))
	name, args := "./"+cmp.Or(p.Name, "sh"), p.Args
	if len(args) == 0 {
		args = []string{"script"}
	}
	child := ""
	if p.Child != nil {
		child = "(" + b.prepare(p.Child) + ")"
	}
	// /proc/self gives the number that the test knows it by, even in a PID namespace of its own.
	script := fmt.Sprintf("set -e\n%s\nread pid rest </proc/self/stat; echo $pid >%s/pid\nset +e\n%s\n%s\nread never\n", p.Setup, p.dir, child, p.Then)
	b.Must(os.WriteFile(p.dir+"/"+args[0], []byte(script), 0o644))
	b.Must(os.Symlink("/bin/sh", p.dir+"/"+name))
	return fmt.Sprintf("cd %s; exec %s %s %s", p.dir, p.Under, name, strings.Join(args, " "))
}

// Helper is one of Nomad's helpers for an allocation's task, with the files that it has open.
func (b *Box) Helper(program inventory.Program, id inventory.AllocID) *Program {
	dir := b.Alloc(id)
	setup := "exec 8<>" + b.FIFO(id)
	switch program {
	case inventory.Logmon:
		setup += " 7<" + dir + "/alloc/logs/web.stdout.0"
	case inventory.Executor:
		setup += " 7<" + dir + "/web/executor.out"
	}
	return &Program{Name: "nomad", Args: []string{string(program)}, Setup: setup}
}

// Executor is an allocation's executor, with the task as its child.
func (b *Box) Executor(id inventory.AllocID, task *Program) *Program {
	executor := b.Helper(inventory.Executor, id)
	executor.Child = task
	task.Setup = "exec 7<&- 8<&-\n" + task.Setup
	return executor
}

// Cgroup is the cgroup that Nomad 1.7 and later give an allocation's task.
func (b *Box) Cgroup(id inventory.AllocID) string {
	if b.Hierarchy.V2 {
		return "/nomad.slice/share.slice/" + string(id) + ".web.scope"
	}
	return "/nomad/" + string(id) + ".web"
}

// Join makes a cgroup, and returns the line with which a program enters it.
func (b *Box) Join(cgroup string) string {
	b.Mkdir(b.Hierarchy.Root + cgroup)
	return "echo 0 >" + b.Hierarchy.Root + cgroup + "/cgroup.procs\n"
}

// Running is a first look at the sandbox.
func (b *Box) Running() map[inventory.AllocID]inventory.Running {
	b.T.Helper()
	found, err := new(host.Scanner).Running(b.Scope)
	b.Must(err)
	return found.Leftovers
}

// Task is the only task of an allocation.
func (b *Box) Task(id inventory.AllocID) inventory.ProcessTask {
	b.T.Helper()
	tasks := b.Running()[id].Tasks
	if len(tasks) != 1 {
		b.T.Fatalf("want one task, got %+v", tasks)
	}
	return tasks[0]
}

// State is a process's state as ps shows it, or "" if it has ended.
func State(pid int) string {
	p, err := procfs.NewProc(pid)
	if err != nil {
		return ""
	}
	stat, err := p.Stat()
	if err != nil || stat.State == "Z" || stat.State == "X" {
		return ""
	}
	return stat.State
}

// Kill ends one of the test's processes.
func (b *Box) Kill(pid int) {
	b.T.Helper()
	b.Must(unix.Kill(pid, unix.SIGKILL))
	b.Await("a process to end", func() bool { return State(pid) == "" })
}

// Spared fails the test unless all the processes run, and none has been halted.
func (b *Box) Spared(pids ...int) {
	b.T.Helper()
	for _, pid := range pids {
		if state := State(pid); state == "" || state == "T" {
			b.T.Errorf("process %d has the state %q", pid, state)
		}
	}
}

// Ended fails the test if any of the processes runs.
func (b *Box) Ended(pids ...int) {
	b.T.Helper()
	for _, pid := range pids {
		if State(pid) != "" {
			b.T.Errorf("process %d still runs", pid)
		}
	}
}
