package change

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sys/unix"

	"reaper/internal/host"
	"reaper/internal/inventory"
)

const (
	// helperWait is how long a helper gets to end after SIGTERM.
	helperWait = time.Second
	// killWait is how long a process gets to end after SIGKILL. One that takes longer is stuck in the kernel.
	killWait = 10 * time.Second
)

// Processes stops the helpers and the process tasks of one agent. It refuses those of an
// allocation that Scope skips.
type Processes struct{ Scope host.Scope }

// StopHelper sends SIGTERM, and SIGKILL after a short wait. It refuses an executor that has a
// child, which would run on with nothing to name it.
func (p Processes) StopHelper(ctx context.Context, helper inventory.Helper) error {
	return p.stopHelper(ctx, helper, unix.SIGTERM, unix.SIGKILL)
}

func (p Processes) stopHelper(ctx context.Context, helper inventory.Helper, signals ...unix.Signal) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	process, err := openProcess(helper.ProcessID)
	if err != nil {
		return err
	}
	defer process.close()
	if err := p.checkHelper(helper); err != nil {
		if runs, unknown := (host.Host{}).Runs(helper.ProcessID); unknown == nil && !runs {
			return inventory.ErrGone
		}
		return err
	}
	defer pluginSockets(helper.PID)()
	for _, signal := range signals {
		if err := process.signal(signal); err != nil {
			return fmt.Errorf("stop process %d: %w", helper.PID, err)
		}
		wait := helperWait
		if signal == unix.SIGKILL {
			wait = killWait
		}
		if ended, err := awaitEnd(ctx, wait, process); ended || err != nil {
			return err
		}
	}
	return fmt.Errorf("process %d outlived SIGKILL by %s; see whether it waits for a dead disk or mount", helper.PID, killWait)
}

func (p Processes) checkHelper(helper inventory.Helper) error {
	switch is, err := (host.Host{}).IsHelper(p.Scope, helper); {
	case err != nil:
		return err
	case !is:
		return fmt.Errorf("process %d is no longer the %s of a dead allocation here", helper.PID, helper.Program)
	case helper.Program != inventory.Executor:
		return nil
	}
	busy, err := host.Host{}.HasChildren(helper.ProcessID)
	if busy {
		return fmt.Errorf("executor %d still has a child; its task must be stopped first", helper.PID)
	}
	return err
}
