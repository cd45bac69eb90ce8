package testhost

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"time"
)

// Patience is the longest that Await waits. It is sized for a heavily loaded machine: only a
// failing run pays it.
const Patience = 2 * time.Minute

// Await polls check until it returns nil. If it never does, the error says what was awaited and
// what check said last. A check that hangs is left running.
func Await(ctx context.Context, what string, check func() error) error {
	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	for pause := 20 * time.Millisecond; ; pause = min(2*pause, 250*time.Millisecond) {
		err := runCheck(ctx, check)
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

// lastChance is how long a check may still take once the wait is over. One that heeds the caller's
// context returns well within it.
const lastChance = 5 * time.Second

func runCheck(ctx context.Context, check func() error) error {
	result := make(chan error, 1)
	go func() {
		defer close(result)
		result <- check()
	}()
	for over, late := ctx.Done(), (<-chan time.Time)(nil); ; {
		select {
		case err, returned := <-result:
			if !returned {
				runtime.Goexit() // The check called t.Fatal, which was meant for this goroutine.
			}
			return err
		case <-over:
			over, late = nil, time.After(lastChance)
		case <-late:
			return errors.New("the check has not returned")
		}
	}
}

var errHopeless = errors.New("gave up")

// GiveUp marks an error that more waiting cannot mend, so that Await returns it at once.
func GiveUp(err error) error { return fmt.Errorf("%w: %w", errHopeless, err) }
