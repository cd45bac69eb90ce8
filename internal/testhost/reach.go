package testhost

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os/exec"
	"strings"
	"time"

	"reaper/internal/testhost/internal/netns"
)

// Vantage is a place from which to call one of the host's ports.
type Vantage string

const (
	// Loopback is the host itself. Its requests bypass the FORWARD chain.
	Loopback Vantage = "loopback"
	// Neighbour is a second namespace, joined to the host by a veth pair and to nothing else. It
	// sees what another machine would.
	Neighbour Vantage = "neighbour"
	// NeighbourIPv6 is the neighbour calling over IPv6, which needs WireIPv6.
	NeighbourIPv6 Vantage = "neighbour over IPv6"
)

// The ends of the veth pair, from the ranges reserved for documentation. The neighbour has no route
// to any allocation, so it can answer only what the host has masqueraded.
const (
	HostAddress          = "192.0.2.1"
	NeighbourAddress     = "192.0.2.2"
	HostIPv6             = "2001:db8::1"
	NeighbourIPv6Address = "2001:db8::2"
)

// A dead port often drops packets rather than refusing them.
const getTimeout = 2 * time.Second

// Dial connects to a numeric TCP address from inside the host.
func (h *Host) Dial(ctx context.Context, address string) (net.Conn, error) {
	sys, err := h.running()
	if err != nil {
		return nil, err
	}
	return sys.network.Dial(ctx, address)
}

// AtNeighbour calls work in the neighbour's namespace. The sockets that it opens stay there.
func (h *Host) AtNeighbour(work func() error) error {
	sys, err := h.running()
	if err != nil {
		return err
	}
	return sys.neighbour.Do(work)
}

// InNamespace is AtNeighbour for the network namespace that the host has mounted below /run.
func (h *Host) InNamespace(path string, work func() error) error {
	sys, err := h.running()
	if err != nil {
		return err
	}
	// From outside, the link /var/run would lead to the machine's own /run.
	namespace, err := netns.Open(fmt.Sprintf("/proc/%d/root%s", sys.init.Pid, strings.TrimPrefix(path, "/var")))
	if err != nil {
		return err
	}
	return errors.Join(namespace.Do(work), namespace.Close())
}

// Get returns the page at the root of a port of the host, without surrounding white space. For a
// Web job, that is the ID of the allocation that answered.
func (h *Host) Get(ctx context.Context, from Vantage, port int) (string, error) {
	sys, err := h.running()
	if err != nil {
		return "", err
	}
	network, address := sys.network, "127.0.0.1"
	switch from {
	case Loopback:
	case Neighbour:
		network, address = sys.neighbour, HostAddress
	case NeighbourIPv6:
		network, address = sys.neighbour, "["+HostIPv6+"]"
	}
	client := &http.Client{Timeout: getTimeout, Transport: &http.Transport{
		DisableKeepAlives: true,
		DialContext: func(ctx context.Context, _, address string) (net.Conn, error) {
			ctx, cancel := context.WithTimeout(ctx, getTimeout)
			defer cancel()
			return network.Dial(ctx, address)
		},
	}}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, fmt.Sprintf("http://%s:%d/", address, port), http.NoBody)
	if err != nil {
		return "", err
	}
	response, err := client.Do(request)
	if err != nil {
		return "", fmt.Errorf("from %s: %w", from, err)
	}
	defer func() { _ = response.Body.Close() }()
	page, err := io.ReadAll(response.Body)
	return strings.TrimSpace(string(page)), err
}

// AwaitServing waits until the allocation of a Web job answers on the port, from both vantages.
func (h *Host) AwaitServing(ctx context.Context, port int, allocID string) error {
	return Await(ctx, fmt.Sprintf("%s to answer on port %d", allocID, port), func() error {
		for _, from := range []Vantage{Loopback, Neighbour} {
			page, err := h.Get(ctx, from, port)
			if err != nil {
				return err
			}
			if page != allocID {
				return fmt.Errorf("from %s, the answer is %q", from, page)
			}
		}
		return nil
	})
}

func wireNeighbour(ctx context.Context, sys *system) error {
	const raise = "address add %s/30 dev uplink\nlink set uplink up\n"
	pair := "link add uplink type veth peer name uplink netns " + sys.neighbour.Path() + "\n"
	if err := ipBatch(ctx, sys.network, pair+fmt.Sprintf(raise, HostAddress)); err != nil {
		return err
	}
	return ipBatch(ctx, sys.neighbour, fmt.Sprintf(raise, NeighbourAddress))
}

// WireIPv6 gives the host and the neighbour an IPv6 address each, until the next crash.
func (h *Host) WireIPv6(ctx context.Context) error {
	sys, err := h.running()
	if err != nil {
		return err
	}
	const add = "address add %s/64 dev uplink nodad\n"
	if err := ipBatch(ctx, sys.network, fmt.Sprintf(add, HostIPv6)); err != nil {
		return err
	}
	return ipBatch(ctx, sys.neighbour, fmt.Sprintf(add, NeighbourIPv6Address))
}

func ipBatch(ctx context.Context, network *netns.Namespace, commands string) error {
	return network.Do(func() error {
		cmd := exec.CommandContext(ctx, "ip", "-batch", "-")
		cmd.Stdin = strings.NewReader(commands)
		if out, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("wire the neighbour: %w: %s", err, out)
		}
		return nil
	})
}
