package doctor

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"reaper/internal/config"
)

const systemctlTimeout = 10 * time.Second

// serviceChecks asks the host's init whether reaper runs by itself, and before Nomad starts.
func serviceChecks(ctx context.Context) []Check {
	switch {
	case found("/run/systemd/system"):
		units, err := showUnits(ctx, "reaper.service", "reaper-sweep.timer", "nomad.service")
		installed, unasked := config.PrestartInstalled(ctx)
		if err = cmp.Or(err, unasked); err != nil {
			return []Check{{Warning, "daemon", "systemd could not be asked: " + err.Error(), `see "systemctl status reaper"`}}
		}
		return []Check{daemonCheck(units[0], units[1]), prestartCheck(installed, units[2])}
	case found("/run/openrc"):
		return []Check{openRCCheck("/", "daemon", "reaper"), openRCCheck("/", "prestart", "reaper-prestart")}
	}
	return []Check{{Warning, "daemon", "neither systemd nor OpenRC runs here", `check yourself that "reaper run" is started at boot, and "reaper prestart" before Nomad`}}
}

// found reports whether any file matches the pattern.
func found(pattern string) bool {
	files, _ := filepath.Glob(pattern) // The patterns are constants.
	return len(files) > 0
}

// unit is a systemd unit's properties.
type unit map[string]string

func (u unit) active() bool  { return u["ActiveState"] == "active" || u["ActiveState"] == "reloading" }
func (u unit) enabled() bool { return u["UnitFileState"] == "enabled" }

func showUnits(ctx context.Context, names ...string) ([]unit, error) {
	ctx, cancel := context.WithTimeout(ctx, systemctlTimeout)
	defer cancel()
	args := append([]string{"show", "--property=LoadState,ActiveState,UnitFileState,NeedDaemonReload"}, names...)
	out, err := exec.CommandContext(ctx, "systemctl", args...).Output()
	if err != nil {
		return nil, fmt.Errorf("systemctl show: %w", err)
	}
	var units []unit
	for block := range strings.SplitSeq(string(out), "\n\n") {
		u := unit{}
		for line := range strings.SplitSeq(block, "\n") {
			name, value, _ := strings.Cut(line, "=")
			u[name] = value
		}
		units = append(units, u)
	}
	if len(units) != len(names) {
		return nil, fmt.Errorf("systemctl show described %d of %d units", len(units), len(names))
	}
	return units, nil
}

func daemonCheck(service, timer unit) Check {
	const name = "daemon"
	inUse, unitName := service, "reaper.service"
	if timer.active() && !service.active() {
		inUse, unitName = timer, "reaper-sweep.timer"
	}
	switch {
	case inUse.active() && inUse.enabled():
		return Check{OK, name, unitName + " is active and enabled", ""}
	case inUse.active():
		return Check{Warning, name, unitName + " is active, but will not start after a reboot", run("systemctl enable " + unitName)}
	case service["LoadState"] == "not-found":
		return Check{Warning, name, "reaper.service is not installed, so nothing is removed until you run a sweep", `install the package, or run "make install"`}
	case service["ActiveState"] == "inactive":
		return Check{Warning, name, "reaper.service is not running, so nothing is removed until you run a sweep", run("systemctl enable --now reaper")}
	}
	return Check{Warning, name, "reaper.service is in the state " + service["ActiveState"], `see "journalctl -u reaper -e"`}
}

func prestartCheck(installed bool, nomad unit) Check {
	const name = "prestart"
	switch {
	case installed:
		return Check{OK, name, "it runs before every start of nomad.service", ""}
	case nomad["LoadState"] == "not-found":
		return Check{Warning, name, "there is no nomad.service to check", `give the unit that starts Nomad the line "ExecStartPre=-/usr/bin/reaper prestart"`}
	case nomad["NeedDaemonReload"] == "yes":
		return Check{Warning, name, "it does not run before nomad.service, which has changed on disk", run("systemctl daemon-reload")}
	}
	return Check{Warning, name, "it does not run before nomad.service, so a reboot can leave allocations without a network", run("systemctl enable reaper-prestart")}
}

func openRCCheck(root, name, service string) Check {
	// The entry is a link, which Lstat finds wherever it leads.
	_, err := os.Lstat(filepath.Join(root, "run/openrc/started", service))
	switch {
	case !found(filepath.Join(root, "etc/runlevels/*", service)):
		return Check{Warning, name, "the service " + service + " is in no runlevel", run("rc-update add " + service)}
	case err != nil && name == "daemon":
		return Check{Warning, name, "the service " + service + " is not started", run("rc-service " + service + " start")}
	}
	return Check{OK, name, "OpenRC runs the service " + service, ""}
}

// journalChecks warns if the audit log would be lost at a reboot. journald deletes its files under
// /run once it has moved to the disk.
func journalChecks(root string) []Check {
	const name = "journal"
	switch {
	case !found(filepath.Join(root, "run/systemd/journal/socket")):
		return nil
	case found(filepath.Join(root, "var/log/journal/*/system.journal")) && !found(filepath.Join(root, "run/log/journal/*/system.journal")):
		return []Check{{OK, name, "it is on disk, so the audit log survives a reboot", ""}}
	}
	return []Check{{Warning, name, "it is not on disk, so a reboot loses the audit log unless that is forwarded",
		`set Storage=persistent in journald.conf, and run "systemctl restart systemd-journald" and "journalctl --flush"`}}
}
