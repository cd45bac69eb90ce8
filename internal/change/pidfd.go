package change

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sys/unix"

	"reaper/internal/host"
	"reaper/internal/inventory"
)

// pidfd is a handle on one process. A signal sent through it can reach no other.
type pidfd int

// openProcess opens the handle first and checks the identity second, so that the check is about
// the process that the handle leads to.
func openProcess(id inventory.ProcessID) (pidfd, error) {
	fd, err := unix.PidfdOpen(id.PID, 0)
	// ENOENT and EINVAL: the number is a thread's by now.
	if errors.Is(err, unix.ESRCH) || errors.Is(err, unix.ENOENT) || errors.Is(err, unix.EINVAL) {
		return -1, inventory.ErrGone
	}
	if err != nil {
		return -1, fmt.Errorf("open process %d: %w", id.PID, err)
	}
	runs, err := host.Host{}.Runs(id)
	if err == nil && !runs {
		err = inventory.ErrGone
	}
	if err != nil {
		_ = unix.Close(fd)
		return -1, err
	}
	return pidfd(fd), nil
}

func (p pidfd) close() { _ = unix.Close(int(p)) }

// signal succeeds if the process has ended.
func (p pidfd) signal(signal unix.Signal) error {
	if err := unix.PidfdSendSignal(int(p), signal, nil, 0); err != nil && !errors.Is(err, unix.ESRCH) {
		return fmt.Errorf("send %s: %w", unix.SignalName(signal), err)
	}
	return nil
}

// awaitEnd reports whether all the processes ended within the timeout.
func awaitEnd(ctx context.Context, timeout time.Duration, processes ...pidfd) (bool, error) {
	const step = 50 * time.Millisecond // How late it notices that ctx is done.
	deadline := time.Now().Add(timeout)
	for len(processes) > 0 {
		if err := ctx.Err(); err != nil {
			return false, err
		}
		left := max(time.Until(deadline), 0)
		wait := unix.NsecToTimespec(int64(min(left, step)))
		n, err := unix.Ppoll([]unix.PollFd{{Fd: int32(processes[0]), Events: unix.POLLIN}}, &wait, nil)
		switch {
		case err != nil && !errors.Is(err, unix.EINTR):
			return false, fmt.Errorf("wait for a process: %w", err)
		case n > 0:
			processes = processes[1:]
		case left == 0:
			return false, nil
		}
	}
	return true, nil
}
