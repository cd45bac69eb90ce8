package testhost

import (
	"context"
	"io"
	"net"
	"slices"
	"sync"

	"reaper/internal/testhost/internal/netns"
)

// link carries the server's ports into the host. Each has a network namespace of its own, with no
// interface between them: this program relays the connections, and a partition is its not doing so.
type link struct {
	mu      sync.Mutex
	blocked []string          // addresses that a partition covers
	relays  map[string]func() // for each address being relayed, what ends that
}

// Partition cuts the host off from the server: open connections end, and new ones are refused. It
// lasts through reboots and server restarts, until Heal.
func (h *Host) Partition() error { return h.block(serverRPC, serverHTTP) }

// PartitionAgent is Partition for the agent alone: programs in the host still reach ServerURL.
func (h *Host) PartitionAgent() error { return h.block(serverRPC) }

// Heal ends a partition.
func (h *Host) Heal() error { return h.block() }

func (h *Host) block(addresses ...string) error {
	h.link.mu.Lock()
	h.link.blocked = addresses
	h.link.mu.Unlock()
	return h.relink()
}

// relink starts or ends the relays, after a change to the host, the server or the partition.
func (h *Host) relink() error {
	h.link.mu.Lock()
	defer h.link.mu.Unlock()
	if h.link.relays == nil {
		h.link.relays = map[string]func(){}
	}
	sys := h.system.Load()
	for _, address := range []string{serverHTTP, serverRPC} {
		wanted := sys != nil && h.server.Load() != nil && !slices.Contains(h.link.blocked, address)
		switch end, open := h.link.relays[address]; {
		case open && !wanted:
			end()
			delete(h.link.relays, address)
		case wanted && !open:
			listener, err := sys.network.Listen(address)
			if err != nil {
				return err
			}
			h.link.relays[address] = relayAll(listener, h.serverNet, address)
		}
	}
	return nil
}

// relayAll relays the listener's connections to an address in another namespace, until end is called.
func relayAll(listener net.Listener, network *netns.Namespace, address string) (end func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var relays sync.WaitGroup
	relays.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			relays.Go(func() { relay(ctx, conn, network, address) })
		}
	})
	return func() {
		cancel()
		_ = listener.Close() // The only error is that it is closed already.
		relays.Wait()
	}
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
