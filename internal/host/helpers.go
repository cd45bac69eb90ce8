package host

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"reaper/internal/inventory"
)

// served is the task that a file of Nomad's making belongs to.
type served struct {
	allocDir string
	alloc    inventory.AllocID
	task     string
}

var (
	fifoName = regexp.MustCompile(`^\.(.+)\.std(?:out|err)\.fifo$`)
	logName  = regexp.MustCompile(`^(.+)\.std(?:out|err)\.\d+$`)
)

// servedBy takes apart the name of a task's log, of its FIFO, or of its executor's log.
func servedBy(path string) (served, bool) {
	parts := strings.Split(path, "/")
	n := len(parts)
	var task string
	switch {
	case n > 4 && parts[n-3] == "alloc" && parts[n-2] == "logs":
		match := fifoName.FindStringSubmatch(parts[n-1])
		if match == nil {
			match = logName.FindStringSubmatch(parts[n-1])
		}
		if match == nil {
			return served{}, false
		}
		task, parts = match[1], parts[:n-3]
	case n > 3 && strings.HasSuffix(parts[n-1], "executor.out"): // qemu puts the task's name in front.
		task, parts = parts[n-2], parts[:n-2]
	default:
		return served{}, false
	}
	id, ok := inventory.ParseAllocID(parts[len(parts)-1])
	allocDir := strings.TrimSuffix(strings.Join(parts[:len(parts)-1], "/"), "/"+inventory.SavedDir)
	return served{allocDir: allocDir, alloc: id, task: task}, ok
}

// LogPipes names the tasks that have a FIFO for their output in an allocation's directory.
func (Host) LogPipes(dir string) (tasks []string, err error) {
	entries, err := list(unix.AT_FDCWD, dir+"/alloc/logs")
	if err != nil && !noDirectory(err) {
		return nil, fmt.Errorf("list the logs in %s: %w", dir, err)
	}
	for _, e := range entries {
		if match := fifoName.FindStringSubmatch(e.Name()); match != nil && !slices.Contains(tasks, match[1]) {
			tasks = append(tasks, match[1])
		}
	}
	return tasks, nil
}

// subcommand is the first argument of a process that is named like Nomad.
func subcommand(pid int) (string, error) {
	args, err := readStrings(pid, "cmdline")
	if err != nil || len(args) < 2 {
		return "", err
	}
	return args[1], nil
}

func isHelper(program inventory.Program) bool {
	return program == inventory.Logmon || program == inventory.DockerLogger || program == inventory.Executor
}

// readServed finds the task that a helper serves, from its open files. It is zero for one that has
// no such file, or has those of several tasks. It stops at the first file of a skipped allocation.
func readServed(pid int, scope Scope) (found served, err error) {
	err = eachOpenFile(pid, func(_, name string) bool {
		s, ok := servedBy(name)
		switch {
		case !ok:
		case scope.skips(s.alloc):
			found = s
			return false
		case found != served{} && found != s:
			found = served{}
			return false
		default:
			found = s
		}
		return true
	})
	return found, err
}

// describeHelper reports false for a process that no agent of this host can have started: anyone
// can run a program of that name, and an agent in a container has an alloc_dir of its own.
func describeHelper(pid int, scope Scope) (inventory.Helper, bool, error) {
	p, alive, err := readProcess(pid)
	if !alive {
		return inventory.Helper{}, false, err
	}
	proc, err := procfs.NewProc(pid)
	if err != nil {
		return inventory.Helper{}, false, err
	}
	status, err := proc.NewStatus()
	if err != nil || !slices.Contains([]int{0, scope.AgentUID}, int(status.UIDs[0])) {
		return inventory.Helper{}, false, err
	}
	for _, link := range []string{"ns/pid", "root"} {
		if same, err := sameAsOurs(pid, link); !same {
			return inventory.Helper{}, false, err
		}
	}
	return inventory.Helper{ProcessID: p.ProcessID, Started: timeOf(p.StartTicks), Bytes: int64(status.RssAnon)}, true, nil
}

// sameAsOurs reports whether a link under /proc leads to the same file for pid as for reaper.
func sameAsOurs(pid int, link string) (bool, error) {
	theirs, err := os.Stat(procPath(pid, link))
	if err != nil {
		return false, err
	}
	ours, err := os.Stat("/proc/self/" + link)
	return err == nil && os.SameFile(theirs, ours), err
}

// IsHelper reports whether the process is that program, and serves that task in this alloc_dir.
func (Host) IsHelper(scope Scope, helper inventory.Helper) (bool, error) {
	pid := helper.PID
	if named, err := readNamedNomad(pid); !named {
		return false, unlessEnded(pid, err)
	}
	now, id, err := readHelper(pid, scope)
	same := now.ProcessID == helper.ProcessID && now.Program == helper.Program && now.Task == helper.Task
	return id != "" && same, unlessEnded(pid, err)
}

var pluginSocket = regexp.MustCompile(`^/(.+/)?plugin\d+$`)

// PluginSockets lists the sockets on which a helper serves the agent, as far as they can be read.
// The paths lead through the helper's own root, since the agent may have a /tmp of its own.
func (Host) PluginSockets(pid int) (paths []string) {
	own, err := procfs.NewFS(procPath(pid, ""))
	if err != nil {
		return nil
	}
	sockets, err := own.NetUNIX()
	if err != nil {
		return nil
	}
	open := map[string]bool{}
	_ = eachOpenFile(pid, func(_, name string) bool {
		open[name] = true
		return true
	})
	for _, socket := range sockets.Rows {
		if open[fmt.Sprintf("socket:[%d]", socket.Inode)] && pluginSocket.MatchString(socket.Path) {
			paths = append(paths, procPath(pid, "root"+socket.Path))
		}
	}
	return paths
}

// readHelper describes a process that is named like Nomad. The allocation is empty unless it is a
// helper in the scope. Of a live allocation's log helpers, it reads only what they serve.
func readHelper(pid int, scope Scope) (inventory.Helper, inventory.AllocID, error) {
	command, err := subcommand(pid)
	if !isHelper(inventory.Program(command)) {
		return inventory.Helper{Program: inventory.Program(command)}, "", err
	}
	task, unread := readServed(pid, scope)
	if unread == nil && !scope.has(task) {
		return inventory.Helper{}, "", nil
	}
	if program := inventory.Program(command); unread == nil && scope.skips(task.alloc) && program != inventory.Executor {
		return inventory.Helper{ProcessID: inventory.ProcessID{PID: pid}, Program: program, Task: task.task}, task.alloc, nil
	}
	// Files that cannot be read are a fault only if the process may be this agent's.
	helper, ours, err := describeHelper(pid, scope)
	if !ours {
		return inventory.Helper{}, "", err
	}
	if unread != nil {
		return inventory.Helper{}, "", unread
	}
	helper.Program, helper.Task = inventory.Program(command), task.task
	return helper, task.alloc, nil
}
