package testhost

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// Patience is the longest that Await waits. It is sized for a heavily loaded machine: only a
// failing run pays it.
const Patience = 2 * time.Minute

// Await polls check until it returns nil. If it never does, the error says what was awaited and
// what check said last.
func Await(ctx context.Context, what string, check func() error) error {
	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	for pause := 20 * time.Millisecond; ; pause = min(2*pause, 250*time.Millisecond) {
		err := check()
		if err == nil {
			return nil
		}
		if errors.Is(err, errHopeless) {
			return fmt.Errorf("wait for %s: %w", what, err)
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("wait for %s: %w; last: %w", what, ctx.Err(), err)
		case <-time.After(pause):
		}
	}
}

var errHopeless = errors.New("gave up")

// GiveUp marks an error that more waiting cannot mend, so that Await returns it at once.
func GiveUp(err error) error { return fmt.Errorf("%w: %w", errHopeless, err) }
