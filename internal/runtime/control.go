package runtime

import (
	"context"
	"math"
	"time"
)

// ChangeTimeout bounds a removal, and a stop beyond its graceful period.
const ChangeTimeout = 20 * time.Second

// Control is the engine's calls that change a container. Each is one request, and a container that
// is gone is no error.
type Control struct{ engine *Engine }

// Control is for package change alone.
func (e *Engine) Control() Control { return Control{e} }

// Unpause lets a frozen container take signals again.
func (c Control) Unpause(ctx context.Context, id string) error {
	return c.engine.call(ctx, ChangeTimeout, func(ctx context.Context, api client) error { return api.Unpause(ctx, id) })
}

// Signal sends a signal, given by its name, to the container's first process.
func (c Control) Signal(ctx context.Context, id, signal string) error {
	return c.engine.call(ctx, ChangeTimeout, func(ctx context.Context, api client) error { return api.Signal(ctx, id, signal) })
}

// Stop sends the container's stop signal, and SIGKILL after the timeout.
func (c Control) Stop(ctx context.Context, id string, timeout time.Duration) error {
	return c.engine.call(ctx, timeout+ChangeTimeout, func(ctx context.Context, api client) error {
		return api.Stop(ctx, id, int(math.Ceil(timeout.Seconds())))
	})
}

// Remove removes a container unless it is running.
func (c Control) Remove(ctx context.Context, id string, volumes bool) error {
	return c.engine.call(ctx, ChangeTimeout, func(ctx context.Context, api client) error { return api.Remove(ctx, id, volumes) })
}

// ForceRemove removes a container whatever its state, and kills what runs in it.
func (c Control) ForceRemove(ctx context.Context, id string, volumes bool) error {
	return c.engine.call(ctx, ChangeTimeout, func(ctx context.Context, api client) error { return api.ForceRemove(ctx, id, volumes) })
}
