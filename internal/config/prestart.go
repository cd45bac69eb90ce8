package config

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/godbus/dbus/v5"
)

// PrestartInstalled reports whether the host's init runs "reaper prestart" before it starts Nomad:
// by reaper-prestart.service, by an ExecStartPre of nomad.service, or by OpenRC's service. It starts no process.
func PrestartInstalled(ctx context.Context) (installed bool, err error) {
	if runlevels, _ := filepath.Glob("/etc/runlevels/*/reaper-prestart"); len(runlevels) > 0 { // The pattern is valid.
		return true, nil
	}
	err = withSystemd(ctx, func(connection *dbus.Conn) error {
		const name = "reaper-prestart.service"
		var wanted []string
		var lines []execLine
		var state string
		nomad := unitObject(connection, "nomad.service")
		err := errors.Join(nomad.StoreProperty(unitProperty+"Wants", &wanted), nomad.StoreProperty(serviceProperty+"ExecStartPre", &lines),
			unitObject(connection, name).StoreProperty(unitProperty+"LoadState", &state))
		runsIt := func(line execLine) bool { return strings.Contains(strings.Join(line.Args, " "), "reaper prestart") }
		installed = slices.ContainsFunc(lines, runsIt) || slices.Contains(wanted, name) && state == "loaded"
		return err
	})
	if err != nil {
		return false, fmt.Errorf("ask systemd what runs before nomad.service: %w", err)
	}
	return installed, nil
}
