package testhost

import (
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"strings"
)

const hideExitSocket = "/opt/hide-exit.sock"

// EngineProxy returns a handler that passes requests on to the engine. Wrap it, and give it to
// ServeSocket, to count, delay or spoil what a program in the host asks of that engine.
func (h *Host) EngineProxy(engine Engine) *httputil.ReverseProxy {
	transport := h.EngineTransport(engine)
	transport.DisableKeepAlives = true
	return &httputil.ReverseProxy{
		Transport:     transport,
		Rewrite:       func(r *httputil.ProxyRequest) { r.Out.URL.Scheme, r.Out.URL.Host = "http", "engine" },
		FlushInterval: -1,
		ErrorLog:      log.New(io.Discard, "", 0), // Crashes and killed clients are routine here.
	}
}

// ServeSocket serves HTTP on a Unix socket of the host until Close, through reboots too. The path
// must be one that DiskPath knows, in a directory that exists.
func (h *Host) ServeSocket(path string, handler http.Handler) error {
	listener, err := net.Listen("unix", h.DiskPath(path))
	if err != nil {
		return err
	}
	server := &http.Server{Handler: handler, ReadHeaderTimeout: Patience}
	go func() { _ = server.Serve(listener) }() // It ends with Close.
	h.onClose(server.Close)
	return nil
}

// driverStore is the engine behind Nomad's Podman driver.
func (h *Host) driverStore() Engine {
	if h.opts.Rootless {
		return RootlessPodman
	}
	return Podman
}

func (h *Host) driverSocket() string {
	if h.opts.HideExit {
		return hideExitSocket
	}
	return h.driverStore().Socket()
}

// ShowExits suspends Options.HideExit, or with false resumes it.
func (h *Host) ShowExits(shown bool) { h.exitsShown.Store(shown) }

// startHideExit reproduces a fault of driver 0.5.0 on Podman 4.6. The driver learns of an exit only
// when its request for statistics fails, so these succeed for as long as the container exists.
func (h *Host) startHideExit() error {
	if !h.opts.HideExit {
		return nil
	}
	proxy := h.EngineProxy(h.driverStore())
	proxy.ModifyResponse = func(reply *http.Response) error {
		if h.exitsShown.Load() || !strings.HasSuffix(reply.Request.URL.Path, "/stats") || reply.StatusCode == http.StatusNotFound {
			return nil
		}
		genuine := reply.Body
		reply.StatusCode, reply.ContentLength = http.StatusOK, -1
		reply.Header, reply.Body = http.Header{}, io.NopCloser(strings.NewReader("{}"))
		return genuine.Close()
	}
	return h.ServeSocket(hideExitSocket, proxy)
}
