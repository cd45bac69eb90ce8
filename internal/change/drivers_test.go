package change

import (
	"bufio"
	"net"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"reaper/internal/host"
	"reaper/internal/host/sandbox"
	"reaper/internal/inventory"
)

const listenVariable = "REAPER_TEST_LISTEN"

// listenIfAsked makes the test binary a program that listens on a socket, and writes the first
// line or signal that it gets to the file "got" beside it. Then it ends, unless the line is for a deaf one.
func listenIfAsked() {
	path := os.Getenv(listenVariable)
	if path == "" {
		return
	}
	got, signals := make(chan string), make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM)
	go func() { got <- (<-signals).String() }()
	listener, err := net.Listen("unix", path)
	if err != nil {
		panic(err)
	}
	go func() {
		for {
			connection, _ := listener.Accept()
			if line, err := bufio.NewReader(connection).ReadString('\n'); err == nil {
				got <- line
			}
		}
	}()
	story := <-got
	if os.Getenv("DEAF") != "" {
		story += <-got
	}
	_ = os.WriteFile(os.Getenv("GOT"), []byte(story), 0o600)
	os.Exit(0) // As a helper does at a signal, it leaves its socket behind.
}

// listening is the line with which a program becomes that listener, under the name and with the arguments.
func listening(b *sandbox.Box, socket, name, args string) string {
	test, _, _ := strings.Cut(b.T.Name(), "/")
	b.Must(os.Symlink(os.Args[0], b.Dir+"/"+name))
	return "GOT=" + b.Dir + "/got " + listenVariable + "=" + socket + " exec " + b.Dir + "/" + name + " -test.run=^" + test + "$ -- " + args
}

func TestAGuestIsAskedToShutDown(t *testing.T) {
	listenIfAsked()
	for name, test := range map[string]struct {
		setup, monitor string
		meanwhile      func(b *sandbox.Box, socket string)
		timeout        time.Duration
		want           string
	}{
		"gracefully":              {monitor: "-monitor", timeout: patience, want: "system_powerdown"},
		"and then signalled":      {setup: "export DEAF=1", monitor: "-monitor", timeout: time.Second, want: "system_powerdown\ninterrupt"},
		"only if its job says so": {monitor: "-serial", timeout: patience, want: "interrupt"},
		"in a renamed directory": {monitor: "-monitor", timeout: patience, want: "system_powerdown", meanwhile: func(b *sandbox.Box, socket string) {
			dir := strings.TrimSuffix(socket, "/qm.sock")
			b.Must(os.Rename(dir, dir+"-saved"))
		}},
		"or left running": {monitor: "-monitor", meanwhile: func(b *sandbox.Box, socket string) { b.Must(os.Remove(socket)) }},
		"but no stranger": {monitor: "-monitor", meanwhile: func(b *sandbox.Box, socket string) {
			b.Must(os.Remove(socket))
			stranger, err := net.Listen("unix", socket)
			b.Must(err)
			b.T.Cleanup(func() { _ = stranger.Close() })
		}},
	} {
		t.Run(name, func(t *testing.T) {
			sandbox.Run(t, func(b *sandbox.Box) {
				socket := b.Dir + "/vm/qm.sock"
				b.Mkdir(b.Dir + "/vm")
				qemu := &sandbox.Program{Setup: test.setup, Then: "cd " + b.Dir + "/vm\n" + listening(b, socket, "qemu", test.monitor+" unix:"+socket+",server=on,wait=off")}
				b.Start(b.Executor(sandbox.Dead, qemu))
				b.Await("the monitor", func() bool { return sandbox.Exists(socket) })
				if test.meanwhile != nil {
					test.meanwhile(b, socket)
				}
				err := stopTask(b, b.Task(sandbox.Dead), "", test.timeout)
				if test.want == "" {
					expectRefusal(b, err, "by hand")
					b.Spared(qemu.PID)
				} else if got := noted(b.Dir + "/got"); got != test.want || err != nil {
					t.Errorf("it got %q: %v", got, err)
				}
			})
		})
	}
}

func TestAnExec2TaskGetsTheSignalAndItsTime(t *testing.T) {
	sandbox.Run(t, func(b *sandbox.Box) {
		b.Alloc(sandbox.Dead)
		// The wrapper ends at once. The task takes a while, and has a worker in a group of its own.
		worker := "setsid sh -c '" + noting(b.Dir+"/worker") + "touch up; until [ -e " + b.Dir + "/main ]; do sleep 0.01; done; sleep 0.2; echo done >" + b.Dir + "/worker' &\n"
		task := &sandbox.Program{Setup: worker + "until [ -e up ]; do :; done\ntrap 'sleep 0.2; echo TERM >" + b.Dir + "/main; exit' TERM"}
		b.Start(&sandbox.Program{Name: "unshare", Args: []string{"script", "exec2-shim"}, Under: "setsid", Setup: b.Join(b.Cgroup(sandbox.Dead)), Child: task})
		b.Must(stopTask(b, b.Task(sandbox.Dead), "SIGTERM", patience))
		if got := noted(b.Dir+"/main") + " " + noted(b.Dir+"/worker"); got != "TERM done" {
			t.Errorf("the task and its worker noted %q", got)
		}
	})
}

func TestReservedCoresGoWithTheirTask(t *testing.T) {
	sandbox.RunV1(t, func(b *sandbox.Box) {
		// Plain directories stand for the cpusets, which the machine would share with the sandbox.
		cpuset := func(id inventory.AllocID) string {
			return host.CgroupRoot + "/cpuset/nomad/reserve/" + string(id) + ".web"
		}
		b.Alloc(sandbox.Dead)
		b.Start(&sandbox.Program{Setup: b.Join(b.Cgroup(sandbox.Dead))})
		for range 2 { // The second time, the cpuset is all that is left.
			b.Mkdir(cpuset(sandbox.Dead), cpuset(sandbox.Other))
			b.Must(stopTask(b, b.Task(sandbox.Dead), "", patience))
			b.Removed(cpuset(sandbox.Dead))
			b.Kept(cpuset(sandbox.Other))
		}
	})
}

func TestOnlyASocketThatNobodyListensOnIsRemoved(t *testing.T) {
	listenIfAsked()
	sandbox.Run(t, func(b *sandbox.Box) {
		start := func(name string) (pid int, socket string) {
			socket = b.Dir + "/" + name
			pid = b.Start(&sandbox.Program{Then: listening(b, socket, "helper-"+name, "")})
			b.Await("the listener", func() bool {
				connection, err := net.Dial("unix", socket)
				return err == nil && connection.Close() == nil
			})
			return pid, socket
		}
		survivor, used := start("plugin1")
		pluginSockets(survivor)()
		b.Kept(used)
		for name, afterwards := range map[string]func(...string){"plugin2": b.Removed, "database": b.Kept} {
			pid, socket := start(name)
			removeUnused := pluginSockets(pid)
			b.Kill(pid)
			b.Await("its threads to end", func() bool { return !sandbox.Exists("/proc/" + strconv.Itoa(pid)) })
			removeUnused()
			afterwards(socket)
		}
		b.Kept(used)
	})
}
