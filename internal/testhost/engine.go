package testhost

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
)

// Engine is one store of containers in a host.
type Engine string

// The engines. RootlessPodman exists only with Options.Rootless.
const (
	Docker         Engine = "docker"
	Podman         Engine = "podman"
	RootlessPodman Engine = "rootless-podman"
)

// Socket is the path of the engine's API inside the host.
func (e Engine) Socket() string {
	switch e {
	case Docker:
		return "/run/docker.sock"
	case RootlessPodman:
		return fmt.Sprintf("/run/user/%d/podman/podman.sock", tenantID)
	default:
		return "/run/podman/podman.sock"
	}
}

// CLI returns the command line that runs the engine's own client with the arguments, for Host.Run.
func (e Engine) CLI(args ...string) []string {
	argv := append([]string{e.driver()}, args...)
	if e == RootlessPodman {
		return asTenant(argv...)
	}
	return argv
}

func (e Engine) driver() string {
	if e == Docker {
		return "docker"
	}
	return "podman"
}

// Engines lists the host's engines.
func (h *Host) Engines() []Engine {
	if h.opts.Rootless {
		return []Engine{Docker, Podman, RootlessPodman}
	}
	return []Engine{Docker, Podman}
}

// EngineTransport sends requests to the engine's socket, whatever the host in their URL. Callers
// should close its idle connections when they are done.
func (h *Host) EngineTransport(engine Engine) *http.Transport {
	return &http.Transport{DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		sys, err := h.running()
		if err != nil {
			return nil, err
		}
		// No part of a socket's path is a symbolic link, which would lead back to the machine's root.
		return new(net.Dialer).DialContext(ctx, "unix", fmt.Sprintf("/proc/%d/root%s", sys.init.Pid, engine.Socket()))
	}}
}

// callEngine makes one request of the Docker API, which Podman speaks too, and stores a successful
// reply in reply unless that is nil.
func (h *Host) callEngine(ctx context.Context, engine Engine, method, path string, body []byte, reply *json.RawMessage) error {
	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, "http://engine"+path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Close = true
	request.Header.Set("Content-Type", "application/json")
	response, err := h.EngineTransport(engine).RoundTrip(request)
	if err != nil {
		return fmt.Errorf("%s: %s %s: %w", engine, method, path, err)
	}
	defer func() { _ = response.Body.Close() }()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		return fmt.Errorf("%s: %s %s: %w", engine, method, path, err)
	}
	if response.StatusCode >= http.StatusBadRequest {
		return fmt.Errorf("%s: %s %s: %s: %s", engine, method, path, response.Status, strings.TrimSpace(string(text)))
	}
	if reply != nil {
		*reply = text
	}
	return nil
}
