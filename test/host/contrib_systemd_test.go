package host_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"reaper/internal/testhost"
)

func TestShippedUnits(t *testing.T) {
	h := bootForPodmanJobs(t, testhost.Options{})

	// As at a boot, the sandbox is set up before /run/netns and /var/lib/cni exist.
	h.step("the daemon", func(h *host) {
		s := h.startService("REAPER_DRY_RUN=true")
		h.expectText("the daemon's status", h.run("cat", "/proc/"+s.pid+"/status"), "NoNewPrivs:\t1", "Seccomp:\t2")
		orphans := h.abandonEveryShape("daemon")
		s.reload()
		h.awaitCleared(orphans...)
		// It reaches mounts that were made after its own start.
		s.awaitMetric(`reaper_item_outcomes_total{kind="secrets",outcome="removed"}`, float64(len(orphans)))
		h.run("sh", "-c", "! grep /secrets /proc/1/mountinfo")
		h.must(s.scrape().check("reaper_network_release_failures_total", 0))
		h.expectText("the audit log", h.audit(), "released network", "removed container")
	})
	h.step("the timer", func(h *host) {
		orphans := h.abandonEveryShape("timer")
		const file = "/var/lib/prometheus/node-exporter/reaper.prom"
		h.write(file, "")
		h.configure("REAPER_METRICS_FILE=" + file)
		h.write(testhost.UnitDir+"/reaper-sweep.timer.d/hurry.conf", "[Timer]\nOnActiveSec=1ms\nRandomizedDelaySec=0\nAccuracySec=1ms\n")
		h.installUnit("reaper-sweep.service")
		h.installUnit("reaper-sweep.timer")
		h.undo("systemctl stop reaper-sweep.timer")
		h.run("systemctl", "start", "reaper-sweep.timer")
		h.await("the sweep to end", func() error {
			return unless(h.unitProperty("reaper-sweep", "InactiveEnterTimestampMonotonic") != "0", "it has not")
		})

		if result := h.unitProperty("reaper-sweep", "Result"); result != "success" {
			h.t.Errorf("the service ended with %s", result)
		}
		h.expectGone(orphans...)
		h.must(h.parseSamples(h.run("cat", file)).check(`reaper_networks_released_total{reason="forgotten"}`, float64(len(orphans))))
		h.expectText("the file's mode, for node_exporter", h.run("stat", "--format=%a", file), "644")
		h.lintMetrics(h.run("cat", file) + "\n")
	})
	h.step("the lock is shared with the host, through a restart", func(h *host) {
		h.run("systemd-run", "--unit=holder", "--service-type=notify", "--property=NotifyAccess=all",
			"flock", "/run/reaper/lock", "sh", "-c", "systemd-notify --ready; exec sleep infinity")
		inode := h.run("stat", "--format=%i", "/run/reaper/lock")
		orphan := h.plant(testhost.Seed{Engine: docker})
		h.startService()
		h.run("systemctl", "restart", "reaper")
		pid := h.unitProperty("reaper", "MainPID")

		// Nothing shows that it is waiting, so it gets time in which to do wrong.
		time.Sleep(2 * time.Second)
		if now := h.run("stat", "--format=%i", "/proc/"+pid+"/root/run/reaper/lock"); now != inode || !slices.Contains(h.containers(), orphan) {
			h.t.Errorf("the daemon did not wait for the lock, whose inode was %s and is %s", inode, now)
		}
		h.run("systemctl", "stop", "holder")
		h.awaitCleared(allocOf(orphan))
	})
	h.step("Prometheus", prometheusScrapes)
}

// abandonEveryShape leaves a bridged orphan on each engine, and one whose namespace is already gone.
func (h *host) abandonEveryShape(prefix string) []string {
	h.t.Helper()
	orphans := h.abandon(testhost.Web(prefix+"-docker", docker, 8080), testhost.Web(prefix+"-podman", podman, 8081), testhost.Web(prefix+"-bare", docker, 8082))
	h.run("docker", "rm", "--force", "web-"+orphans[2], testhost.PauseName(orphans[2]))
	if len(h.traces(orphans[1]).Namespaces) == 0 || !strings.Contains(strings.Join(h.traces(orphans[2]).Rules, "\n"), "MASQUERADE") {
		h.t.Fatalf("want a file in /run/netns and a masquerade rule: %+v, %+v", h.traces(orphans[1]), h.traces(orphans[2]))
	}
	return orphans
}
