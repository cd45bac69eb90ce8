package testhost

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"syscall"

	"reaper/internal/testhost/internal/cgroup"
	"reaper/internal/testhost/internal/netns"
	"reaper/internal/testhost/internal/workdir"
)

// ErrDown is the error of an operation that needs the host, between Crash and PowerOn.
var ErrDown = errors.New("the test host is down")

// system is what lasts from one boot to the next crash.
type system struct {
	init      *process
	network   *netns.Namespace
	neighbour *netns.Namespace
	// scope is systemd's own group in the v2 hierarchy, where commands run; nil without one.
	scope *os.File
}

func (h *Host) running() (*system, error) {
	if sys := h.system.Load(); sys != nil {
		return sys, nil
	}
	return nil, ErrDown
}

// PowerOn boots a crashed host, and waits for its engines. The agent waits for StartAgent.
func (h *Host) PowerOn(ctx context.Context) error {
	if h.system.Load() != nil {
		return errors.New("the test host is already up")
	}
	sys := new(system)
	if err := h.startSystem(ctx, sys); err != nil {
		return errors.Join(err, h.stopSystem(sys))
	}
	h.system.Store(sys)
	if err := h.relink(); err != nil {
		return err
	}
	for _, engine := range h.Engines() {
		err := Await(ctx, string(engine)+" to answer", func() error {
			return h.callEngine(ctx, engine, http.MethodGet, "/_ping", nil, nil)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// Crash cuts the power: every process dies at once, and /run, the interfaces and the firewall go.
// The disk stays, and so does the server.
func (h *Host) Crash() error {
	sys := h.system.Swap(nil)
	if sys == nil {
		return nil
	}
	return errors.Join(h.stopSystem(sys), h.relink())
}

// Reboot is Crash and then PowerOn.
func (h *Host) Reboot(ctx context.Context) error {
	if err := h.Crash(); err != nil {
		return err
	}
	return h.PowerOn(ctx)
}

func (h *Host) startSystem(ctx context.Context, sys *system) (err error) {
	if sys.network, err = netns.New(); err != nil {
		return err
	}
	if sys.neighbour, err = netns.New(); err != nil {
		return err
	}
	if err := wireNeighbour(ctx, sys); err != nil {
		return err
	}
	groups, err := workdir.CreateGroups(h.dir)
	if err != nil {
		return err
	}
	const namespaces = syscall.CLONE_NEWPID | syscall.CLONE_NEWNS | syscall.CLONE_NEWUTS | syscall.CLONE_NEWIPC
	if sys.init, err = spawn(sys.network, namespaces, filepath.Join(h.dir, "console.log"), h.helper(), "init", h.dir); err != nil {
		return err
	}
	if err := sys.awaitSystemd(ctx); err != nil {
		return err
	}
	for _, group := range groups {
		if group.Unified() {
			sys.scope, err = openScope(ctx, group)
		}
	}
	return err
}

// awaitSystemd keeps everyone out until the mounts are in place. Before that, the host's root is
// still the machine's, with the machine's sockets in it.
func (s *system) awaitSystemd(ctx context.Context) error {
	return Await(ctx, "systemd to start", func() error {
		select {
		case <-s.init.exited:
			return GiveUp(errors.New("process 1 exited"))
		default:
		}
		name, err := os.ReadFile(fmt.Sprintf("/proc/%d/comm", s.init.Pid))
		if err == nil && string(name) != "systemd\n" {
			return fmt.Errorf("process 1 is still %q", name)
		}
		return err
	})
}

func openScope(ctx context.Context, group cgroup.Group) (scope *os.File, err error) {
	err = Await(ctx, "systemd's cgroup", func() error {
		scope, err = os.Open(filepath.Join(group.Path, "init.scope"))
		return err
	})
	return scope, err
}

func (h *Host) stopSystem(sys *system) error {
	if sys.init != nil {
		// The kernel kills the rest of a PID namespace along with its first process.
		if err := sys.init.kill(); err != nil {
			return err
		}
	}
	if err := workdir.RemoveGroups(h.dir); err != nil {
		return err
	}
	if sys.init != nil {
		<-sys.init.exited
	}
	var errs []error
	if sys.scope != nil {
		errs = append(errs, sys.scope.Close())
	}
	for _, ns := range []*netns.Namespace{sys.network, sys.neighbour} {
		if ns != nil {
			errs = append(errs, ns.Close())
		}
	}
	return errors.Join(errs...)
}
