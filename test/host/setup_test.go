package host_test

import (
	"encoding/json"
	"slices"
	"strings"

	"reaper/internal/testhost"
)

// enablingIsAll needs the package installed. The daemon is stopped while the steps look at prestart,
// or it would get there first.
func enablingIsAll(h *host) {
	h.write(envFile, "REAPER_GRACE=0s\n")
	h.run("systemctl", "enable", "--now", "reaper")
	h.expectVerdicts("daemon ok", "prestart ok", "mode ok")
	h.run("systemctl", "stop", "reaper")
	// expectRuns counts the passes of prestart that a script leads to, by their tables.
	expectRuns := func(h *host, want int, script string) {
		h.t.Helper()
		count := func() int { return strings.Count(h.shell("journalctl --sync; journalctl --output=cat"), " Settings: ") }
		before := count()
		h.shell(script)
		if got := count() - before; got != want {
			h.t.Errorf("prestart ran %d times, want %d:\n%s", got, want, h.run("journalctl", "--lines=20"))
		}
	}
	dropIn := func(h *host, name, text string) {
		h.must(h.WriteUnit(h.ctx, name, []byte(text)))
		h.undo("rm -r " + testhost.UnitDir + "/" + strings.Split(name, "/")[0] + "; systemctl daemon-reload")
	}
	leftover := h.plant(testhost.Seed{Engine: docker})

	h.step("in observe mode, prestart changes nothing", func(h *host) {
		dropIn(h, "reaper.service.d/observe.conf", "[Service]\nEnvironment=REAPER_DRY_RUN=true\n")
		h.changesNothing(func() { expectRuns(h, 1, "systemctl restart nomad") })
	})
	h.step("it does not run if what Nomad requires has failed", func(h *host) {
		dropIn(h, "disk.service", "[Service]\nType=oneshot\nExecStart=sh -c 'sleep 1; false'\n")
		dropIn(h, "nomad.service.d/disk.conf", "[Unit]\nRequires=disk.service\nAfter=disk.service\n")
		h.changesNothing(func() {
			expectRuns(h, 0, "! systemctl restart nomad; while systemctl list-jobs | grep -q reaper-prestart; do sleep 0.1; done")
		})
	})
	h.step("it runs after all that Nomad waits for, and before Nomad", func(h *host) {
		dropIn(h, "disk.service", "[Service]\nType=oneshot\nExecStart=sh -c 'sleep 1; docker inspect "+leftover.Name+"'\n")
		dropIn(h, "nomad.service.d/disk.conf", "[Unit]\nRequires=disk.service\nAfter=disk.service\n"+
			"[Service]\nExecStartPre=sh -c '! docker inspect "+leftover.Name+"'\n")
		h.removesOnly([]string{leftover.Name}, func() { expectRuns(h, 1, "systemctl start nomad") })
	})
	h.step("it runs when systemd restarts a crashed agent", func(h *host) {
		dropIn(h, "nomad.service.d/restart.conf", "[Service]\nRestart=on-failure\n")
		expectRuns(h, 1, `systemctl kill --kill-who=main --signal=KILL nomad
			timeout 60 sh -c 'until systemctl show nomad | grep -c -x -e NRestarts=1 -e SubState=running | grep -qx 2; do sleep 0.1; done'`)
	})
	h.step("beside the drop-in, it runs once", func(h *host) {
		dropIn(h, "nomad.service.d/reaper.conf", h.run("cat", "/usr/share/reaper/nomad.service.d/reaper.conf"))
		expectRuns(h, 1, "systemctl restart nomad")
	})
	h.step("disabling reaper turns it off", func(h *host) {
		expectRuns(h, 0, "systemctl disable --now reaper; systemctl restart nomad")
		h.must(h.AwaitAgent(h.ctx))
		h.expectVerdicts("daemon warn", "prestart warn")
	})
}

// expectVerdicts looks in the JSON of doctor for checks, each given as its name and its result.
func (h *host) expectVerdicts(want ...string) {
	h.t.Helper()
	var report struct {
		OK     bool
		Checks []struct{ Name, Result string }
	}
	text := h.reaper(complete, "doctor", "--json").Stdout
	h.must(json.Unmarshal([]byte(text), &report))
	for _, check := range report.Checks {
		want = slices.DeleteFunc(want, func(line string) bool { return line == check.Name+" "+check.Result })
	}
	if len(want) > 0 || !report.OK {
		h.t.Errorf("doctor lacks %q:\n%s", want, text)
	}
}
