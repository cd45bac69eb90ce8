package host_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/nomad/api"

	"reaper/internal/testhost"
)

// everyDriver lists jobs that answer on 8080 and the ports after it. Each is named for its driver.
var everyDriver = []string{"docker", "podman", testhost.RawExec, testhost.Exec}

func (h *host) startEveryDriver() []string {
	h.t.Helper()
	jobs := []*api.Job{
		testhost.Web("docker", docker, 8080), testhost.Web("podman", podman, 8081),
		exclusiveWeb(testhost.RawExec, testhost.RawExec, 8082), exclusiveWeb(testhost.Exec, testhost.Exec, 8083),
	}
	for _, job := range jobs {
		testhost.WithLogs(job.TaskGroups[0].Tasks[0])
	}
	allocs := h.start(jobs...)
	for i, alloc := range allocs {
		h.expectServing(8080+i, alloc)
	}
	return allocs
}

// loseStateBy is LoseState, with a script that runs while the agent is stopped.
func (h *host) loseStateBy(script string) {
	h.t.Helper()
	node, err := h.NodeID(h.ctx)
	h.must(err)
	h.must(h.StopAgent(h.ctx))
	h.shell(script)
	h.must(h.ExpireNode(h.ctx, node))
	h.must(h.StartAgent(h.ctx))
}

// expectReplaced waits until the replacement of each of startEveryDriver's allocations answers.
func (h *host) expectReplaced(old []string) (replacements []string) {
	h.t.Helper()
	for i, job := range everyDriver {
		replacements = append(replacements, h.successorOf(job, old[i]))
		h.expectServing(8080+i, replacements[i])
	}
	return replacements
}

func TestTheDaemonLeavesNothingAfterALossOfState(t *testing.T) {
	// Nomad 1.5.6 starts no exec task here.
	h := bootForPodmanJobs(t, testhost.Options{Nomad: testhost.DefaultNomad, ProcessDrivers: true, PodmanLogs: true})
	allocs := h.startEveryDriver()
	s := h.startService(append(everySetting, "REAPER_INTERVAL=1s")...)
	const loseState = "rm -r " + testhost.StateDir
	round := func(name string, loss func(h *host) (script string)) {
		h.step(name, func(h *host) {
			for _, alloc := range allocs {
				h.pidsOf(alloc, "logmon")
			}
			h.loseStateBy(loss(h))
			h.awaitNothingLeft(allocs...)
			allocs = h.expectReplaced(allocs)
		})
	}

	first := allocs
	round("the client's state is deleted", func(*host) string { return loseState })
	h.step("each kind is counted and audited", func(h *host) {
		s := &service{h, s.pid}
		s.awaitMetric(`reaper_item_outcomes_total{kind="directory",outcome="removed"}`, 4)
		s.awaitMetric(`reaper_item_outcomes_total{kind="secrets",outcome="removed"}`, 4)
		s.awaitMetric(`reaper_stops_total{kind="process"}`, 2)
		var lines []string
		for line := range strings.Lines(h.audit()) {
			if strings.Contains(line, first[2]) && strings.Contains(line, "reason=forgotten") {
				lines = append(lines, line)
			}
		}
		h.expectText("the audit log", strings.Join(lines, ""), "stopped process", "stopped helper", "removed secrets", "removed directory")
	})
	round("all of data_dir is deleted", func(*host) string {
		return "grep -o ' " + testhost.AllocDir + "/[^ ]*' /proc/1/mountinfo | sort -r | xargs umount --lazy; rm -r " + testhost.DataDir
	})
	round("all of data_dir is deleted but for the mount points", func(*host) string {
		return "! rm -r " + testhost.DataDir + " 2>/dev/null"
	})
	round("the executors are killed first", func(h *host) string {
		executors := slices.Concat(h.pidsOf(allocs[2], "executor"), h.pidsOf(allocs[3], "executor"))
		return "kill -KILL " + strings.Join(executors, " ") + "; " + loseState
	})
	h.step("no step failed", func(h *host) {
		if audit := h.audit(); strings.Contains(audit, "outcome=failed") {
			h.t.Error(audit)
		}
	})
}

func TestEachSwitchAddsOneKind(t *testing.T) {
	h := bootForPodmanJobs(t, testhost.Options{Nomad: testhost.DefaultNomad, ProcessDrivers: true, PodmanLogs: true})
	allocs := h.startEveryDriver()
	contained, native, raw := allocs[:2], allocs[2:], allocs[2]
	h.shell("for d in " + testhost.AllocDir + "/*/web; do echo hush >$d/secrets/token; done; head -c 3M /dev/urandom >" + directoryOf(raw) + "/alloc/data/file")
	h.must(h.LoseState(h.ctx, everyDriver...))

	h.step("what holds back every kind", func(h *host) {
		h.keepsRemains(allocs, func() {
			r := h.sweepEverything(complete, "--dry-run")
			r.expectIn(processEntries, decision{"stop", "forgotten", ""}, native...)
			r.expectIn(helperEntries, decision{"stop", "forgotten", ""}, allocs...)
			r.expectIn(secretEntries, doomed("forgotten"), allocs...)
			r.expectIn(directoryEntries, doomed("forgotten"), allocs...)

			h.sweepEverything(complete, "--keep=*").expectEveryKind(kept("keep-pattern"), native...)
			h.sweepEverything(complete, "--grace=1h").expectEveryKind(kept("young"), native...)
			h.sweepEverything(complete, h.plantAtOnce(docker))
			h.writeForStep("/etc/reaper/paused", "")
			h.sweepEverything(complete).expectEveryKind(kept("paused"), native...)
		})
	})
	h.step("the table, explain and a snapshot show every kind", func(h *host) {
		words := []string{"process", "logmon", "secrets", "directory", "switched-off"}
		h.expectText("the table", h.reaper(complete, "sweep", "--grace=0s", "--dry-run", noProcesses).Stdout, append(words, raw[:8])...)
		explained := h.reaper(complete, "explain", "--grace=0s", noProcesses, raw[:8]).Stdout
		h.expectText("explain", explained, append(words, "8082", "--stop-processes")...)
		h.write("/opt/snapshot.json", h.reaper(complete, "snapshot").Stdout)
		r := h.sweepEverything(complete, "--dry-run", "--from=/opt/snapshot.json")
		r.expectIn(processEntries, decision{"stop", "forgotten", ""}, native...)
		r.expectIn(directoryEntries, doomed("forgotten"), allocs...)
	})
	h.step("with every switch off", func(h *host) {
		h.keepsRemains(native, func() {
			s := h.startService("REAPER_STOP_PROCESSES=false", "REAPER_REMOVE_SECRETS=false")
			h.awaitCleared(contained...)
			for _, alloc := range contained {
				h.await("its helpers to go", func() error { return unless(len(h.remains(alloc, "helper")) == 0, "some run") })
			}
			s.awaitMetric(`reaper_items{action="keep",kind="process",reason="switched-off"}`, 2)
			h.await("the gauges", func() error {
				got := s.scrape()
				return unless(got["reaper_leftover_directory_bytes"] >= 3<<20 && got["reaper_leftover_helper_memory_bytes"] >= 1<<20, "one is too low")
			})

			r := h.sweepLeftovers(complete)
			r.expectIn(processEntries, kept("switched-off"), native...)
			r.expectIn(helperEntries, kept("tasks-kept"), native...)
			r.expectIn(secretEntries, kept("switched-off"), contained...)
			r.expectIn(directoryEntries, kept("switched-off"), contained...)
			r.expectFindingSays("leftover-process", raw, "process "+h.pidsOf(raw, "task")[0], "8082")
			r.expectFindingSays("leftover-process", allocs[3], "8083")
			r.expectFindingSays("leftover-helpers", raw, "logmon", "MiB")
			for _, alloc := range allocs {
				r.expectFindingSays("leftover-secrets", alloc, "/web/secrets")
				r.expectFindingSays("leftover-directory", alloc, directoryOf(alloc))
				h.run("test", "-s", directoryOf(alloc)+"/web/secrets/token")
			}
		})
		h.expectServing(8082, raw)
	})
	h.step("--stop-processes", func(h *host) {
		r := h.sweepLeftovers(complete, "--stop-processes")
		r.expectIn(processEntries, stoppedAs("forgotten"), native...)
		r.expectIn(helperEntries, stoppedAs("forgotten"), native...)
		for _, alloc := range allocs {
			if left := h.remains(alloc, "task", "helper", "cgroup"); len(left) > 0 {
				h.t.Errorf("left: %q", left)
			}
			h.run("test", "-s", directoryOf(alloc)+"/web/secrets/token")
		}
	})
	h.step("--remove-secrets", func(h *host) {
		h.sweepLeftovers(complete, "--remove-secrets", raw).expectIn(secretEntries, removed("forgotten"), raw)
		// prestart does the rest, but only on the servers' word.
		h.must(h.StopAgent(h.ctx))
		h.keepsRemains(allocs, func() { h.prestart(complete, append(everySwitch, "--remove-secrets")...) })
		h.prestart(complete, "--remove-secrets", "--nomad-addr="+h.ServerURL())
		h.must(h.StartAgent(h.ctx))
		if left := h.shell("find " + testhost.AllocDir + " -name token; findmnt --list | grep -E '/(secrets|private) ' || true"); left != "" {
			h.t.Errorf("left: %s", left)
		}
		h.run("test", "-s", directoryOf(raw)+"/alloc/data/file")
	})
	h.step("--remove-dirs-after", func(h *host) {
		h.configure()
		h.sweepLeftovers(complete, "--remove-dirs-after=0").expectIn(directoryEntries, removed("forgotten"), allocs...)
		h.expectNothingLeft(allocs...)
		if r := h.sweepLeftovers(complete); len(r.Findings) > 0 {
			h.t.Errorf("findings: %+v", r.Findings)
		}
	})
}

// expectEveryKind checks the decision on all that allocations of a process driver leave.
func (r leftoverReport) expectEveryKind(want decision, allocs ...string) {
	r.t.Helper()
	for _, array := range []string{processEntries, helperEntries, secretEntries, directoryEntries} {
		r.expectIn(array, want, allocs...)
	}
}
