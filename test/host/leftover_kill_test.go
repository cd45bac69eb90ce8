package host_test

import (
	"context"
	"runtime"
	"slices"
	"strings"
	"testing"
	"unsafe"

	"github.com/hashicorp/nomad/api"
	"golang.org/x/sys/unix"

	"reaper/internal/testhost"
)

// fatalCall is a system call, with one value of one argument.
type fatalCall struct{ number, argument, value uint32 }

func signalling(signal unix.Signal) fatalCall {
	return fatalCall{unix.SYS_PIDFD_SEND_SIGNAL, 1, uint32(signal)}
}

// Each case has an orphan of its own, and kills reaper between two steps of clearing it.
func TestKilledWhileClearingProcessesAndFiles(t *testing.T) {
	// Nomad 1.5.6 starts no exec task here.
	h := boot(t, testhost.Options{Nomad: testhost.DefaultNomad, ProcessDrivers: true})
	sleeper := func(id, driver string) *api.Job {
		return testhost.Job(id, testhost.WithLogs(testhost.ProcessTask("main", driver, ": >$NOMAD_TASK_DIR/signals; exec sleep 3600")))
	}
	removingDirectory := fatalCall{unix.SYS_UNLINKAT, 2, unix.AT_REMOVEDIR}
	points := []struct {
		name string
		job  *api.Job
		call fatalCall
		// first has the flags of a sweep that does the earlier steps.
		first []string
		// left is the first kind of remains that the killed sweep leaves.
		left string
	}{
		{"the task is frozen", deafJob("frozen", testhost.RawExec), signalling(unix.SIGSTOP), nil, "task"},
		{"the task is halted", testhost.Bridged(deafJob("halted", testhost.Exec), 8081), signalling(unix.SIGKILL), nil, "task"},
		{"the task has ended", sleeper("ended", testhost.RawExec), signalling(unix.SIGKILL), nil, "helper"},
		{"the executor has ended", sleeper("cgroup", testhost.RawExec), removingDirectory, nil, "helper"},
		{"the cgroup is gone", sleeper("logmon", testhost.RawExec), signalling(unix.SIGTERM), nil, "helper"},
		{"the secrets are empty", sleeper("secrets", testhost.RawExec), fatalCall{unix.SYS_UMOUNT2, 1, unix.UMOUNT_NOFOLLOW}, nil, "mount"},
		{"the directory is half deleted", deafJob("directory", testhost.Exec), removingDirectory, []string{noSecrets}, "directory"},
	}
	jobs := []*api.Job{testhost.Bridged(deafJob("waiting", testhost.RawExec), 8080)}
	for _, p := range points {
		jobs = append(jobs, p.job)
	}
	orphans := h.abandon(jobs...)
	h.awaitSettled(orphans...)
	expectFinished := func(h *host, orphan, left string) {
		if remains := h.remains(orphan); len(remains) == 0 || !strings.HasPrefix(remains[0], left) {
			h.t.Fatalf("the killed sweep should leave a %s first: %q", left, remains)
		}
		h.sweepEverything(complete, orphan)
		h.expectNothingLeft(orphan)
	}

	h.step("the task has its kill_signal", func(h *host) {
		ctx, kill := context.WithCancel(h.ctx)
		defer kill()
		sweep := h.Command(ctx, slices.Concat([]string{"reaper", "sweep", "--grace=0s", "--stop-timeout=1h"}, everySwitch, orphans[:1])...)
		h.must(sweep.Start())
		h.await("the signal", func() error { return unless(h.run("cat", signalsFile(orphans[0])) == "INT", "it has not come") })
		// Past this wait, the sweep has given up the lock and holds a claim on the allocation.
		h.await("the sweep to claim it", func() error {
			report := h.reaper(complete, "explain", "--grace=0s", orphans[0]).Stdout
			return unless(strings.Contains(report, "busy"), report)
		})
		kill()
		_ = sweep.Wait() // It was killed.
		expectFinished(h, orphans[0], "task")
	})
	for i, p := range points {
		h.step(p.name, func(h *host) {
			orphan := orphans[1+i]
			if p.first != nil {
				h.sweep(complete, append(p.first, orphan)...)
			}
			h.sweepUntil(p.call, orphan)
			expectFinished(h, orphan, p.left)
		})
	}
}

// sweepUntil has the kernel kill a sweep as it first makes the call, which is not carried out. As with
// SIGKILL, none of reaper's code runs after that.
func (h *host) sweepUntil(call fatalCall, alloc string) {
	h.t.Helper()
	const load, jumpIfEqual = unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K
	const numberOffset, argumentsOffset = 0, 16 // In struct seccomp_data.
	filter := []unix.SockFilter{
		{Code: load, K: numberOffset},
		{Code: jumpIfEqual, K: call.number, Jf: 3},
		{Code: load, K: argumentsOffset + 8*call.argument},
		{Code: jumpIfEqual, K: call.value, Jf: 1},
		{Code: unix.BPF_RET, K: unix.SECCOMP_RET_KILL_PROCESS},
		{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ALLOW},
	}
	// A core size of 1 turns off dumps to a program too.
	sweep := h.Command(h.ctx, slices.Concat([]string{"reaper", "sweep", "--grace=0s"}, everySwitch, []string{alloc})...)
	sweep.Path, sweep.Args = "/usr/bin/prlimit", append([]string{"prlimit", "--core=1", "--"}, sweep.Args...)
	var output strings.Builder
	sweep.Stdout, sweep.Stderr = &output, &output
	started := make(chan error)
	go func() {
		runtime.LockOSThread() // The filter stays with this thread, which ends here, and with its child.
		program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
		if _, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, 0, uintptr(unsafe.Pointer(&program))); errno != 0 {
			started <- errno
			return
		}
		started <- sweep.Start()
	}()
	h.must(<-started)
	if err := sweep.Wait(); err == nil || !strings.Contains(err.Error(), unix.SIGSYS.String()) {
		h.t.Fatalf("reaper never reached the step: %v\n%s", err, &output)
	}
}
