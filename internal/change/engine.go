package change

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"reaper/internal/host"
	"reaper/internal/inventory"
	"reaper/internal/runtime"
)

// enginePoll is the time between two looks at a container that someone else is stopping or removing.
const enginePoll = 100 * time.Millisecond

// Engine stops and removes the containers of one engine.
type Engine struct {
	// HasProcess reports whether any process of the container exists.
	HasProcess func(inventory.Container) (bool, error)

	engine  *runtime.Engine
	control runtime.Control
}

// NewEngine makes an Engine that shares the reader's connection.
func NewEngine(engine *runtime.Engine) *Engine {
	return &Engine{HasProcess: host.Host{}.HasProcess, engine: engine, control: engine.Control()}
}

// stalled reports whether Podman calls the container "stopping" although no process of it is left.
// That happens when the stop and conmon were both killed, and nothing then ends the state.
func (e *Engine) stalled(c inventory.Container) bool {
	if c.Engine != inventory.Podman || c.State != inventory.StateStopping {
		return false
	}
	exists, err := e.HasProcess(c)
	return err == nil && !exists
}

// Stop stops a container, gracefully for as long as the timeout, and returns it with its new
// state and exit code. Success means that it was then seen to be stopped, or gone.
// A stalled container counts as stopped, and is returned as exited. An empty signal is the
// container's own stop signal.
func (e *Engine) Stop(ctx context.Context, c inventory.Container, signal string, timeout time.Duration) (inventory.Container, error) {
	if e.stalled(c) {
		c.State = inventory.StateExited
		return c, nil
	}
	ctx, cancel := context.WithTimeout(ctx, timeout+runtime.ChangeTimeout)
	defer cancel()
	if c.State == inventory.StatePaused {
		// Podman refuses to stop a frozen container. If this fails, so will the stop.
		_ = e.control.Unpause(ctx, c.ID)
	}
	if signal != "" {
		if err := e.ask(ctx, c.ID, signal, timeout); err != nil {
			return c, err
		}
		timeout = 0
	}
	stopErr := e.control.Stop(ctx, c.ID, timeout)
	// Someone else may be stopping it too, in which case Podman answers before it has ended.
	for {
		now, found, err := e.engine.Inspect(ctx, c.ID)
		switch {
		case err != nil:
			return c, cmp.Or(stopErr, err)
		case !found:
			return c, nil
		case e.stalled(now):
			c.State = inventory.StateExited
			return c, nil
		case now.State == inventory.StateStopping:
			time.Sleep(enginePoll)
		case now.State.Running():
			return c, cmp.Or(stopErr, fmt.Errorf("it is still %s", now.State))
		default:
			c.State, c.ExitCode = now.State, now.ExitCode
			return c, nil
		}
	}
}

// ask sends the signal, and SIGKILL after the timeout. It does not leave that to a stop, which takes
// a signal only from Docker 23 on.
func (e *Engine) ask(ctx context.Context, id, signal string, timeout time.Duration) error {
	refusal := e.control.Signal(ctx, id, signal)
	deadline := time.Now().Add(timeout)
	for pause := enginePoll; ; pause = min(2*pause, time.Second) {
		switch now, found, err := e.engine.Inspect(ctx, id); {
		case err != nil:
			return err
		case !found || !now.State.Running():
			return nil
		case refusal != nil:
			return fmt.Errorf("send the job's kill_signal %s: %w", signal, refusal)
		case !time.Now().Before(deadline):
			_ = e.control.Signal(ctx, id, "SIGKILL") // The stop that follows tells whether it worked.
			return nil
		}
		time.Sleep(min(pause, time.Until(deadline)))
	}
}

// Remove removes a container without force, so that one which has started again survives. Only
// a stalled one is forced. One that is gone is success, and one that someone else is removing is
// success once it is gone.
func (e *Engine) Remove(ctx context.Context, c inventory.Container, volumes bool) error {
	ctx, cancel := context.WithTimeout(ctx, runtime.ChangeTimeout)
	defer cancel()
	refusal := e.control.Remove(ctx, c.ID, volumes)
	if refusal == nil {
		return nil
	}
	for {
		now, found, err := e.engine.Inspect(ctx, c.ID)
		switch {
		case err == nil && !found:
			return nil
		case err == nil && e.stalled(now):
			return e.control.ForceRemove(ctx, c.ID, volumes)
		case err != nil || now.State != "removing":
			return refusal
		}
		time.Sleep(enginePoll)
	}
}
