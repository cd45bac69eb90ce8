package change

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sys/unix"

	"reaper/internal/inventory"
)

// shutDownGuest presses the power button of QEMU's guest, and waits for QEMU to end for as long as
// the timeout. It fails if the guest cannot be asked, since a signal would cut its power.
func shutDownGuest(ctx context.Context, qemu inventory.ProcessID, monitor []string, timeout time.Duration) error {
	process, err := openProcess(qemu)
	if errors.Is(err, inventory.ErrGone) {
		return nil
	}
	if err != nil {
		return err
	}
	defer process.close()
	var socket int
	for _, path := range monitor {
		if socket, err = connectTo(qemu.PID, path); err == nil {
			break
		}
	}
	if err == nil {
		defer closeFD(socket) // Not sooner: QEMU drops what it has not read by then.
		_, err = unix.Write(socket, []byte("system_powerdown\n"))
	}
	if err != nil {
		return fmt.Errorf("ask the guest of process %d to shut down, through its monitor: %w; shut it down by hand", qemu.PID, err)
	}
	_, err = awaitEnd(ctx, timeout, process)
	return err
}

// connectTo connects to a socket only if that process listens there. The task can put a link to any other in its place.
func connectTo(pid int, path string) (int, error) {
	socket, err := connectUnix(path)
	if err != nil {
		return -1, err
	}
	if peer, err := unix.GetsockoptUcred(socket, unix.SOL_SOCKET, unix.SO_PEERCRED); err != nil || int(peer.Pid) != pid {
		closeFD(socket)
		return -1, errors.New("another process listens there")
	}
	return socket, nil
}
