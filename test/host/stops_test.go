package host_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"reaper/internal/testhost"
)

const ignoresTerm = `trap "" TERM INT; while :; do sleep 1; done`

func TestSlowStops(t *testing.T) {
	h := boot(t, testhost.Options{AgentConfig: `client { max_kill_timeout = "24h" }`})

	h.step("a task gets its own kill_timeout", func(h *host) {
		job := testhost.Job("deaf", testhost.Task("main", docker, ignoresTerm))
		job.TaskGroups[0].Tasks[0].KillTimeout = new(time.Second)
		alloc := h.abandon(job)[0]
		h.sweep(complete).expect(removed("forgotten"), alloc)
	})
	h.step("one that takes a day holds up nothing else", func(h *host) {
		deaf := h.plant(testhost.Seed{Engine: docker, State: "running", Script: ignoresTerm})
		s := h.startService()
		s.awaitMetric(`reaper_items{action="keep",kind="container",reason="busy"}`, 1)
		h.awaitCleared(h.plantAtOnce(docker))
		h.sweep(complete).expect(kept("busy"), deaf.Name)

		h.run("docker", "kill", deaf.Name)
		h.awaitCleared(allocOf(deaf))
		s.awaitMetric(`reaper_stops_total{kind="container"}`, 1)
	})
	h.step("a task that was stopped is reported so, although a second look keeps it", func(h *host) {
		orphan := h.plant(testhost.Seed{Engine: docker, State: "running", Script: ignoresTerm})
		h.undo("rm -f /etc/reaper/paused")
		h.run("systemd-run", "--unit=pauser", "sh", "-c",
			"until journalctl REAPER_ALLOC="+allocOf(orphan)[:8]+" | grep -q 'about to stop'; do sleep 0.2; done; touch /etc/reaper/paused")
		h.sweep(complete, "--stop-timeout=10s").expect(decision{"remove", "forgotten", "stopped"}, orphan.Name)
		h.awaitContainer(orphan.Name, "exited")
	})
}

func TestTheDaemonsBrakeOutlastsIt(t *testing.T) {
	h := boot(t, testhost.Options{})
	jobs := []string{"a", "b", "c", "d"}
	allocs := h.start(idle("a", docker), idle("b", docker), idle("c", docker), idle("d", docker), testhost.Web("shop", docker, 8080))
	h.must(h.LoseState(h.ctx, jobs...))
	replacement := h.running("shop")
	running := func() int {
		return len(slices.DeleteFunc(h.containers(), func(c testhost.Container) bool { return !strings.HasPrefix(c.Name, "main-") }))
	}
	s := h.startService("REAPER_MAX_STOPS=1")

	h.step("the orphan that shadows a port goes first", func(h *host) {
		h.awaitCleared(allocs[4])
		h.expectServing(8080, replacement)
	})
	h.step("a restart does not refill it", func(h *host) {
		h.run("systemctl", "restart", "reaper")
		s.awaitMetric("reaper_brake_engaged", 1)
		s.awaitPasses(3, "complete")
		if left := running(); left != len(jobs) {
			h.t.Errorf("%d of %d are left", left, len(jobs))
		}
		h.expectText("the status line", h.unitProperty("reaper", "StatusText"), "the brake")
		h.expectText("doctor", h.reaper(complete, "doctor").Stdout, "used 1 of 1 stops", "reaper release-brake")
	})
	h.step("release-brake allows as many again", func(h *host) {
		h.reaper(complete, "release-brake")
		h.await("one more to go", func() error { return unless(running() < len(jobs), "none has") })
		s.awaitPasses(3, "complete")
		if left := running(); left != len(jobs)-1 {
			h.t.Errorf("%d of %d are left", left, len(jobs))
		}
	})
}
