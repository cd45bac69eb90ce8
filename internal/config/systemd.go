package config

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/godbus/dbus/v5"
	"github.com/hashicorp/go-envparse"

	"reaper/internal/limit"
)

const systemdTimeout = 10 * time.Second

// SystemdServices asks systemd how it starts reaper's units, whether or not they run. There are
// none without systemd, or for a user who has no way to ask it.
func SystemdServices(ctx context.Context) (services []Service, err error) {
	err = withSystemd(ctx, func(connection *dbus.Conn) error {
		for _, name := range []string{"reaper.service", "reaper-sweep.service"} {
			service, err := readUnit(connection, name)
			if err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
			if len(service.Args) > 0 {
				services = append(services, service)
			}
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("ask systemd what reaper's services keep: %w", err)
	}
	return services, nil
}

// withSystemd calls ask, unless there is no systemd or this user has no way to reach it.
func withSystemd(ctx context.Context, ask func(*dbus.Conn) error) error {
	if _, err := os.Stat("/run/systemd/system"); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, systemdTimeout)
	defer cancel()
	connection, err := connectToSystemd(ctx)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	defer func() { _ = connection.Close() }()
	return ask(connection)
}

// connectToSystemd makes a connection that ends with ctx.
func connectToSystemd(ctx context.Context) (*dbus.Conn, error) {
	if os.Geteuid() != 0 {
		return dbus.ConnectSystemBus(dbus.WithContext(ctx))
	}
	// This socket needs no message bus, but is for root alone.
	connection, err := dbus.Dial("unix:path=/run/systemd/private", dbus.WithContext(ctx))
	if err != nil {
		return nil, err
	}
	return connection, connection.Auth([]dbus.Auth{dbus.AuthExternal("0")})
}

// The prefixes of the properties that all units have, and of those that services have.
const unitProperty, serviceProperty = "org.freedesktop.systemd1.Unit.", "org.freedesktop.systemd1.Service."

// execLine is a line such as ExecStart. This shape, like the others, is that of org.freedesktop.systemd1(5).
type execLine struct {
	Path                                           string
	Args                                           []string
	MayFail                                        bool
	Started, StartedMonotonic, Ended, EndMonotonic uint64
	PID                                            uint32
	Code, Status                                   int32
}

func unitObject(connection *dbus.Conn, name string) dbus.BusObject {
	path := "/org/freedesktop/systemd1/unit/" + strings.NewReplacer("-", "_2d", ".", "_2e").Replace(name)
	return connection.Object("org.freedesktop.systemd1", dbus.ObjectPath(path))
}

func readUnit(connection *dbus.Conn, name string) (Service, error) {
	service, unit := Service{Name: name, Variables: map[string]string{}}, unitObject(connection, name)
	var commands []execLine
	var variables []string
	var files []struct {
		Pattern  string
		Optional bool
	}
	if err := unit.StoreProperty(serviceProperty+"ExecStart", &commands); err != nil || len(commands) == 0 {
		return service, err
	}
	if err := errors.Join(unit.StoreProperty(serviceProperty+"Environment", &variables), unit.StoreProperty(serviceProperty+"EnvironmentFiles", &files)); err != nil {
		return service, err
	}
	for _, command := range commands {
		service.Args = append(service.Args, command.Args...)
	}
	for _, variable := range variables {
		name, value, _ := strings.Cut(variable, "=")
		service.Variables[name] = value
	}
	for _, file := range files {
		paths, _ := filepath.Glob(file.Pattern) // A bad pattern matches nothing for systemd either.
		for _, path := range paths {
			if err := readEnvironmentFile(path, service.Variables); err != nil {
				return service, err
			}
		}
	}
	return service, nil
}

// readEnvironmentFile passes over lines that it cannot read, unless they are about reaper: the file
// may be another program's too.
func readEnvironmentFile(path string, into map[string]string) error {
	text, err := limit.ReadText(path, limit.SmallFile)
	for line := range strings.Lines(strings.ReplaceAll(string(text), "\\\n", "")) {
		parsed, unreadable := envparse.Parse(strings.NewReader(line))
		if unreadable != nil && strings.HasPrefix(strings.TrimSpace(line), "REAPER_") {
			return fmt.Errorf("%s has a REAPER_ line that is not of the form NAME=value; check its quotes", path)
		}
		maps.Copy(into, parsed)
	}
	return err
}
