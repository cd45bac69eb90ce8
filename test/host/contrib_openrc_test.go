package host_test

import (
	"os"
	"strings"

	"reaper/internal/testhost"
	"reaper/test/contrib/debian"
)

// nomadForOpenRC stands in for Alpine's service. It notes what the agent finds when it starts.
const nomadForOpenRC = `#!/sbin/openrc-run
start() {
	docker ps --all --format '{{.Names}}' >/run/found-by-nomad
	systemctl start nomad
}
`

// openRCRunsTheScripts lays Debian's OpenRC over the host, beside systemd, and enters a runlevel.
func openRCRunsTheScripts(h *host) {
	root, err := debian.Unpack(h.ctx, "openrc", "librc1", "libeinfo1")
	h.must(err)
	h.must(os.CopyFS(h.DiskPath("/opt/openrc"), os.DirFS(root)))
	h.shell(`cd /opt/openrc
		for dir in bin lib sbin usr/*; do [ ! -d $dir ] || cp -R $dir /usr/; done
		rm -rf /etc/init.d /etc/runlevels; mkdir -p /etc/runlevels/default /run/openrc
		echo default >/run/openrc/softlevel`)
	h.undo("rm -r /etc/init.d/* /etc/runlevels /run/openrc")
	h.write("/etc/init.d/nomad", nomadForOpenRC)
	h.write("/etc/init.d/reaper", h.contribFile("openrc/reaper"))
	h.write("/etc/init.d/reaper-prestart", h.contribFile("openrc/reaper-prestart"))
	h.shell("for service in nomad reaper reaper-prestart; do rc-update add $service default; done")
	h.configure()
	h.must(h.StopAgent(h.ctx))
	leftover := h.plant(testhost.Seed{Engine: docker})

	h.shell("openrc default >/var/log/openrc.log 2>&1 || { cat /var/log/openrc.log >&2; exit 1; }")

	if found := h.run("cat", "/run/found-by-nomad"); strings.Contains(found, leftover.Name) {
		h.t.Errorf("Nomad started before prestart had removed %s:\n%s", leftover.Name, h.run("cat", "/var/log/openrc.log"))
	}
	h.must(h.AwaitAgent(h.ctx))
	h.awaitCleared(h.plantAtOnce(podman))

	h.run("rc-service", "reaper", "reload")
	h.await("the reload", func() error {
		return unless(strings.Contains(h.run("cat", "/var/log/reaper.log"), reloaded), "it is not logged")
	})
	h.run("rc-service", "reaper", "stop")
	if _, err := h.fetch(h.insideTransport(), metricsURL); err == nil {
		h.t.Error("the daemon outlived its service")
	}

	// A prestart that fails must not count as a failed service.
	h.configure("REAPER_GRACE=soon")
	h.expectText("the output", h.shell("rc-service reaper-prestart restart 2>&1"), "not complete")
	h.run("rc-service", "reaper-prestart", "status")
}
