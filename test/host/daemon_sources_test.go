package host_test

import (
	"net/http"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"reaper/internal/testhost"
)

func TestDaemonOutlivesItsSources(t *testing.T) {
	h := boot(t, testhost.Options{})
	h.step("absent at the start, and restarting", daemonWaitsForSources)
	h.step("the node ID changes", daemonFollowsTheNode)
	h.step("Podman never answers", podmanHangs)
}

func daemonWaitsForSources(h *host) {
	orphans := []string{h.plantAtOnce(docker), h.plantAtOnce(podman)}
	const stop = "systemctl stop nomad docker podman.socket podman.service"
	h.shell(stop)
	s := h.startService()
	for outage := 1; outage <= 2; outage++ {
		if outage == 2 {
			h.shell(stop)
		}
		for _, name := range []string{"nomad", "docker", "podman"} {
			s.awaitMetric(`reaper_source_up{source="`+name+`"}`, 0)
		}
		s.awaitPasses(3, "incomplete")
		for _, unit := range []string{"nomad", "docker", "podman.socket"} {
			if state := h.unitProperty(unit, "ActiveState"); state == "active" {
				h.t.Errorf("reaper.service pulled %s in", unit)
			}
		}
		if outage == 1 {
			h.must(s.scrape().check("reaper_last_success_timestamp_seconds", 0))
		}

		h.run("systemctl", "start", "docker", "podman.socket")
		h.must(h.StartAgent(h.ctx))
		h.awaitCleared(append(orphans, h.plantAtOnce(docker), h.plantAtOnce(podman))...)
		s.awaitPasses(2, "complete")
		for _, name := range []string{"nomad", "docker", "podman"} {
			s.expectOutages(outage, name)
		}
	}
}

func daemonFollowsTheNode(h *host) {
	orphan := h.start(testhost.Web("web", docker, 8080))[0]
	s := h.startService()
	s.awaitMetric(`reaper_containers{action="keep",reason="live"}`, 2)

	h.must(h.LoseState(h.ctx))

	h.awaitCleared(orphan)
	h.expectServing(8080, h.running("web"))
	s.awaitMetric(`reaper_containers{action="keep",reason="live"}`, 2)
	s.awaitMetric(`reaper_removals_total{engine="docker",kind="task",reason="forgotten"}`, 1)
}

func podmanHangs(h *host) {
	const socket = "/opt/hanging-podman.sock"
	var hung atomic.Bool
	thaw, proxy := make(chan struct{}), h.EngineProxy(podman)
	h.must(h.ServeSocket(socket, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if hung.Load() {
			select {
			case <-thaw:
			case <-r.Context().Done():
			}
		}
		proxy.ServeHTTP(w, r)
	})))
	// The daemon and the sweep wait out their deadlines side by side, so the daemon may not have this one.
	forSweep := h.plant(testhost.Seed{Engine: docker, State: "running"})
	s := h.startService("REAPER_PODMAN_SOCKET="+socket, "REAPER_MAX_STOPS=0")
	s.awaitPasses(1, "complete")
	hung.Store(true)

	h.write("/etc/reaper/sweep.env", "REAPER_PODMAN_SOCKET="+socket+"\n")
	began := time.Now()
	r := h.sweep(incomplete, "--env-file=/etc/reaper/sweep.env", "--metrics-file=/run/reaper.prom")
	if took := time.Since(began); took > 30*time.Second {
		h.t.Errorf("the sweep took %s", took)
	}
	r.expect(removed("forgotten"), forSweep.Name)
	r.expectSourceFailed("podman")
	h.expectGone(allocOf(forSweep))
	written := h.parseSamples(h.run("cat", "/run/reaper.prom"))
	h.must(written.check(`reaper_source_up{source="podman"}`, 0))
	h.must(written.check("reaper_last_success_timestamp_seconds", 0))

	// Ten passes that each waited for Podman would take 100 s.
	s.awaitMetric(`reaper_source_up{source="podman"}`, 0)
	unseen := h.plant(testhost.Seed{Engine: podman})
	began = time.Now()
	s.awaitPasses(10, "incomplete")
	if took := time.Since(began); took > 30*time.Second {
		h.t.Errorf("ten passes took %s", took)
	}
	h.awaitCleared(h.plantAtOnce(docker))
	if !slices.Contains(h.containers(), unseen) {
		h.t.Error("the daemon got round the hung socket")
	}

	close(thaw)
	h.awaitCleared(allocOf(unseen))
	s.awaitPasses(2, "complete")
	s.expectOutages(1, "podman")
}
