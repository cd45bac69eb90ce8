// Package bench measures reaper beside its yardsticks, on the real engines. Run it with
// "make bench", on a machine that is otherwise idle. It reports figures and asserts no speed.
package bench

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"reaper/internal/testhost"
	"reaper/internal/testhost/hosttest"
)

const cliListing = "docker ps -a; podman ps -a"

func engines() []testhost.Engine { return []testhost.Engine{testhost.Docker, testhost.Podman} }

// host is a test host under a benchmark, which fails at the first error.
type host struct {
	*testhost.Host
	b *testing.B
}

func boot(b *testing.B, options testhost.Options) host {
	hosttest.Require(b)
	h := host{b: b}
	h.must(testhost.InstallPackages(b.Context(), "time"))
	h.Host = hosttest.Boot(b, options)
	b.ReportMetric(0, "ns/op")
	return h
}

func (h host) must(err error) {
	h.b.Helper()
	if err != nil {
		h.b.Fatal(err)
	}
}

func (h host) shell(script string) string {
	h.b.Helper()
	out, err := h.Shell(h.b.Context(), script)
	h.must(err)
	return out
}

func (h host) number(text string) float64 {
	h.b.Helper()
	n, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
	h.must(err)
	return n
}

// milliseconds times a script from inside the host, so that getting in there does not count.
func (h host) milliseconds(script string) float64 {
	h.b.Helper()
	out, err := h.Run(h.b.Context(), "bash", "-ec", `a=${EPOCHREALTIME/./}; { `+script+`; } >/dev/null; echo $((${EPOCHREALTIME/./} - a))`)
	h.must(err)
	return h.number(out) / 1000
}

// peakMiB is a command's largest resident size.
func (h host) peakMiB(command string) float64 {
	return h.number(h.shell("/usr/bin/time -f %M -o /tmp/peak "+command+" >/dev/null; cat /tmp/peak")) / 1024
}

// medians takes the measurements in turn, for that many rounds, so that a slow spell hits all alike.
func medians(rounds int, measurements ...func() float64) []float64 {
	samples := make([][]float64, len(measurements))
	for range rounds {
		for i, measure := range measurements {
			samples[i] = append(samples[i], measure())
		}
	}
	middle := make([]float64, len(samples))
	for i, values := range samples {
		middle[i] = median(values)
	}
	return middle
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

// plant makes orphans in the given state, half on each engine, each of an allocation of its own.
func (h host) plant(count int, state string) []testhost.Container {
	planted := make([]testhost.Container, count)
	var workers errgroup.Group
	workers.SetLimit(4)
	for i := range planted {
		workers.Go(func() (err error) {
			id := testhost.NewAllocID()
			if planted[i], err = h.Plant(h.b.Context(), testhost.Seed{Engine: engines()[i%2], AllocID: id, State: state}); err != nil {
				return err
			}
			return os.RemoveAll(h.DiskPath(testhost.AllocDir + "/" + id))
		})
	}
	h.must(workers.Wait())
	h.shell("sync; sleep 3") // Podman cleans up after an exit in the background.
	return planted
}

// callAPI makes the requests, eight at a time on each engine, and returns the milliseconds taken.
func (h host) callAPI(method string, paths map[testhost.Engine][]string) float64 {
	start := time.Now()
	var all errgroup.Group
	for engine, paths := range paths {
		transport := h.EngineTransport(engine)
		transport.MaxIdleConnsPerHost = 8
		all.Go(func() error {
			defer transport.CloseIdleConnections()
			var workers errgroup.Group
			workers.SetLimit(8)
			for _, path := range paths {
				workers.Go(func() error { return call(transport, method, path) })
			}
			return workers.Wait()
		})
	}
	h.must(all.Wait())
	return time.Since(start).Seconds() * 1000
}

func call(transport http.RoundTripper, method, path string) error {
	request, err := http.NewRequest(method, "http://engine"+path, nil)
	if err != nil {
		return err
	}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	if _, err := io.Copy(io.Discard, response.Body); err != nil || response.StatusCode < 300 {
		return err
	}
	return fmt.Errorf("%s %s: %s", method, path, response.Status)
}

// apiPath is a path in the engine's native API.
func apiPath(engine testhost.Engine, path string) string {
	if engine == testhost.Podman {
		return "/v4.0.0/libpod" + path
	}
	return path
}

// listByAPI lists both engines at once. It also wakes Podman's service, which exits when idle.
func (h host) listByAPI() float64 { return h.list(engines()...) }

// list is the milliseconds that the engines' bare listings take.
func (h host) list(engines ...testhost.Engine) float64 {
	paths := map[testhost.Engine][]string{}
	for _, engine := range engines {
		paths[engine] = []string{apiPath(engine, "/containers/json?all=true")}
	}
	return h.callAPI(http.MethodGet, paths)
}
