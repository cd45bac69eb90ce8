// Package testhost boots a throwaway Nomad client host: real systemd, Docker, Podman and Nomad in
// namespaces of their own, beside a real Nomad server. Neither can reach the machine's network or
// engines, and nothing outlives the process that booted them, however it ends.
//
// It needs root and the Go toolchain, and must run from within this module. Any number of hosts can
// run at once. A Host may be queried from several goroutines while one starts and stops its parts.
// Tests boot one through package hosttest.
package testhost

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/nomad/api"
	"golang.org/x/sync/errgroup"

	"reaper/internal/testhost/internal/netns"
	"reaper/internal/testhost/internal/workdir"
)

// Host is a booted test host and its Nomad server.
type Host struct {
	opts  Options
	tools tools
	dir   string

	system    atomic.Pointer[system] // nil between Crash and PowerOn
	serverNet *netns.Namespace
	server    atomic.Pointer[process] // nil while stopped
	link      link

	exitsShown atomic.Bool // see ShowExits

	token     string
	transport *http.Transport
	serverAPI *api.Client
	agentAPI  *api.Client

	mu       sync.Mutex
	cleanups []func() error
}

// Boot installs whatever the machine lacks, and returns a host whose node is ready for jobs. The
// context bounds the boot alone. The caller must Close the host.
func Boot(ctx context.Context, opts Options) (*Host, error) {
	if err := Check(ctx, opts); err != nil {
		return nil, err
	}
	h := &Host{opts: opts.withDefaults()}
	if err := h.boot(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("boot a test host: %w\n%s", err, h.Logs()), h.Close())
	}
	return h, nil
}

func (h *Host) boot(ctx context.Context) (err error) {
	if h.tools, err = installTools(ctx, h.opts); err != nil {
		return err
	}
	h.opts.Nomad = h.tools.nomadVersion
	dir, err := workdir.New()
	if err != nil {
		return err
	}
	h.dir = dir.Path
	h.onClose(dir.Close)
	for _, step := range []func() error{h.startJanitor, h.formatDisk, h.createServerNet, h.connectAPI, h.startHideExit} {
		if err := step(); err != nil {
			return err
		}
	}
	h.onClose(h.StopServer)
	h.onClose(h.Crash)

	group, groupCtx := errgroup.WithContext(ctx)
	group.Go(func() error { return h.startCluster(groupCtx) })
	group.Go(func() error {
		if err := h.PowerOn(groupCtx); err != nil {
			return err
		}
		return h.loadImage(groupCtx)
	})
	if err := group.Wait(); err != nil {
		return err
	}
	return h.StartAgent(ctx)
}

// Options returns the host's options, with the defaults filled in.
func (h *Host) Options() Options { return h.opts }

// Close ends the host and its server, and removes all they wrote. A second call does nothing.
func (h *Host) Close() error {
	h.mu.Lock()
	cleanups := h.cleanups
	h.cleanups = nil
	h.mu.Unlock()

	var errs []error
	for _, cleanup := range slices.Backward(cleanups) {
		errs = append(errs, cleanup())
	}
	return errors.Join(errs...)
}

func (h *Host) onClose(cleanup func() error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.cleanups = append(h.cleanups, cleanup)
}
