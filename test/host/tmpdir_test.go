package host_test

import (
	"testing"

	"reaper/internal/testhost"
)

// A full disk is when an operator most wants orphans gone. The copy of state.db can then be
// created in TMPDIR, but not written.
func TestSweepWithTemporaryDirectoryFull(t *testing.T) {
	h := boot(t, testhost.Options{})
	live := h.start(idle("live", docker))[0]
	h.shell("mkdir /run/tiny; mount -t tmpfs -o size=8k tmpfs /run/tiny")

	for _, room := range []struct{ name, filler string }{{"no room", "8192"}, {"room for part of the copy", "4096"}} {
		h.step(room.name, func(h *host) {
			h.shell("head -c " + room.filler + " /dev/zero >/run/tiny/filler")
			orphan := h.plant(testhost.Seed{Engine: docker, State: "running"})
			h.removesOnly([]string{orphan.Name}, func() {
				result, err := h.Exec(h.ctx, "env", "TMPDIR=/run/tiny", "reaper", "sweep", "--json", "--grace=0s")
				h.must(err)
				if result.ExitCode != complete {
					h.t.Errorf("exit %d: %s", result.ExitCode, result.Stderr)
				}
				r := h.decode(result)
				r.expect(removed("forgotten"), orphan.Name)
				r.expect(kept("live"), live)
			})
		})
	}
}
