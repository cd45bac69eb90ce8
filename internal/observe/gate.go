package observe

import (
	"context"
	"errors"
	"sync"
)

// gate keeps a hung engine, or one hung container, from slowing every later snapshot. Once a
// call has timed out it fails at once, while a probe in the background waits for the recovery.
type gate struct {
	mu   sync.Mutex
	shut map[gateKey]*outage
}

type gateKey struct{ address, container string }

type outage struct {
	cause   error
	probing bool
}

// pass makes the call, which is about the container or, if that is empty, the whole engine.
func (g *gate) pass(ctx context.Context, engine Engine, container string, call func() error) error {
	key := gateKey{engine.Address(), container}
	g.mu.Lock()
	if down := g.shut[key]; down != nil {
		if !down.probing {
			down.probing = true
			go g.probe(context.WithoutCancel(ctx), engine, key, down)
		}
		g.mu.Unlock()
		return down.cause
	}
	g.mu.Unlock()

	err := call()
	if errors.Is(err, context.DeadlineExceeded) {
		g.mu.Lock()
		defer g.mu.Unlock()
		if g.shut == nil {
			g.shut = map[gateKey]*outage{}
		}
		g.shut[key] = &outage{cause: err}
	}
	return err
}

func (g *gate) probe(ctx context.Context, engine Engine, key gateKey, down *outage) {
	err := engine.Probe(ctx, key.container)
	g.mu.Lock()
	defer g.mu.Unlock()
	down.probing = false
	if !errors.Is(err, context.DeadlineExceeded) {
		delete(g.shut, key)
	}
}
