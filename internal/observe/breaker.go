package observe

import (
	"context"
	"errors"
	"sync"
)

// breaker is a circuit breaker. It keeps a hung engine, or one hung container, from slowing every
// later snapshot. Once a call has timed out it fails at once, while a probe in the background
// waits for the recovery.
type breaker struct {
	mu   sync.Mutex
	open map[circuit]*outage
}

type circuit struct{ address, container string }

type outage struct {
	cause   error
	probing bool
}

// call makes the call, which is about the container or, if that is empty, the whole engine.
func (b *breaker) call(ctx context.Context, engine Engine, container string, call func() error) error {
	key := circuit{engine.Address(), container}
	b.mu.Lock()
	if down := b.open[key]; down != nil {
		if !down.probing {
			down.probing = true
			go b.probe(context.WithoutCancel(ctx), engine, key, down)
		}
		b.mu.Unlock()
		return down.cause
	}
	b.mu.Unlock()

	err := call()
	if errors.Is(err, context.DeadlineExceeded) {
		b.mu.Lock()
		defer b.mu.Unlock()
		if b.open == nil {
			b.open = map[circuit]*outage{}
		}
		b.open[key] = &outage{cause: err}
	}
	return err
}

func (b *breaker) probe(ctx context.Context, engine Engine, key circuit, down *outage) {
	err := engine.Probe(ctx, key.container)
	b.mu.Lock()
	defer b.mu.Unlock()
	down.probing = false
	if !errors.Is(err, context.DeadlineExceeded) {
		delete(b.open, key)
	}
}
