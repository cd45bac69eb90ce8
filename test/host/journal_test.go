package host_test

import (
	"strings"

	"reaper/internal/testhost"
)

// daemonLogs checks the searches that the manual gives.
func daemonLogs(h *host) {
	orphan := h.plant(testhost.Seed{Engine: docker})
	const snapshot = "/var/lib/reaper/last.json"
	h.run("mkdir", "-p", "/var/lib/reaper")
	s := h.startService("REAPER_SNAPSHOT_FILE=" + snapshot)
	h.awaitCleared(allocOf(orphan))
	s.awaitPasses(2, "complete")
	journal := func(matches string) string { return h.shell("journalctl --sync; journalctl -q -a -o cat " + matches) }

	if all := journal("_PID=" + s.pid); strings.Count(all, "removed container") != 1 {
		h.t.Errorf("the removal is not logged once:\n%s", all)
	}
	h.expectText("the search by short ID", journal("REAPER_ALLOC="+allocOf(orphan)[:8]+" REAPER_OUTCOME=removed"),
		"logs="+testhost.AllocDir+"/"+allocOf(orphan)+"/alloc/logs")
	warnings := journal("-u reaper -p warning")
	if h.expectText("the warnings", warnings, "leftover-directory"); strings.Contains(warnings, `"INFO"`) {
		h.t.Errorf("more than warnings:\n%s", warnings)
	}
	h.decode(h.reaper(complete, "sweep", "--dry-run", "--json", "--from", snapshot)).expect(doomed("forgotten"), orphan.Name)
	h.expectText("the snapshot", h.run("cat", snapshot), `"daemon": true`)

	s.reload("REAPER_MAX_STOPS=7")
	h.expectText("the log", journal("_PID="+s.pid), `"setting":"max-stops","from":"25","to":"7"`)
}
