package testhost

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"reaper/internal/testhost/internal/netns"
)

// process is a long-lived child that the kernel kills if this program dies.
type process struct {
	*os.Process
	exited chan struct{}
}

// spawn starts a program in a network namespace and in new namespaces of the given kinds, with an
// empty environment and its output appended to the file log.
func spawn(network *netns.Namespace, cloneflags uintptr, log string, argv ...string) (*process, error) {
	output, err := os.OpenFile(log, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer func() { _ = output.Close() }()

	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Dir, cmd.Env = "/", []string{"PATH=" + searchPath, "CHECKPOINT_DISABLE=1"}
	cmd.Stdout, cmd.Stderr = output, output
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: cloneflags, Setsid: true, Pdeathsig: syscall.SIGKILL}

	started, exited := make(chan struct{}), make(chan struct{})
	failed := make(chan error, 1)
	go func() {
		defer close(exited)
		// The death signal follows the thread that forked, so that thread is held for the wait.
		err := network.Do(func() error {
			if err := cmd.Start(); err != nil {
				return err
			}
			close(started)
			_ = cmd.Wait() // It ends by being killed.
			return nil
		})
		if err != nil {
			failed <- err
		}
	}()
	select {
	case <-started:
		return &process{Process: cmd.Process, exited: exited}, nil
	case err := <-failed:
		return nil, fmt.Errorf("start %s: %w", argv[0], err)
	}
}

func (p *process) kill() error {
	if err := p.Kill(); err != nil && !errors.Is(err, os.ErrProcessDone) {
		return err
	}
	return nil
}

// startJanitor starts the process that removes the host's directory and control groups should this
// program die without closing it. It has its own session, which Ctrl-C does not reach.
func (h *Host) startJanitor() error {
	if err := installProgram(builtHelper, h.helper()); err != nil {
		return err
	}
	cmd := exec.Command(h.helper(), "janitor", h.dir)
	cmd.Dir, cmd.SysProcAttr = "/", &syscall.SysProcAttr{Setsid: true}
	lifeline, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("start the janitor: %w", err)
	}
	h.onClose(func() error {
		if err := errors.Join(lifeline.Close(), cmd.Wait()); err != nil {
			return fmt.Errorf("clear %s: %w", h.dir, err)
		}
		return nil
	})
	return nil
}

func (h *Host) helper() string { return filepath.Join(h.dir, "helper") }
