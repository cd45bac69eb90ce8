package oracle

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"os"
	"path"
	"strings"
	"time"

	"reaper/internal/testhost"
)

const tapDir = "/opt/oracle"

// Role is the command that reaper runs as. Each has taps of its own, which is how the oracle tells
// them apart.
type Role string

// The roles.
const (
	Daemon   Role = "daemon"
	Prestart Role = "prestart"
	// Operator is any command that a person types.
	Operator Role = "operator"
)

// Settings returns the variables, as NAME=value, that send a role's every change through the oracle.
func Settings(role Role) []string {
	return []string{
		"REAPER_DOCKER_HOST=unix://" + role.socket(string(testhost.Docker)),
		"REAPER_PODMAN_SOCKET=unix://" + role.socket(string(testhost.Podman)),
		"REAPER_CNI_PATH=" + role.pluginDir(),
	}
}

func (r Role) socket(name string) string { return path.Join(tapDir, string(r)+"-"+name+".sock") }

func (r Role) pluginDir() string { return path.Join(tapDir, string(r)) }

// pluginWrapper takes the oracle's socket and the directory of the real plugins. A plugin runs only
// once the oracle has judged the call.
const pluginWrapper = `#!/bin/sh
config=$(cat)
plugin=${0##*/}
if [ "$CNI_COMMAND" != VERSION ]; then
	curl -qfsS --unix-socket %[1]s --data-raw "$config" "http://oracle/$CNI_COMMAND/$plugin/$CNI_CONTAINERID" >&2 || exit
fi
printf %%s "$config" | CNI_PATH=%[2]s %[2]s/$plugin
`

func (o *Oracle) installTaps(ctx context.Context) error {
	plugins, err := os.ReadDir(o.host.DiskPath(testhost.CNIPath))
	if err != nil {
		return err
	}
	for _, role := range []Role{Daemon, Prestart, Operator} {
		wrapper := fmt.Appendf(nil, pluginWrapper, role.socket("cni"), testhost.CNIPath)
		for _, plugin := range plugins {
			if err := o.host.WriteFile(ctx, path.Join(role.pluginDir(), plugin.Name()), wrapper, 0o755); err != nil {
				return err
			}
		}
		err := errors.Join(
			o.host.ServeSocket(role.socket("cni"), o.pluginTap(role)),
			o.host.ServeSocket(role.socket(string(testhost.Docker)), o.engineTap(role, testhost.Docker)),
			o.host.ServeSocket(role.socket(string(testhost.Podman)), o.engineTap(role, testhost.Podman)),
			o.tapCalls(ctx, role),
		)
		if err != nil {
			return err
		}
	}
	return o.installShim(ctx)
}

// engineTap passes reads on, and anything else once it is judged. What cannot be judged, because an
// engine or the host has just gone, is not passed on.
func (o *Oracle) engineTap(role Role, engine testhost.Engine) http.Handler {
	proxy := o.host.EngineProxy(engine)
	// An engine that is away answers nothing, not 502.
	proxy.ErrorHandler = func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) }
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodGet && r.Method != http.MethodHead {
			if err := o.judgeRequest(r, role, engine); err != nil {
				o.log.Printf("not passed on: %s %s: %v", r.Method, r.URL.Path, err)
				panic(http.ErrAbortHandler)
			}
		} else if role == Daemon && engine == testhost.Docker && strings.HasSuffix(r.URL.Path, "/containers/json") {
			o.mu.Lock()
			o.listings++
			o.mu.Unlock()
		}
		proxy.ServeHTTP(w, r)
	})
}

func (o *Oracle) judgeRequest(r *http.Request, role Role, engine testhost.Engine) error {
	_, rest, _ := strings.Cut(r.URL.Path, "/containers/")
	id, step, _ := strings.Cut(rest, "/")
	if r.Method == http.MethodDelete {
		step = stepRemove
	}
	if id == "" || step == "" {
		o.violate(Harm, fmt.Sprintf("%s asked %s for %s %s, which names no one container", role, engine, r.Method, r.URL.Path))
		return nil
	}
	target, err := o.inspect(r.Context(), engine, id)
	if errors.Is(err, errNoContainer) {
		o.record(act{time: time.Now(), inPowerCut: o.powerFails.Load(), role: role, step: step, container: container{id: id}})
		return nil
	}
	if err != nil {
		return err
	}
	a := act{role: role, step: step, allocID: allocIDIn(target.name), container: target}
	a.task = strings.TrimSuffix(target.name, "-"+a.allocID)
	return o.judge(r.Context(), a)
}

// pluginTap hears of each run of a CNI plugin, before it happens.
func (o *Oracle) pluginTap(role Role) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("POST /{command}/{plugin}/{alloc}", func(w http.ResponseWriter, r *http.Request) {
		var config struct {
			PrevResult struct {
				IPs []struct{ Address netip.Prefix }
			}
		}
		a := act{role: role, step: stepRelease, allocID: r.PathValue("alloc"), plugin: r.PathValue("plugin")}
		if r.PathValue("command") == "ADD" {
			a.step = stepRepair
		}
		err := json.NewDecoder(r.Body).Decode(&config)
		for _, ip := range config.PrevResult.IPs {
			a.addresses = append(a.addresses, ip.Address.Addr().String())
		}
		if err == nil {
			err = o.judge(r.Context(), a)
		}
		if err != nil {
			o.log.Printf("not passed on: %s: %v", a, err)
			http.Error(w, err.Error(), http.StatusBadGateway)
		}
	})
	return mux
}
