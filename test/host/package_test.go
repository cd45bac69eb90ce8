package host_test

import (
	"cmp"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"reaper/internal/testhost"
	"reaper/internal/testhost/hosttest"
)

const newDefaults = "REAPER_STOP_PROCESSES=false"

func TestDebianPackage(t *testing.T) {
	hosttest.Require(t)
	if err := testhost.InstallPackages(t.Context(), ansiblePackages...); err != nil {
		t.Fatal(err)
	}
	h := bootForPackages(t)
	deb := h.buildDeb("/opt/dist")

	h.step("installing enables nothing", func(h *host) {
		if said := h.run("dpkg", "--install", deb); strings.Contains(said, newDefaults) {
			h.t.Errorf("a first installation speaks of an upgrade:\n%s", said)
		}
		release := regexp.MustCompile(`(?m)^## (\S+)`).FindStringSubmatch(h.run("cat", "/usr/share/doc/reaper/CHANGELOG.md"))[1]
		h.expectText("the version", h.reaper(complete, "version").Stdout, "reaper "+release+" ")
		h.expectText("the package", h.run("dpkg", "--status", "reaper"), "Version: "+release+"-1\n")
		h.expectText("the settings' mode and owner", h.run("stat", "--format=%a %U", envFile), "600 root")
		h.run("cmp", envFile, "/usr/share/reaper/reaper.env")
		if conffiles := h.run("dpkg-query", "--show", "--showformat=${Conffiles}", "reaper"); conffiles != "" {
			h.t.Errorf("an upgrade may stop to ask about %s", conffiles)
		}
		h.expectText("the package", h.run("dpkg", "--listfiles", "reaper"),
			"/usr/lib/systemd/system/reaper-sweep.timer", "/usr/share/reaper/nomad.service.d/reaper.conf",
			"/usr/share/reaper/reaper.openvex.json", "/usr/share/man/man1/reaper-sweep.1.gz", "/usr/share/bash-completion/completions/reaper")
		h.expectNothingEnabled()
	})
	h.step("it removes an orphan", func(h *host) {
		orphan := h.plant(testhost.Seed{Engine: docker, State: "running"})
		h.removesOnly([]string{orphan.Name}, func() { h.sweep(complete) })
	})
	h.step("enabling reaper is all", enablingIsAll)
	h.step("OpenRC", openRCRunsTheScripts)
	h.step("removing it stops the daemon, and keeps the settings", func(h *host) {
		const settings = "REAPER_KEEP=precious"
		h.write(envFile, settings)
		h.shell("systemctl enable --now reaper; dpkg --remove reaper")
		if state := h.unitProperty("reaper", "ActiveState"); state != "inactive" || h.run("cat", envFile) != settings {
			h.t.Errorf("the daemon is %s, and the settings are:\n%s", state, h.run("cat", envFile))
		}
		h.expectNothingEnabled()
	})
	h.step("purging it deletes the settings", func(h *host) {
		h.run("dpkg", "--purge", "reaper")
		h.run("test", "!", "-e", envFile)
	})
	h.step("Ansible", func(h *host) { ansibleSetsTheHostUp(h, deb) })
	h.step("an upgrade", func(h *host) { upgradeKeepsEverything(h, deb) })
}

// bootForPackages boots a host that has no reaper, a package database of its own, and a systemd that
// sees the units which packages install.
func bootForPackages(t *testing.T) *host {
	h := boot(t, testhost.Options{WithoutReaper: true})
	h.shell(`mkdir -p /var/lib/dpkg/info /var/lib/dpkg/updates; touch /var/lib/dpkg/status
		rm -r /usr/lib/systemd/system/*; touch /usr/lib/systemd/system/.keep
		ln -s /usr/lib/systemd/system /usr/local/lib/systemd/system`)
	return h
}

// buildDeb builds the package on the machine, into a directory of the host, and returns its path there.
func (h *host) buildDeb(dir string, variables ...string) string {
	h.t.Helper()
	build := exec.CommandContext(h.ctx, "../../packaging/build")
	build.Env = slices.Concat(os.Environ(), variables, []string{"ARCHES=" + runtime.GOARCH, "FORMATS=deb", "DIST=" + h.DiskPath(dir)})
	if out, err := build.CombinedOutput(); err != nil {
		h.t.Fatalf("packaging/build: %v\n%s", err, out)
	}
	return h.shell("cd " + dir + "; sha256sum --quiet --check SHA256SUMS; ls $PWD/reaper*.deb")
}

func (h *host) expectNothingEnabled() {
	h.t.Helper()
	if found := h.shell(`find /etc/systemd /run/systemd/system /usr/lib/systemd/system -path '/usr/*/system/*/*reaper*' -o ! -path '/usr/*' -name '*reaper*'`); found != "" {
		h.t.Errorf("systemd has been told to use:\n%s", found)
	}
}

// upgradeKeepsEverything starts from the deb in TESTHOST_OLD_DEB, which "make test-upgrade" builds from
// an earlier commit. Without that, it starts from the working tree under an earlier version.
func upgradeKeepsEverything(h *host, deb string) {
	old := "/opt/old.deb"
	if given := os.Getenv("TESTHOST_OLD_DEB"); given != "" {
		h.must(h.CopyFile(h.ctx, given, old, 0o644))
	} else {
		old = h.buildDeb("/opt/old", "VERSION=0.1.0")
	}
	const settings = "REAPER_GRACE=0s\nREAPER_INTERVAL=200ms\nREAPER_MAX_STOPS=1\nREAPER_REMOVE_DIRS_AFTER=1h"
	h.shell("dpkg --purge reaper; rm -rf /etc/reaper /run/reaper /var/lib/reaper; dpkg --install " + old)
	h.write(envFile, settings)
	stopped := h.plant(testhost.Seed{Engine: docker, State: "running"})
	idle := testhost.NewAllocID()
	h.run("mkdir", "-p", directoryOf(idle)+"/alloc/logs")
	h.run("systemctl", "enable", "--now", "reaper")
	h.awaitCleared(allocOf(stopped))
	held := h.plant(testhost.Seed{Engine: docker, State: "running"})
	s := &service{host: h}
	s.awaitMetric("reaper_brake_engaged", 1)
	waitEnds := func() time.Time {
		explained := h.reaper(complete, "explain", idle).Stdout
		_, until, _ := strings.Cut(explained, "Until")
		end, err := time.Parse(time.RFC3339, strings.Trim(strings.Fields(cmp.Or(until, explained))[0], ","))
		h.must(err)
		return end
	}
	before := waitEnds()
	outlastStuckAfter() // A wait that began again would now end later.

	h.expectText("the upgrade", h.run("dpkg", "--install", deb), newDefaults, "REAPER_REMOVE_SECRETS=false", "REAPER_REPAIR_NETWORKS=false")
	h.run("cmp", "/usr/bin/reaper", "/proc/"+h.unitProperty("reaper", "MainPID")+"/exe")
	s.expectHeld(held)
	s.awaitMetric("reaper_brake_engaged", 1)
	if after, kept := waitEnds(), h.run("cat", envFile); after.Sub(before).Abs() > time.Second || kept != settings {
		h.t.Errorf("the wait was to end at %s, and now ends at %s. The settings are:\n%s", before, after, kept)
	}
	if said := h.run("dpkg", "--install", deb); strings.Contains(said, newDefaults) {
		h.t.Errorf("the next upgrade says it again:\n%s", said)
	}
}
