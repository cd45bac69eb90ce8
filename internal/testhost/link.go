package testhost

import (
	"context"
	"io"
	"net"
	"sync"

	"reaper/internal/testhost/internal/netns"
)

// link carries the server's ports into the host. Each has a network namespace of its own, with no
// interface between them: this program relays the connections, and a partition is its not doing so.
type link struct {
	mu          sync.Mutex
	partitioned bool
	cut         func() // nil while nothing is relayed
}

// Partition cuts the host off from the server: open connections end, and new ones are refused. It
// lasts through reboots and server restarts, until Heal.
func (h *Host) Partition() error { return h.setPartitioned(true) }

// Heal ends a partition.
func (h *Host) Heal() error { return h.setPartitioned(false) }

func (h *Host) setPartitioned(partitioned bool) error {
	h.link.mu.Lock()
	h.link.partitioned = partitioned
	h.link.mu.Unlock()
	return h.relink()
}

// relink starts or ends the relays, after a change to the host, the server or the partition.
func (h *Host) relink() error {
	h.link.mu.Lock()
	defer h.link.mu.Unlock()
	sys := h.system.Load()
	if sys == nil || h.server.Load() == nil || h.link.partitioned {
		if h.link.cut != nil {
			h.link.cut()
			h.link.cut = nil
		}
		return nil
	}
	if h.link.cut != nil {
		return nil
	}
	ctx, cancel := context.WithCancel(context.Background())
	var relays sync.WaitGroup
	h.link.cut = func() { cancel(); relays.Wait() }
	for _, address := range []string{serverHTTP, serverRPC} {
		listener, err := sys.network.Listen(address)
		if err != nil {
			return err
		}
		relays.Go(func() { <-ctx.Done(); _ = listener.Close() })
		relays.Go(func() {
			for {
				conn, err := listener.Accept()
				if err != nil {
					return
				}
				relays.Go(func() { relay(ctx, conn, h.serverNet, address) })
			}
		})
	}
	return nil
}

// relay copies both ways until either end closes, or the context ends.
func relay(ctx context.Context, near net.Conn, network *netns.Namespace, address string) {
	defer func() { _ = near.Close() }()
	far, err := network.Dial(ctx, address)
	if err != nil {
		return
	}
	defer func() { _ = far.Close() }()
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	go func() { _, _ = io.Copy(far, near); hangUp() }()
	go func() { _, _ = io.Copy(near, far); hangUp() }()
	<-ctx.Done()
}
