package host_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"reaper/internal/testhost"
)

// next returns the command that the finding advises.
func (r *report) next(code, alloc string) string {
	r.t.Helper()
	i := slices.IndexFunc(r.Findings, func(f finding) bool { return f.Code == code && f.AllocID == alloc })
	if i < 0 {
		r.t.Fatalf("no finding %s for %s among %+v", code, alloc, r.Findings)
	}
	return r.Findings[i].Next
}

func TestAdvice(t *testing.T) {
	h := boot(t, testhost.Options{})

	h.step("followed, it brings a system job back", func(h *host) {
		task := testhost.Task("web", docker, testhost.Serve)
		task.ShutdownDelay = 3 * time.Second // It still has its port when the job is evaluated.
		alloc := h.start(testhost.Bridged(testhost.System("agent", task), 8080))[0]
		h.run("docker", "stop", testhost.PauseName(alloc))
		outlastStuckAfter()
		r := h.sweep(complete)
		h.reaper(findings, "sweep", "--dry-run", "--grace=0s", "--fail-on-findings")
		h.reaper(complete, "sweep", "--dry-run", "--grace=0s", "--check")
		h.expectText("explain", strings.SplitN(h.reaper(complete, "explain", "--grace=0s", "agent").Stdout, "\n", 2)[0], "network-lost")

		// Nomad exits with 2 if it cannot place the replacement at once.
		h.shell(r.next("network-lost", alloc) + " || test $? = 2")
		var replacement string
		h.await("a replacement", func() error {
			replacement = h.running("agent")
			return unless(replacement != alloc, "there is none")
		})
		h.expectServing(8080, replacement)
	})
	h.step("pasted from any output, it runs nothing else", func(h *host) {
		job := testhost.System("odd", testhost.Task("main", docker, testhost.Idle))
		job.ID, job.Name = new("a';>PASTED;'b"), new("a';touch PASTED;'b")
		alloc := h.start(testhost.Bridged(job, 0))[0]
		h.run("docker", "stop", testhost.PauseName(alloc))
		outlastStuckAfter()
		s := h.startService("REAPER_LOG_FORMAT=text")
		s.awaitMetric(`reaper_findings{code="network-lost"}`, 1)
		s.awaitPasses(1, "complete")
		_, logged, _ := strings.Cut(h.shell("journalctl --sync; journalctl -o cat -p warning _PID="+s.pid+" | grep network-lost"), " next=")
		_, shown, _ := strings.Cut(h.reaper(complete, "sweep", "--grace=0s").Stdout, "next: ")
		shown, _, _ = strings.Cut(shown, "\n")
		for _, command := range []string{strings.Split(logged, `"`)[1], shown, h.sweep(complete).next("network-lost", alloc)} {
			h.expectText("the command", command, alloc)
			h.shell("mkdir -p /tmp/paste; cd /tmp/paste; " + command + " || true; test ! -e PASTED")
		}
	})
}
