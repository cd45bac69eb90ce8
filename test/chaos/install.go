package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	"reaper/internal/testhost"
	"reaper/test/chaos/oracle"
)

// reaper's thresholds: short enough for it to act between one fault and the next, and low enough for
// one loss of state to meet the brake.
const (
	grace           = 2 * time.Second
	interval        = time.Second
	stuckAfter      = 5 * time.Second
	removeDirsAfter = 2 * time.Second
	maxStops        = 6
)

// heartbeatGrace is short enough that the longer outages lose the node.
const heartbeatGrace = 5 * time.Second

const agentConfig = oracle.AgentConfig + `
client {
  max_kill_timeout = "10m"
}
`

// volumeConfig comes after the boot, since an agent does not start without its volumes.
const volumeConfig = `
client {
  host_volume "` + volumeName + `" {
    path = "` + oracle.Volume + `"
  }
}
`

// daemonDropIn goes over the shipped unit. It takes the daemon's own variables, which outrank reaper.env.
const daemonDropIn = `[Unit]
StartLimitIntervalSec=0

[Service]
RestartSec=100ms
Environment=%s
` + oracle.UnitSettings

// quietAgent keeps the agent's log, which has a file of its own, out of the journal.
const quietAgent = "[Service]\nStandardOutput=null\nStandardError=journal\n"

// bystanderScript is a process that is no task and looks like one. Every few seconds it enters an
// allocation's directory, takes on its ID, and opens its logs.
const bystanderScript = `#!/bin/sh
while sleep 3; do
	id=$(ls ` + testhost.AllocDir + ` | shuf -n 1)
	(cd ` + testhost.AllocDir + `/$id/alloc && NOMAD_ALLOC_ID=$id timeout 1 tail -f /dev/null logs/*) >/dev/null 2>&1
done
`

const bystanderUnit = "[Service]\nExecStart=/opt/bystander\nEnvironment=" + oracle.BystanderMark + "\n"

func boot(ctx context.Context) (*testhost.Host, error) {
	if err := testhost.InstallPackages(ctx, "curl", "procps"); err != nil { // for the oracle's plugin wrappers, and explain
		return nil, err
	}
	return testhost.Boot(ctx, testhost.Options{
		Podman: testhost.PodmanForJobs(), HeartbeatGrace: heartbeatGrace, AgentConfig: agentConfig, ProcessDrivers: true, HideExit: true,
	})
}

// install puts the oracle in place, and reaper behind it, with the shipped unit and drop-in.
func (r *run) install(ctx context.Context) (err error) {
	r.host.ShowExits(true)
	r.jobs, r.holds = newWorkload(r.host, r.seed), newHolds(r.host)
	if r.mutant != "" {
		if err := mutants()[r.mutant].install(ctx, r.host); err != nil {
			return err
		}
	}
	if r.oracle, err = oracle.Watch(ctx, r.host, oracle.Limits{StuckAfter: stuckAfter, MaxStops: maxStops}, r.log); err != nil {
		return err
	}
	if err := r.configure(ctx, r.nextKeep); err != nil {
		return err
	}
	if err := r.installFiles(ctx); err != nil {
		return err
	}
	// Containers that are not Nomad's, for reaper to leave alone.
	for _, engine := range r.host.Engines() {
		for _, create := range [][]string{{"--name=stopped-bystander"}, {"--name=bystander", "--restart=always"}} {
			if _, err := r.host.Run(ctx, engine.CLI(append(append([]string{"create", "--network=none"}, create...), testhost.Image)...)...); err != nil {
				return err
			}
		}
	}
	if err := r.host.StopAgent(ctx); err != nil {
		return err
	}
	if err := r.startServices(ctx); err != nil {
		return err
	}
	return r.host.AwaitAgent(ctx)
}

func (r *run) installFiles(ctx context.Context) error {
	for _, name := range []string{"reaper.service", "nomad.service.d/reaper.conf"} {
		shipped, err := testhost.RepoFile(ctx, "contrib/systemd/"+name)
		if err != nil {
			return err
		}
		if err := r.host.CopyFile(ctx, shipped, testhost.UnitDir+"/"+name, 0o644); err != nil {
			return err
		}
	}
	for name, text := range map[string]string{
		testhost.UnitDir + "/reaper.service.d/chaos.conf": fmt.Sprintf(daemonDropIn, strings.Join(oracle.Settings(oracle.Daemon), " ")),
		testhost.UnitDir + "/nomad.service.d/quiet.conf":  quietAgent,
		testhost.UnitDir + "/bystander.service":           bystanderUnit,
		"/etc/nomad.d/30-volume.hcl":                      volumeConfig,
	} {
		if err := r.host.WriteFile(ctx, name, []byte(text), 0o644); err != nil {
			return err
		}
	}
	if err := r.host.WriteFile(ctx, "/opt/bystander", []byte(bystanderScript), 0o755); err != nil {
		return err
	}
	return r.host.Systemctl(ctx, "daemon-reload")
}

// startServices finishes a boot. Until it is flushed, the journal is in /run and would not outlast one.
func (r *run) startServices(ctx context.Context) error {
	_, err := r.host.Shell(ctx, "journalctl --flush; systemctl start reaper nomad bystander; docker start bystander; podman start bystander")
	return err
}

// changeKeep gives --keep a name that no task has yet, so that what it has kept must go.
func (r *run) changeKeep(ctx context.Context) error {
	if err := r.configure(ctx, r.nextKeep); err != nil {
		return err
	}
	if err := r.host.Systemctl(ctx, "reload", "reaper"); err != nil {
		return err
	}
	return r.awaitPass(ctx)
}

func (r *run) nextKeep() {
	r.keepRounds++
	r.jobs.kept = fmt.Sprint("kept", r.keepRounds)
	r.oracle.Keep(r.jobs.kept)
}

// configure makes a change to the run's settings, and writes reaper's. With r.direct, the daemon and
// prestart ask the server itself. Without, the daemon asks through the agent, and prestart has only
// local evidence.
func (r *run) configure(ctx context.Context, change func()) error {
	r.settings.Lock()
	defer r.settings.Unlock()
	change()
	settings := append(oracle.Settings(oracle.Prestart),
		"REAPER_GRACE="+grace.String(), "REAPER_INTERVAL="+interval.String(), "REAPER_STUCK_AFTER="+stuckAfter.String(),
		fmt.Sprint("REAPER_MAX_STOPS=", maxStops), "REAPER_STOP_TIMEOUT=2s", "REAPER_KEEP="+r.jobs.kept,
		"REAPER_REMOVE_DIRS_AFTER="+removeDirsAfter.String())
	if r.direct {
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
