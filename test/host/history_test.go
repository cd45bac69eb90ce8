package host_test

import (
	"encoding/json"
	"regexp"
	"strings"
	"testing"

	"reaper/internal/testhost"
)

const historyFile = "/var/lib/reaper/history.jsonl"

// history is what "reaper history --json" promises to scripts.
type history struct {
	Allocations []struct {
		AllocID           string `json:"alloc_id"`
		Job               string
		Reasons, Commands []string
	}
	Totals struct {
		Freed   int `json:"freed_bytes"`
		Repairs int
		Down    float64 `json:"down_seconds"`
	}
}

func (h *host) history(args ...string) (read history) {
	h.t.Helper()
	h.must(json.Unmarshal([]byte(h.reaper(complete, append([]string{"history", "--json"}, args...)...).Stdout), &read))
	return read
}

func TestTheMorningAfter(t *testing.T) {
	h := boot(t, testhost.Options{})
	const password = "correct-horse-battery"
	job := testhost.Web("shop", docker, 8080)
	job.TaskGroups[0].Tasks[0].Env = map[string]string{"PASSWORD": password}
	orphan := h.abandon(job)[0]
	live := h.start(testhost.Web("api", docker, 8081))[0]
	h.shell("cd " + directoryOf(orphan) + "; echo " + password + " >web/secrets/token; head -c 3M /dev/urandom >alloc/logs/big")

	h.step("a dry run leaves no history", func(h *host) {
		h.sweepEverything(complete, "--dry-run")
		h.expectText("history", h.reaper(complete, "history").Stdout, "Nothing was done in the last 24h.")
	})
	h.step("a sweep, the daemon and prestart each do something", func(h *host) {
		if table := h.reaper(complete, "sweep", "--grace=0s", "--remove-dirs-after=0").Stdout; strings.Contains(table, "cgroup") {
			h.t.Errorf("the table speaks of a cgroup:\n%s", table)
		}
		h.expectNothingLeft(orphan)
		s := h.startService("REAPER_INTERVAL=1s")
		h.must(h.RestartDocker(h.ctx, live))
		s.awaitMetric(`reaper_changes_total{command="run",kind="repair",outcome="repaired"}`, 1)
		h.expectServing(8081, live)
		h.run("iptables", "-t", "nat", "-F", "CNI-HOSTPORT-DNAT")
		s.awaitMetric(`reaper_changes_total{command="run",kind="repair",outcome="repaired"}`, 2)
		h.run("systemctl", "stop", "reaper")
		h.installDropIn()
		h.rebootUnnoticed()
		h.expectServing(8081, live)
	})
	h.step("after a reboot, each allocation has a line", func(h *host) {
		text := h.reaper(complete, "history").Stdout
		h.t.Log("\n" + text)
		want := `^TIME .*\n.* ` + orphan[:8] + ` +shop +forgotten +sweep +.*removed 2 containers.* 1 directory.*; freed 3.*MiB\n` +
			`.* ` + live[:8] + ` +api +lost-interface,lost-path,unwired +daemon,prestart +repaired 1 network \(2 times\); .*; down for \w+\n\n` +
			`2 allocations in the last 24h\. Freed 3.*MiB\. Repaired 2 networks, down for \w+ in all and \w+ at the longest\.\n$`
		if !regexp.MustCompile(want).MatchString(text) || strings.Contains(text, "process") {
			h.t.Errorf("want %s", want)
		}
		if totals := h.history().Totals; totals.Freed < 3<<20 || totals.Repairs != 2 || totals.Down <= 0 || totals.Down > 120 {
			h.t.Errorf("the totals are %+v", totals)
		}
		for _, word := range []string{"shop", orphan[:8]} {
			if found := h.history(word).Allocations; len(found) != 1 || found[0].AllocID != orphan {
				h.t.Errorf("%s means %+v", word, found)
			}
		}
		if found := h.history("--since=1ms").Allocations; len(found) > 0 {
			h.t.Errorf("in the last millisecond: %+v", found)
		}
		h.expectText("the file", h.shell("stat --format='%a %U' "+historyFile+"; grep -c "+password+" "+historyFile+" || true"), "600 root\n0")
		refused, err := h.Exec(h.ctx, "setpriv", "--reuid=65534", "reaper", "history", "--env-file=/dev/null")
		h.must(err)
		if refused.ExitCode != incomplete || !strings.Contains(refused.Stderr, "run reaper as root") {
			h.t.Errorf("another user gets %+v", refused)
		}
	})
	h.step("explain knows an allocation of which nothing is left", func(h *host) {
		h.must(h.Forget(h.ctx, orphan))
		for _, word := range []string{"shop", orphan[:8], "web-" + orphan} {
			h.expectText("explain "+word, h.reaper(complete, "explain", word).Stdout, "History of allocation "+orphan, "stop/lost", "removed directory")
		}
		h.t.Log("\n" + h.reaper(complete, "explain", "shop").Stdout)
		h.reaper(badUsage, "explain", "unheard-of")
	})
	h.step("the metrics count what the others did", func(h *host) {
		scraped := h.startService().scrape()
		h.must(scraped.check(`reaper_changes_total{command="prestart",kind="network",outcome="released"}`, 1))
		h.must(scraped.check(`reaper_changes_total{command="sweep",kind="directory",outcome="removed"}`, 1))
	})

	// sweepOne removes an orphan with a sweep that must be complete.
	sweepOne := func(h *host) (alloc string) {
		alloc = h.plantAtOnce(docker)
		h.removesOnly([]string{alloc}, func() { h.sweep(complete) })
		return alloc
	}
	expectKnown := func(h *host, alloc string) {
		h.t.Helper()
		if found := h.history(alloc).Allocations; len(found) != 1 {
			h.t.Errorf("the history of %s is %+v", alloc, found)
		}
	}
	h.step("a damaged file stops no pass", func(h *host) {
		h.shell("printf '\\0\\0{\"version\":1,\"comm' >>" + historyFile)
		expectKnown(h, sweepOne(h))
		expectKnown(h, orphan)
		h.expectText("the warning", h.reaper(complete, "history").Stderr, "passed over 1 line")
		h.shell("rm " + historyFile + "; mkdir " + historyFile)
		sweepOne(h)
	})
	h.step("nor does a full disk, which loses nothing", func(h *host) {
		h.shell("mount -t tmpfs -o size=64k full /var/lib/reaper; head -c 64k /dev/zero >/var/lib/reaper/filler")
		h.undo("umount /var/lib/reaper")
		alloc := sweepOne(h)
		expectKnown(h, alloc)
		h.run("rm", "/var/lib/reaper/filler")
		h.startService().awaitMetric(`reaper_changes_total{command="sweep",kind="container",outcome="removed"}`, 1)
		h.shell("grep -q " + alloc + " " + historyFile + "; test ! -e /run/reaper/history.jsonl")
	})
}
