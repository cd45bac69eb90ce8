package bench

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"

	"reaper/internal/testhost"
)

// BenchmarkLive200 runs on one host with 200 containers of real, running allocations: 50 bridged
// Docker groups, each with its pause container, and 100 Podman tasks. The host has 2,000 processes.
func BenchmarkLive200(b *testing.B) {
	// With gc off, every task that Nomad stops leaves an orphan. Sparse statistics spare the cores.
	h := boot(b, testhost.Options{KeepContainers: true, AgentConfig: `telemetry { collection_interval = "10m" }
client { gc_max_allocs = 1000 }`})
	h.run(testhost.Bridged(testhost.Job("docker", testhost.Task("web", testhost.Docker, testhost.Idle)), 0), 50)
	for i := range 4 {
		h.run(testhost.Job(fmt.Sprint("podman-", i), testhost.Task("web", testhost.Podman, testhost.Idle)), 25)
	}
	// The Podman driver polls each of its tasks every second, which alone fills two cores.
	h.shell("kill -STOP $(pidof nomad-driver-podman); sleep 10")
	h.crowdWithProcesses()
	for _, part := range []struct {
		name    string
		measure func(host)
	}{{"Pass", host.pass}, {"DaemonPass", host.daemonPass}, {"Baseline", host.againstBaseline}, {"Idle", host.idle}, {"ThousandPasses", host.thousandPasses}, {"Latency", host.latency}} {
		passed := b.Run(part.name, func(b *testing.B) {
			b.ReportMetric(0, "ns/op")
			part.measure(host{h.Host, b})
		})
		if !passed {
			b.Fatalf("the parts after %s were not run", part.name)
		}
	}
}

// run starts that many allocations of a job.
func (h host) run(job *api.Job, count int) {
	group := job.TaskGroups[0]
	group.Count = &count
	if group.Tasks[0].Driver == "podman" {
		group.Tasks[0].Config["network_mode"] = "none"
	}
	h.must(h.Submit(h.b.Context(), job))
	h.must(testhost.Await(h.b.Context(), *job.ID+" to run", func() error {
		all, err := h.Allocations(h.b.Context())
		running := slices.DeleteFunc(all, func(a *api.AllocationListStub) bool { return a.JobID != *job.ID || a.ClientStatus != "running" })
		if err == nil && len(running) < count {
			return fmt.Errorf("%d run", len(running))
		}
		return err
	}))
}

func (h host) pass() {
	const sweep = "reaper sweep --grace 0s"
	if summary := h.shell(sweep); !strings.Contains(summary, "150 healthy allocations") {
		h.b.Fatal(summary)
	}
	took := medians(21, func() float64 { return h.milliseconds(sweep) }, func() float64 { return h.milliseconds(cliListing) },
		func() float64 { return h.list(testhost.Docker) }, func() float64 { return h.list(testhost.Podman) }, h.listEverything,
		func() float64 { return h.milliseconds("reaper version") })
	h.b.ReportMetric(took[0], "reaper-ms")
	h.b.ReportMetric(took[1], "ps-ms")
	h.b.ReportMetric(took[0]/took[1], "reaper/ps")
	h.b.ReportMetric(max(took[2], took[3]), "slower-listing-ms")
	h.b.ReportMetric(took[0]/max(took[2], took[3]), "reaper/slower-listing")
	h.b.ReportMetric(took[4], "three-lists-ms")
	h.b.ReportMetric(took[5], "start-ms")
}

// listEverything is the milliseconds that both engines and Nomad take to send their lists at once.
func (h host) listEverything() float64 {
	path := "/v1/node/" + h.shell("cat "+testhost.StateDir+"/client-id") + "/allocations"
	agent, err := url.Parse(h.AgentURL())
	h.must(err)
	transport := &http.Transport{DisableCompression: true, DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) { return h.Dial(ctx, agent.Host) }}
	defer transport.CloseIdleConnections()
	start, nomad := time.Now(), make(chan error, 1)
	go func() { nomad <- call(transport, http.MethodGet, path) }()
	h.listByAPI()
	h.must(<-nomad)
	return time.Since(start).Seconds() * 1000
}

// daemonPass compares the daemon's passes with bare listings that come at the same intervals.
func (h host) daemonPass() {
	const gap, count = 300 * time.Millisecond, 15
	passes := func() float64 {
		durations := h.shell(fmt.Sprintf(`reaper run --interval %s --log-level debug --log-format json 2>/tmp/passes &
			until [ $(grep -c "pass ended" /tmp/passes) -gt %d ]; do sleep 2; done; kill $!; wait
			grep "pass ended" /tmp/passes | tail -n +2 | grep -o '"duration":[0-9]*' | cut -d: -f2`, gap, count))
		var took []float64
		for nanoseconds := range strings.Lines(durations) {
			took = append(took, h.number(nanoseconds)/1e6)
		}
		return median(took)
	}
	listings := func(engine testhost.Engine) func() float64 {
		return func() float64 {
			return medians(count, func() float64 {
				time.Sleep(gap)
				return h.list(engine)
			})[0]
		}
	}
	took := medians(5, passes, listings(testhost.Docker), listings(testhost.Podman))
	h.b.ReportMetric(took[0], "pass-ms")
	h.b.ReportMetric(max(took[1], took[2]), "slower-listing-ms")
	h.b.ReportMetric(took[0]/max(took[1], took[2]), "pass/slower-listing")
}

// daemon starts "reaper run" for the rest of the benchmark, and waits for its first pass.
func (h host) daemon(flags string) {
	h.shell("systemd-run --quiet --collect --unit bench -p Type=notify /usr/bin/reaper run " + flags)
	h.b.Cleanup(func() { h.must(h.Systemctl(context.Background(), "stop", "bench")) })
	h.awaitPasses(1)
}

// scrape reads the daemon's metrics, with their labels as part of their names.
func (h host) scrape() map[string]float64 {
	values := map[string]float64{}
	for line := range strings.Lines(h.shell("curl -sf http://127.0.0.1:4649/metrics")) {
		if cut := strings.LastIndex(line, " "); !strings.HasPrefix(line, "#") {
			values[line[:cut]] = h.number(line[cut:])
		}
	}
	return values
}

const completePasses = `reaper_passes_total{result="complete"}`

func (h host) awaitPasses(count float64) {
	for deadline := time.Now().Add(20 * time.Minute); h.scrape()[completePasses] < count; time.Sleep(time.Second) {
		if time.Now().After(deadline) {
			h.b.Fatalf("no %v complete passes", count)
		}
	}
}

// traffic records what the daemon asks of Nomad: for each kind of request, the size of each reply.
type traffic struct {
	mu      sync.Mutex
	replies map[string][]int
	// delay is added to each request.
	delay time.Duration
}

type countingWriter struct {
	http.ResponseWriter
	bytes int
}

func (w *countingWriter) Write(p []byte) (int, error) {
	w.bytes += len(p)
	return w.ResponseWriter.Write(p)
}

// tap puts a proxy in front of the agent, and returns the flag that sends reaper through it.
func (h host) tap(name string) (*traffic, string) {
	agent, err := url.Parse(h.AgentURL())
	h.must(err)
	proxy := httputil.NewSingleHostReverseProxy(agent)
	proxy.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	proxy.Transport = &http.Transport{DialContext: func(ctx context.Context, _, address string) (net.Conn, error) { return h.Dial(ctx, address) }}
	t := &traffic{replies: map[string][]int{}}
	h.must(h.ServeSocket("/opt/"+name, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		counted := &countingWriter{ResponseWriter: w}
		time.Sleep(t.delay)
		proxy.ServeHTTP(counted, r)
		kind := strings.Split(r.URL.Path, "/")[2]
		if strings.HasSuffix(r.URL.Path, "/allocations") {
			kind = "list"
		}
		t.mu.Lock()
		defer t.mu.Unlock()
		t.replies[kind] = append(t.replies[kind], counted.bytes)
	})))
	return t, "--nomad-addr unix:///opt/" + name
}

func (t *traffic) report(b *testing.B) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for kind, sizes := range t.replies {
		b.ReportMetric(float64(len(sizes)), kind+"-replies")
		b.ReportMetric(float64(slices.Max(sizes)), kind+"-bytes")
	}
}

// idle watches the daemon at its default settings for longer than one blocking query lasts, and
// scrapes it as Prometheus would.
func (h host) idle() {
	const watch, scrapeInterval = 6 * time.Minute, 15 * time.Second
	t, flag := h.tap("idle.sock")
	h.daemon(flag)
	start, first := time.Now(), h.scrape()
	var last map[string]float64
	var resident float64
	for time.Since(start) < watch {
		time.Sleep(scrapeInterval)
		last = h.scrape()
		resident = max(resident, last["process_resident_memory_bytes"])
	}
	h.b.ReportMetric(resident/(1<<20), "most-resident-MiB")
	h.b.ReportMetric(100*(last["process_cpu_seconds_total"]-first["process_cpu_seconds_total"])/time.Since(start).Seconds(), "%-of-a-core")
	h.b.ReportMetric(last[completePasses], "passes")
	t.report(h.b)
}

// thousandPasses compares the daemon at rest after 100 passes and after 1,100. A reload with a
// long interval brings it to rest.
func (h host) thousandPasses() {
	interval := func(value string) { h.shell("echo REAPER_INTERVAL=" + value + " >/opt/bench.env") }
	reload := func(value string) {
		interval(value)
		h.shell("systemctl kill --kill-whom=main -s HUP bench")
	}
	interval("1h")
	h.daemon("--env-file /opt/bench.env")
	for _, passes := range []float64{100, 1100} {
		reload("1ms")
		h.awaitPasses(passes)
		reload("1h")
		time.Sleep(5 * time.Second)
		m := h.scrape()
		h.b.ReportMetric(m["process_resident_memory_bytes"]/(1<<20), fmt.Sprint("resident-MiB@", passes))
		h.b.ReportMetric(m["go_memstats_heap_alloc_bytes"]/(1<<20), fmt.Sprint("heap-MiB@", passes))
		h.b.ReportMetric(m["go_goroutines"], fmt.Sprint("goroutines@", passes))
		h.b.ReportMetric(m["process_open_fds"], fmt.Sprint("descriptors@", passes))
	}
}

// latency is the time beyond the grace from an allocation's completion to its container's removal.
func (h host) latency() {
	const grace = 5 * time.Second
	ctx := h.b.Context()
	t, flag := h.tap("latency.sock")
	h.daemon(flag + " --keep-exited 0s --grace " + grace.String())
	var worst time.Duration
	for i := range 4 {
		engine, name := testhost.Docker, fmt.Sprint("brief-", i)
		h.run(testhost.Job(name, testhost.Task("web", engine, testhost.Idle)), 1)
		id, err := h.AwaitRunning(ctx, name)
		h.must(err)
		h.must(h.StopJob(ctx, name))
		h.must(h.AwaitStatus(ctx, id, "stop", "complete"))
		ended, err := h.Allocation(ctx, id)
		h.must(err)
		transport := h.EngineTransport(engine)
		h.must(testhost.Await(ctx, "the removal", func() error {
			if call(transport, http.MethodGet, "/containers/"+testhost.TaskName("web", id)+"/json") == nil {
				return fmt.Errorf("the container of %s is there", id)
			}
			return nil
		}))
		worst = max(worst, time.Since(time.Unix(0, ended.ModifyTime))-grace)
		transport.CloseIdleConnections()
	}
	if removed := h.shell("journalctl -t reaper | grep -c outcome=removed"); removed != "4" {
		h.b.Fatalf("reaper removed %s containers", removed)
	}
	h.b.ReportMetric(worst.Seconds(), "worst-s-past-grace")
	t.report(h.b)
}
