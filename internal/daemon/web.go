package daemon

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/prometheus/exporter-toolkit/web"
)

// Serve serves /metrics and /healthz until stop is called. Its handlers are given nothing that
// could start a pass.
func Serve(address, configFile string, metrics prometheus.Gatherer, healthy func() bool, log *slog.Logger) (stop func(), err error) {
	if err := web.Validate(configFile); err != nil {
		return nil, fmt.Errorf("--web.config.file %s: %w", configFile, err)
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%w; choose another --web.listen-address", err)
	}
	mux := http.NewServeMux()
	// A compressor would cost more memory than the few kilobytes that it saves.
	mux.Handle("GET /metrics", promhttp.HandlerFor(metrics, promhttp.HandlerOpts{DisableCompression: true}))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		if !healthy() {
			http.Error(w, "a pass is hung", http.StatusServiceUnavailable)
			return
		}
		_, _ = fmt.Fprintln(w, "ok")
	})
	server := &http.Server{
		Handler: mux, ReadHeaderTimeout: 10 * time.Second, WriteTimeout: 30 * time.Second, IdleTimeout: 5 * time.Minute,
		ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelDebug),
	}
	go func() {
		if err := web.Serve(listener, server, &web.FlagConfig{WebConfigFile: &configFile}, log); !errors.Is(err, http.ErrServerClosed) {
			log.Error("no longer serving metrics", "error", err)
		}
	}()
	return func() { _ = server.Close() }, nil
}
