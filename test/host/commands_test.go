package host_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"reaper/internal/testhost"
)

func TestLookingWithoutActing(t *testing.T) {
	h := boot(t, testhost.Options{})
	const password = "correct-horse-battery"
	job := testhost.Web("old", docker, 8080)
	job.TaskGroups[0].Tasks[0].Env = map[string]string{"PASSWORD": password}
	orphan := h.abandon(job)[0]
	live := h.start(testhost.Web("live", docker, 8081))[0]
	planted := h.plant(testhost.Seed{Engine: podman})
	h.write(envFile, "REAPER_GRACE=0s\n")

	h.changesNothing(func() {
		h.step("explain", func(h *host) {
			for _, name := range []string{orphan, orphan[:8], "web-" + orphan} {
				h.expectText("explain "+name, h.reaper(complete, "explain", name).Stdout, "forgotten", "lost", testhost.AllocDir)
			}
			h.expectText("explain", h.reaper(complete, "explain", orphan).Stdout, h.traces(orphan).Address())
			h.expectText("explain", h.reaper(complete, "explain", planted.ID[:12]).Stdout, "forgotten", planted.Name)
			h.expectText("explain", h.reaper(complete, "explain", live).Stdout, "live", "running")
			h.expectText("explain", h.reaper(complete, "explain", "--grace=1h", orphan).Stdout, "young", "--grace")
		})
		h.step("doctor", func(h *host) {
			h.expectText("doctor", h.reaper(complete, "doctor").Stdout,
				"/etc/nomad.d", envFile, "127.0.0.1:4646", testhost.AllocDir, "state.db", "docker.sock", podman.Socket(), testhost.CNIPath)
			h.expectText("doctor", h.reaper(incomplete, "doctor", "--podman-socket=unix:///run/absent.sock").Stdout, "/run/absent.sock")
		})
		h.step("a snapshot replays with no source to ask", func(h *host) {
			snapshot := h.reaper(complete, "snapshot").Stdout
			if strings.Contains(snapshot, password) {
				h.t.Error("the snapshot has a task's environment")
			}
			h.write("/tmp/snapshot.json", snapshot)
			direct := h.sweep(complete, "--dry-run")
			direct.expect(doomed("forgotten"), orphan, planted.Name)

			// With no network and an empty /run, neither Nomad nor an engine is in reach.
			result, err := h.Exec(h.ctx, "unshare", "--net", "--mount", "sh", "-ec",
				"mount -t tmpfs tmpfs /run; reaper sweep --json --dry-run --from /tmp/snapshot.json")
			h.must(err)
			if diff := cmp.Diff(direct.decisions(), h.decode(result).decisions()); diff != "" {
				h.t.Errorf("decisions (-direct +replayed):\n%s", diff)
			}
			h.reaper(badUsage, "sweep", "--from", "/tmp/snapshot.json")
		})
	})
}

// The journal must answer "who removed my container, and why?"
func TestAuditTrail(t *testing.T) {
	h := boot(t, testhost.Options{})
	orphan := h.abandon(testhost.Web("shop", docker, 8080))[0]
	task, pause := h.awaitContainer("web-"+orphan, "running"), h.awaitContainer(testhost.PauseName(orphan), "running")
	failed := h.plant(testhost.Seed{Engine: podman, Script: "exit 42", Volumes: []string{"/data"}})
	volume := h.run("podman", "volume", "ls", "--quiet")

	h.sweep(complete, "--dry-run")
	if trail := h.audit(); trail != "" {
		t.Fatalf("a dry run left an audit trail:\n%s", trail)
	}
	h.run("env", "SUDO_USER=alice", "reaper", "sweep", "--grace=0s")

	trail := strings.Split(h.audit(), "\n")
	about := func(word string) []string {
		return slices.DeleteFunc(slices.Clone(trail), func(line string) bool { return !strings.Contains(line, word) })
	}
	// An intent and an outcome for each stop, removal and release.
	for what, test := range map[string]struct {
		lines []string
		least int
		words []string
	}{
		"the task":            {about(task.ID), 4, []string{orphan, "shop", "default", testhost.Image, "forgotten", "lost", "alice"}},
		"the pause container": {about(pause.ID), 2, []string{orphan, "forgotten", "alice"}},
		"the network":         {about("release"), 2, []string{orphan, "forgotten", "alice"}},
		"the exited task":     {about(failed.ID), 2, []string{allocOf(failed), "=42", volume, "alice"}},
	} {
		text := strings.Join(test.lines, "\n")
		if len(test.lines) < test.least {
			t.Errorf("%d lines about %s, want at least %d:\n%s", len(test.lines), what, test.least, text)
		}
		h.expectText("the trail of "+what, text, test.words...)
	}
}

// audit is what an operator sees with "journalctl -t reaper". It leaves out what a unit printed,
// which systemd files under the same tag.
func (h *host) audit() string {
	h.t.Helper()
	h.run("journalctl", "--sync")
	return h.run("journalctl", "--quiet", "--all", "--output=cat", "-t", "reaper", "_TRANSPORT=journal", "_TRANSPORT=syslog")
}

func (r *report) decisions() []string {
	var lines []string
	for _, e := range slices.Concat(r.Containers, r.Networks) {
		lines = append(lines, fmt.Sprint(e.AllocID, " ", e.ID, " ", e.Action, " ", e.Reason))
	}
	for _, f := range r.Findings {
		lines = append(lines, f.AllocID+" "+f.Code)
	}
	return lines
}
