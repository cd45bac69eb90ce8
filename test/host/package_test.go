package host_test

import (
	"os"
	"os/exec"
	"runtime"
	"testing"

	"reaper/internal/testhost"
)

func TestDebianPackage(t *testing.T) {
	h := boot(t, testhost.Options{WithoutReaper: true})
	// The host has an empty /var/lib, and so a package database of its own.
	h.shell("mkdir -p /var/lib/dpkg/info /var/lib/dpkg/updates; touch /var/lib/dpkg/status")
	const settings = "REAPER_GRACE=0s\nREAPER_KEEP=precious"

	h.step("installing enables nothing", func(h *host) {
		h.installDeb("1.2.0")
		h.expectText("the version", h.reaper(complete, "version").Stdout, "reaper 1.2.0 ")
		h.expectText("the settings' mode and owner", h.run("stat", "--format=%a %U", envFile), "600 root")
		h.run("cmp", envFile, "/usr/share/reaper/reaper.env")
		if conffiles := h.run("dpkg-query", "--show", "--showformat=${Conffiles}", "reaper"); conffiles != "" {
			h.t.Errorf("an upgrade may stop to ask about %s", conffiles)
		}
		h.expectText("the package", h.run("dpkg", "--listfiles", "reaper"),
			"/usr/lib/systemd/system/reaper-sweep.timer", "/usr/share/reaper/nomad.service.d/reaper.conf",
			"/usr/share/reaper/reaper.openvex.json", "/usr/share/man/man1/reaper-sweep.1.gz", "/usr/share/bash-completion/completions/reaper")
		if found := h.shell(`find /etc/systemd /run/systemd /usr/lib/systemd/system/*/ -name '*reaper*'`); found != "" {
			h.t.Errorf("systemd has been told to use:\n%s", found)
		}
	})
	h.step("it removes an orphan", func(h *host) {
		orphan := h.plant(testhost.Seed{Engine: docker, State: "running"})
		h.removesOnly([]string{orphan.Name}, func() { h.sweep(complete) })
	})
	h.step("OpenRC", openRCRunsTheScripts)
	h.step("an upgrade keeps the settings, and restarts the daemon", func(h *host) {
		h.write(envFile, settings)
		h.run("systemctl", "enable", "--now", "/usr/lib/systemd/system/reaper.service")
		h.installDeb("1.2.0-3-gabc1234")

		if got := h.run("cat", envFile); got != settings {
			h.t.Errorf("the settings are now:\n%s", got)
		}
		h.run("dpkg", "--compare-versions", h.run("dpkg-query", "--show", "--showformat=${Version}", "reaper"), "gt", "1.2.0-1")
		page, err := h.fetch(h.insideTransport(), metricsURL)
		h.must(err)
		h.expectText("the daemon's metrics", page, `version="1.2.0-3-gabc1234"`)
	})
	h.step("removing it stops the daemon, and keeps the settings", func(h *host) {
		h.run("dpkg", "--remove", "reaper")
		if state := h.unitProperty("reaper", "ActiveState"); state != "inactive" || h.run("cat", envFile) != settings {
			h.t.Errorf("the daemon is %s, and the settings are:\n%s", state, h.run("cat", envFile))
		}
	})
	h.step("purging it deletes the settings", func(h *host) {
		h.run("dpkg", "--purge", "reaper")
		h.run("test", "!", "-e", envFile)
	})
}

// installDeb builds the package on the machine, and installs it in the host.
func (h *host) installDeb(version string) {
	h.t.Helper()
	build := exec.CommandContext(h.ctx, "../../packaging/build")
	build.Env = append(os.Environ(), "VERSION="+version, "ARCHES="+runtime.GOARCH, "FORMATS=deb", "DIST="+h.DiskPath("/opt/dist"))
	if out, err := build.CombinedOutput(); err != nil {
		h.t.Fatalf("packaging/build: %v\n%s", err, out)
	}
	h.shell("cd /opt/dist; sha256sum --check SHA256SUMS; dpkg --install reaper*.deb")
}
