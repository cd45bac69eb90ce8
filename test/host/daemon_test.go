package host_test

import (
	"io"
	"log"
	"net/http/httputil"
	"net/url"
	"slices"
	"sync"
	"testing"
	"time"

	"reaper/internal/testhost"
)

func TestDaemon(t *testing.T) {
	h := boot(t, testhost.Options{})
	live := h.start(testhost.Web("live", docker, 8080))[0]

	h.step("idle, it is quiet and holds two blocking queries", daemonIdles)
	h.step("a change in Nomad starts a pass", daemonFollowsChanges)
	h.step("two sightings", daemonLooksTwice)
	h.step("the hourly brake", daemonBrakes)
	h.step("a dry run, and reloads", daemonReloads)
	h.step("every pause switch", daemonPauses)
	h.step("the journal, and a replay of what it decided", daemonLogs)
	h.step("the watchdog", daemonFeedsWatchdog)
	h.step("SIGTERM", daemonExits)
	h.expectServing(8080, live)
}

func daemonIdles(h *host) {
	var mu sync.Mutex
	var requests []url.URL
	proxy := &httputil.ReverseProxy{Transport: h.insideTransport(), ErrorLog: log.New(io.Discard, "", 0), Rewrite: func(r *httputil.ProxyRequest) {
		mu.Lock()
		defer mu.Unlock()
		requests = append(requests, *r.In.URL)
		r.Out.URL.Scheme, r.Out.URL.Host = "http", "127.0.0.1:4646"
	}}
	h.must(h.ServeSocket("/opt/nomad.sock", proxy))
	node, err := h.NodeID(h.ctx)
	h.must(err)

	s := h.startService("NOMAD_ADDR=unix:///opt/nomad.sock")
	s.awaitPasses(15, "complete")

	h.must(s.scrape().check(`reaper_containers{action="keep",reason="live"}`, 2))
	h.expectText("the status line", h.unitProperty("reaper", "StatusText"), "2 containers, 0 findings")
	for _, line := range s.logged("") {
		if !slices.Contains([]string{"started", "Listening on", "TLS is disabled."}, line.Msg) {
			h.t.Errorf("it logged %+v", line)
		}
	}
	s.expectLogged(1, "started", "")

	// A late update to the allocation may end a query, but then the next has a new index.
	mu.Lock()
	defer mu.Unlock()
	indexes := map[string][]string{"/v1/node/" + node + "/allocations": nil, "/v1/var/reaper/paused": nil}
	for _, request := range requests {
		index := request.Query().Get("index")
		earlier, expected := indexes[request.Path]
		if !expected || slices.Contains(earlier, index) || len(earlier) > 0 && index == "" {
			h.t.Errorf("this is no new blocking query: %s", &request)
		}
		indexes[request.Path] = append(earlier, index)
	}
	for path, asked := range indexes {
		if len(asked) < 2 {
			h.t.Errorf("want a reading of %s and then a blocking query, got %v", path, requests)
		}
	}
}

func daemonFollowsChanges(h *host) {
	s := h.startService("REAPER_INTERVAL=1h")
	s.awaitMetric(`reaper_source_up{source="nomad"}`, 1)
	orphan := h.plantAtOnce(docker)
	h.start(idle("newcomer", docker))
	h.awaitCleared(orphan)
}

func daemonLooksTwice(h *host) {
	const grace = 2 * time.Second
	orphan := h.plant(testhost.Seed{Engine: docker, State: "running"})
	time.Sleep(grace + time.Second) // It must be too old to be kept as young.

	// With so long an interval, only the grace running out brings the second pass.
	s := h.startService("REAPER_INTERVAL=1h", "REAPER_GRACE="+grace.String())
	s.awaitMetric(`reaper_removals_total{engine="docker",kind="task",reason="forgotten"}`, 1)

	h.expectGone(allocOf(orphan))
	held := slices.ContainsFunc(s.logged("holding an orphan back"), func(line logLine) bool { return line.Name == orphan.Name && line.Reason == "unconfirmed" })
	stopped := s.logged("stopped container")
	if !held || len(stopped) != 1 || stopped[0].Time.Sub(s.logged("started")[0].Time) < grace {
		h.t.Errorf("it did not hold the task for the whole grace: %+v", s.logged(""))
	}
}

func daemonBrakes(h *host) {
	first := h.plant(testhost.Seed{Engine: docker, State: "running"})
	second := h.plant(testhost.Seed{Engine: podman, Task: "later", State: "running"})
	s := h.startService("REAPER_MAX_STOPS=1", "REAPER_KEEP=later")
	h.awaitCleared(allocOf(first))

	// The first stop counts in later passes, and through a reload.
	s.reload("REAPER_MAX_STOPS=1")
	s.awaitMetric("reaper_brake_engaged", 1)
	h.awaitCleared(h.plantAtOnce(docker)) // What is not running needs no stop.
	s.expectHeld(second)
	s.expectLogged(1, "the brake is holding running orphans back", "")

	s.reload("REAPER_MAX_STOPS=2")
	h.awaitCleared(allocOf(second))
	s.awaitMetric("reaper_brake_engaged", 0)
}

func daemonReloads(h *host) {
	orphan := h.plant(testhost.Seed{Engine: docker})
	s := h.startService("REAPER_DRY_RUN=true")
	s.expectHeld(orphan)
	h.must(s.scrape().check("reaper_dry_run", 1))
	h.must(s.scrape().check(`reaper_containers{action="remove",reason="forgotten"}`, 1))
	s.expectLogged(1, "dry run: would remove", "")

	h.configure("REAPER_DRY_RUN=false", "REAPER_GRACE=soon")
	h.shell("! systemctl reload reaper")
	h.signal("reaper", "HUP")
	h.await("the complaint", func() error { return unless(len(s.logged("keeping the old settings")) > 0, "there is none") })
	h.expectText("the complaint", s.logged("keeping the old settings")[0].Error, "REAPER_GRACE")
	s.expectHeld(orphan)

	s.reload()
	h.awaitCleared(allocOf(orphan))
	s.awaitMetric("reaper_dry_run", 0)
}

func daemonPauses(h *host) {
	s := h.startService()
	for i, pause := range []struct{ on, off func() }{
		{func() { h.run("touch", "/etc/reaper/paused") }, func() { h.run("rm", "/etc/reaper/paused") }},
		{func() { h.applyPauseMeta("true") }, func() { h.applyPauseMeta("false") }},
		{func() { h.run("nomad", "var", "put", "reaper/paused", "reason=test") }, func() { h.run("nomad", "var", "purge", "reaper/paused") }},
	} {
		pause.on()
		s.awaitMetric("reaper_paused", 1)
		orphan := h.plant(testhost.Seed{Engine: docker, State: "running"})
		s.expectHeld(orphan)
		s.expectLogged(i+1, "paused", "")

		pause.off()
		h.awaitCleared(allocOf(orphan))
		s.awaitMetric("reaper_paused", 0)
	}
}

func daemonFeedsWatchdog(h *host) {
	// SIGKILL, since a stopped process would leave the usual SIGABRT pending.
	h.writeForStep(testhost.UnitDir+"/reaper.service.d/hurry.conf", "[Service]\nWatchdogSec=3s\nWatchdogSignal=SIGKILL\nRestartSec=0\n")
	s := h.startService("REAPER_INTERVAL=1h")
	beats := map[string]bool{}
	h.await("three signs of life between passes", func() error {
		beats[h.unitProperty("reaper", "WatchdogTimestampMonotonic")] = true
		return unless(len(beats) > 3, "too few")
	})
	if pid := h.unitProperty("reaper", "MainPID"); pid != s.pid {
		h.t.Fatalf("the healthy daemon %s was replaced by %s", s.pid, pid)
	}

	h.signal("reaper", "STOP")
	h.await("systemd to replace the hung daemon", func() error {
		return unless(h.unitProperty("reaper", "NRestarts") == "1" && h.unitProperty("reaper", "ActiveState") == "active", "it has not")
	})
	page, err := h.fetch(h.insideTransport(), "http://127.0.0.1:4649/healthz")
	h.must(err)
	h.expectText("/healthz", page, "ok")
}

// systemd would also call death by SIGTERM a success, so this asks how the process ended.
func daemonExits(h *host) {
	h.writeForStep(testhost.UnitDir+"/reaper.service.d/note.conf", "[Service]\nExecStopPost=sh -c 'echo $EXIT_CODE $EXIT_STATUS >/run/ended'\n")
	h.startService().awaitPasses(1, "complete")
	h.run("systemctl", "stop", "reaper")
	if ended := h.run("cat", "/run/ended"); ended != "exited 0" {
		h.t.Errorf("the daemon ended thus: %s", ended)
	}
}
