// Package runtime puts Docker and Podman behind one type. It picks the API by what answers at an
// endpoint, and gives every call a deadline. An Engine only reads.
package runtime

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/mod/semver"

	"reaper/internal/inventory"
	"reaper/internal/runtime/docker"
	"reaper/internal/runtime/podman"
)

// readTimeout leaves a pass with one hung engine time to finish the other's work within 30 s.
const readTimeout = 10 * time.Second

// Endpoint is where an engine is expected.
type Endpoint struct {
	Engine  inventory.Engine
	Address string
	TLS     docker.TLS
}

type client interface {
	List(ctx context.Context) ([]inventory.Container, error)
	Inspect(ctx context.Context, id string) (inventory.Container, bool, error)
	Volumes(ctx context.Context) ([]inventory.Volume, error)
	Reclaimable(ctx context.Context) (int64, error)
	Unpause(ctx context.Context, id string) error
	Signal(ctx context.Context, id, signal string) error
	Stop(ctx context.Context, id string, seconds int) error
	Remove(ctx context.Context, id string, volumes bool) error
	ForceRemove(ctx context.Context, id string, volumes bool) error
	Close()
}

// Engine is the engine at one endpoint. It connects at its first use.
type Engine struct {
	endpoint Endpoint

	mu      sync.Mutex
	client  client
	kind    inventory.Engine
	version string
}

// New makes an Engine, and sends nothing.
func New(endpoint Endpoint) *Engine { return &Engine{endpoint: endpoint, kind: endpoint.Engine} }

// Address is the endpoint's address.
func (e *Engine) Address() string { return e.endpoint.Address }

// Identity says what has answered at the endpoint, or else what is expected there.
func (e *Engine) Identity() (kind inventory.Engine, version string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.kind, e.version
}

// Close drops the connections.
func (e *Engine) Close() {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.client != nil {
		e.client.Close()
		e.client = nil
	}
}

func (e *Engine) connect(ctx context.Context) (client, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.client != nil {
		return e.client, nil
	}
	compatible, err := docker.Connect(ctx, e.endpoint.Address, e.endpoint.TLS)
	if err != nil {
		return nil, err
	}
	e.kind, e.version = compatible.Engine, compatible.Version
	oldest := map[inventory.Engine]string{inventory.Docker: "20.10", inventory.Podman: "3.0"}[e.kind]
	switch {
	case olderThan(e.version, oldest):
		compatible.Close()
		return nil, fmt.Errorf("version %s is too old; reaper needs %s or later", e.version, oldest)
	case e.kind == inventory.Docker || olderThan(e.version, "4.0") || e.endpoint.TLS != (docker.TLS{}):
		e.client = compatible
	default:
		compatible.Close()
		native, err := podman.Connect(ctx, e.endpoint.Address)
		if err != nil {
			return nil, err
		}
		e.client = native
	}
	return e.client, nil
}

// olderThan compares major and minor versions. A version that does not parse is not older.
func olderThan(version, oldest string) bool {
	var major, minor int // Docker wrote versions like 19.03, which are not semantic ones.
	if _, err := fmt.Sscanf(version, "%d.%d", &major, &minor); err != nil {
		return false
	}
	return semver.Compare("v"+strconv.Itoa(major)+"."+strconv.Itoa(minor), "v"+oldest) < 0
}

// call runs one operation under a deadline.
func (e *Engine) call(ctx context.Context, timeout time.Duration, operation func(context.Context, client) error) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	c, err := e.connect(ctx)
	if err == nil {
		err = operation(ctx, c)
	}
	if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return errTimeout{}
	}
	return err
}

type errTimeout struct{}

func (errTimeout) Error() string { return "no answer in time" }
func (errTimeout) Unwrap() error { return context.DeadlineExceeded }

// metRemoval reports whether Podman failed because something was removed while it was describing it.
// It answers 500 then, in these words, through either API.
func metRemoval(err error) bool {
	says := func(words string) bool { return strings.Contains(err.Error(), words) }
	return err != nil && slices.ContainsFunc([]string{"no such container", "no such volume", "has already been removed"}, says)
}

// listing runs a listing, and again if it met a removal.
func (e *Engine) listing(ctx context.Context, list func(context.Context, client) error) error {
	const tries = 3
	return e.call(ctx, readTimeout, func(ctx context.Context, c client) (err error) {
		for range tries {
			if err = list(ctx, c); !metRemoval(err) {
				break
			}
		}
		return err
	})
}

// List lists every container, running or not.
func (e *Engine) List(ctx context.Context) (containers []inventory.Container, err error) {
	err = e.listing(ctx, func(ctx context.Context, c client) error {
		containers, err = c.List(ctx)
		return err
	})
	if err != nil {
		return nil, e.explain(err)
	}
	for i := range containers {
		e.stamp(&containers[i])
	}
	return containers, nil
}

// Volumes lists the volumes of the local driver.
func (e *Engine) Volumes(ctx context.Context) (volumes []inventory.Volume, err error) {
	err = e.listing(ctx, func(ctx context.Context, c client) error {
		volumes, err = c.Volumes(ctx)
		return err
	})
	return volumes, err
}

// Reclaimable is the bytes that pruning the engine's unused images and build cache would free.
func (e *Engine) Reclaimable(ctx context.Context) (bytes int64, err error) {
	err = e.call(ctx, readTimeout, func(ctx context.Context, c client) error {
		bytes, err = c.Reclaimable(ctx)
		return err
	})
	return bytes, err
}

// explain replaces the SDK's advice, which speaks of Docker whatever the engine.
func (e *Engine) explain(err error) error {
	if path, ok := strings.CutPrefix(e.Address(), "unix://"); ok && !errors.Is(err, context.DeadlineExceeded) {
		connection, dialErr := net.DialTimeout("unix", path, time.Second)
		if cause, ok := errors.AsType[*net.OpError](dialErr); ok {
			err = cause.Err
		} else if dialErr == nil {
			_ = connection.Close()
		}
	}
	flag := map[inventory.Engine]string{inventory.Docker: "--docker-host", inventory.Podman: "--podman-socket"}[e.endpoint.Engine]
	return fmt.Errorf("%w; check the engine, or set %s", err, flag)
}

// Inspect describes a container in full. found is false if it no longer exists.
func (e *Engine) Inspect(ctx context.Context, id string) (described inventory.Container, found bool, err error) {
	err = e.call(ctx, readTimeout, func(ctx context.Context, c client) error {
		described, found, err = c.Inspect(ctx, id)
		return err
	})
	if metRemoval(err) {
		// What went may be a container that this one depends on. The listing tells.
		listed, unlisted := e.List(ctx)
		if unlisted == nil && !slices.ContainsFunc(listed, func(c inventory.Container) bool { return c.ID == id }) {
			return inventory.Container{}, false, nil
		}
	}
	if err == nil && found && described.ID != id {
		// An engine that has no container of that ID tries it as a name.
		return inventory.Container{}, false, nil
	}
	e.stamp(&described)
	return described, found, err
}

// StorageRecords lists the records with a name of Nomad's making that only Podman's storage holds.
// Each keeps a task from taking that name. Docker has none, and the API through which Podman 3 is
// reached does not show them.
func (e *Engine) StorageRecords(ctx context.Context) (records []inventory.Container, err error) {
	err = e.call(ctx, readTimeout, func(ctx context.Context, c client) error {
		if native, ok := c.(*podman.Client); ok {
			records, err = native.StorageRecords(ctx)
		}
		return err
	})
	if err != nil {
		return nil, e.explain(err)
	}
	records = slices.DeleteFunc(records, func(c inventory.Container) bool { return inventory.NamedAllocation(c.Name) == "" })
	for i := range records {
		e.stamp(&records[i])
	}
	return records, nil
}

// Locks counts the free locks of Podman 4 or later. known is false for any other engine.
func (e *Engine) Locks(ctx context.Context) (locks podman.Locks, known bool, err error) {
	err = e.call(ctx, readTimeout, func(ctx context.Context, c client) error {
		var native *podman.Client
		if native, known = c.(*podman.Client); known {
			locks, err = native.Locks(ctx)
		}
		return err
	})
	return locks, known, err
}

// Probe repeats Inspect, or List if id is empty, on a connection of its own.
func (e *Engine) Probe(ctx context.Context, id string) (err error) {
	fresh := New(e.endpoint)
	defer fresh.Close()
	if id == "" {
		_, err = fresh.List(ctx)
	} else {
		_, _, err = fresh.Inspect(ctx, id)
	}
	return err
}

func (e *Engine) stamp(c *inventory.Container) {
	c.Engine, _ = e.Identity()
	c.Socket = e.Address()
}
