package main

import (
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"reaper/internal/testhost"
	"reaper/test/chaos/oracle"
)

// reaper's thresholds, short enough for it to act between one fault and the next.
const (
	grace      = 2 * time.Second
	interval   = time.Second
	stuckAfter = 10 * time.Second
)

// heartbeatGrace is short enough that the longer outages lose the node.
const heartbeatGrace = 5 * time.Second

const agentConfig = oracle.AgentConfig + `
client {
  max_kill_timeout = "10m"
}
`

// daemonUnit takes the daemon's own variables, which outrank reaper.env.
const daemonUnit = `[Unit]
StartLimitIntervalSec=0

[Service]
ExecStart=/usr/bin/reaper run
Environment=%s
Restart=always
`

// quietAgent keeps the agent's log, which has a file of its own, out of the journal.
const quietAgent = "[Service]\nStandardOutput=null\nStandardError=journal\n"

func boot(ctx context.Context) (*testhost.Host, error) {
	if err := testhost.InstallPackages(ctx, "curl"); err != nil { // for the oracle's plugin wrappers
		return nil, err
	}
	return testhost.Boot(ctx, testhost.Options{Podman: testhost.PodmanForJobs(), HeartbeatGrace: heartbeatGrace, AgentConfig: agentConfig})
}

// install puts the oracle in place, and reaper behind it: as a daemon, and with the shipped drop-in.
func (r *run) install(ctx context.Context) (err error) {
	r.jobs = newWorkload(r.host, r.seed)
	if r.oracle, err = oracle.Watch(ctx, r.host, stuckAfter, r.log); err != nil {
		return err
	}
	if r.mutant {
		if err := installMutant(ctx, r.host); err != nil {
			return err
		}
	}
	if err := r.configure(ctx, false); err != nil {
		return err
	}
	shipped, err := testhost.RepoFile(ctx, "contrib/systemd/nomad.service.d/reaper.conf")
	if err != nil {
		return err
	}
	dropIn, err := os.ReadFile(shipped)
	if err != nil {
		return err
	}
	for name, text := range map[string][]byte{
		"nomad.service.d/reaper.conf": dropIn,
		"nomad.service.d/quiet.conf":  []byte(quietAgent),
		"reaper.service":              fmt.Appendf(nil, daemonUnit, strings.Join(oracle.Settings(oracle.Daemon), " ")),
	} {
		if err := r.host.WriteUnit(ctx, name, text); err != nil {
			return err
		}
	}
	// Containers that are not Nomad's, for reaper to leave alone.
	for _, engine := range r.host.Engines() {
		if _, err := r.host.Run(ctx, engine.CLI("create", "--name=bystander", "--network=none", testhost.Image)...); err != nil {
			return err
		}
	}
	return r.startServices(ctx, "reaper")
}

// startServices finishes a boot. Until it is flushed, the journal is in /run and would not outlast one.
func (r *run) startServices(ctx context.Context, units ...string) error {
	if _, err := r.host.Run(ctx, "journalctl", "--flush"); err != nil {
		return err
	}
	return r.host.Systemctl(ctx, append([]string{"start"}, units...)...)
}

// configure writes reaper's settings. With direct, the daemon and prestart ask the server itself.
// Without, the daemon asks through the agent, and prestart has only local evidence.
func (r *run) configure(ctx context.Context, direct bool) error {
	settings := append(oracle.Settings(oracle.Prestart),
		"REAPER_GRACE="+grace.String(), "REAPER_INTERVAL="+interval.String(), "REAPER_STUCK_AFTER="+stuckAfter.String(),
		"REAPER_MAX_STOPS=100000", "REAPER_STOP_TIMEOUT=2s", fmt.Sprint("REAPER_DRY_RUN=", r.dryRun))
	if direct {
		settings = append(settings, "REAPER_NOMAD_ADDR="+r.host.ServerURL())
	}
	// Renamed into place, since a reaper that started with half of it would bypass the oracle.
	const file = "/etc/reaper/reaper.env"
	if err := r.host.WriteFile(ctx, file+".new", []byte(strings.Join(settings, "\n")+"\n"), 0o600); err != nil {
		return err
	}
	_, err := r.host.Run(ctx, "mv", file+".new", file)
	return err
}
