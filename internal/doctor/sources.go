package doctor

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"reaper/internal/config"
	"reaper/internal/inventory"
	"reaper/internal/nomad"
	"reaper/internal/policy"
	"reaper/internal/runtime/podman"
)

func (e *examination) agent() {
	origin := "configuration from " + e.Agent.Origin
	if e.snapshot.Agent.Running == inventory.Yes {
		e.add(Check{OK, "agent", "running, with its allocations in " + cmp.Or(e.Agent.Config.AllocPath(), "a temporary directory") + "; " + origin, ""})
		return
	}
	e.add(Check{Warning, "agent", "no running agent uses " + e.Agent.Config.StatePath() + "; " + origin, "start Nomad, or check --nomad-config"})
}

func (e *examination) api(ctx context.Context) {
	s := e.snapshot
	name := "nomad"
	i := slices.IndexFunc(s.Sources, func(source inventory.Source) bool { return source.Name == inventory.SourceNomad })
	source := s.Sources[i]
	if source.Error == "" {
		// With no allocation here, the snapshot has had no cause to ask this.
		var err error
		if source.Version, err = e.Sources.Servers.ConfirmNode(ctx, s.Agent.NodeID); err != nil {
			source.Error = err.Error()
		}
	}
	if source.Error != "" {
		if strings.Contains(source.Error, "token") {
			name = "token"
		}
		e.add(failure(name, source.Address+": "+source.Error, "check the agent, --nomad-addr and the token"))
		return
	}
	e.add(Check{OK, name, fmt.Sprintf("%s knows node %s (Nomad %s), with %s",
		source.Address, inventory.Short(s.Agent.NodeID), source.Version, policy.Plural(len(s.Listed), "allocation")), ""})

	var hidden []string
	for _, id := range slices.Sorted(maps.Keys(s.Witnesses)) {
		if s.Witnesses[id].Servers == inventory.Hidden {
			hidden = append(hidden, inventory.Short(id))
		}
	}
	switch {
	case len(hidden) > 0:
		e.add(Check{Failure, "token", "it may not read allocations " + strings.Join(hidden, ", "),
			`give it namespace "*" { capabilities = ["read-job"] }, and no narrower namespace rule`})
	case e.Nomad.Token == "":
		e.add(Check{OK, "token", "none is set, and none is needed", ""})
	default:
		origin := cmp.Or(e.Settings.TokenPath(), e.Settings.Origin("token"))
		e.add(Check{OK, "token", "from " + origin + "; it reads the node and every allocation seen here", ""})
	}
	e.pauseVariable(ctx)
}

func (e *examination) pauseVariable(ctx context.Context) {
	const name = "fleet pause"
	switch paused, err := e.API.PauseVariable(ctx); {
	case err != nil:
		e.add(failure(name, err.Error(), "check the servers"))
	case paused == inventory.Unknown:
		e.add(Check{Warning, name, "out of reach: the token may not read the variable " + nomad.PausePath + ", so it does not pause this host",
			"to apply the shipped policy again, " + run("nomad acl policy apply reaper /usr/share/reaper/nomad/reaper.policy.hcl")})
	case paused == inventory.Yes:
		e.add(Check{Warning, name, "the variable " + nomad.PausePath + " is set, so every host is paused",
			"to resume, " + run("nomad var purge -namespace default "+nomad.PausePath)})
	default:
		e.add(Check{OK, name, "the variable " + nomad.PausePath + " can be read, and pauses nothing", ""})
	}
}

func (e *examination) state(ctx context.Context) {
	agent := e.Sources.Agent
	tracked, _, err := agent.Client(ctx, e.snapshot.Agent)
	if err != nil {
		e.add(failure("state file", agent.StateFile()+": "+err.Error(), "run reaper as root, and check --data-dir; until then only finished allocations are removed"))
		return
	}
	e.add(Check{OK, "state file", agent.StateFile() + " tracks " + policy.Plural(len(tracked), "allocation"), ""})
}

func (e *examination) engines() {
	s := e.snapshot
	for _, source := range s.Sources {
		name := string(source.Name)
		switch {
		case source.Name != inventory.SourceDocker && source.Name != inventory.SourcePodman:
		case source.Error != "":
			e.add(failure(name, source.Address+": "+source.Error, "start the engine"))
		default:
			count := 0
			for _, c := range s.Containers {
				if c.Socket == source.Address {
					count++
				}
			}
			e.add(Check{OK, name, fmt.Sprintf("%s is version %s, with %s", source.Address, cmp.Or(source.Version, "unknown"), policy.Plural(count, "container")), ""})
		}
	}
	for _, engine := range slices.Sorted(maps.Keys(e.Sources.Absent)) {
		if !s.Failed(inventory.SourceName(engine)) {
			e.add(Check{OK, string(engine), "not in use: there is no " + e.Sources.Absent[engine], ""})
		}
	}
	if s.DockerIsPodman != "" {
		e.add(Check{Warning, "docker", "Podman answers at " + s.DockerIsPodman + ", which Nomad's Docker driver uses",
			`use the Podman driver, and put docker in the client option "driver.denylist"`})
	}
}

// inheritedSockets warns of a socket that is known only while the agent runs.
func (e *examination) inheritedSockets() {
	for _, engine := range []struct {
		kind inventory.Engine
		flag string
	}{{inventory.Docker, "docker-host"}, {inventory.Podman, "podman-socket"}} {
		driver, inherited := e.Agent.InheritedDriver(engine.kind)
		if inherited && e.Settings.Origin(engine.flag) == "" && e.Sources.Absent[engine.kind] == "" {
			e.add(Check{Warning, string(engine.kind), "its socket comes from the agent's process, so prestart cannot know it",
				fmt.Sprintf("set %s=%s in %s", config.Variable(engine.flag), driver.Endpoints[0], e.Settings.EnvFile)})
		}
	}
}

// fewLocks is a tenth of Podman's default number.
const fewLocks = 200

func (e *examination) podmanLocks(ctx context.Context) {
	for _, engine := range e.Engines {
		answered := slices.ContainsFunc(e.snapshot.Sources, func(source inventory.Source) bool {
			return source.Address == engine.Address() && source.Error == ""
		})
		if !answered {
			continue
		}
		switch locks, known, err := engine.Locks(ctx); {
		case err != nil:
			e.add(Check{Warning, "podman locks", engine.Address() + ": they could not be counted: " + err.Error(), `see "podman info"`})
		case known:
			e.add(locksCheck(engine.Address(), locks))
		}
	}
}

func locksCheck(address string, locks podman.Locks) Check {
	const name = "podman locks"
	seen := fmt.Sprintf("%s has %d free", address, locks.Free)
	if locks.Estimated {
		seen += ", if num_locks is the default"
	}
	if locks.Free >= fewLocks {
		return Check{OK, name, seen, ""}
	}
	return Check{Warning, name, fmt.Sprintf("%s; with none it can make no container, and volumes hold %d", seen, locks.Volumes),
		`remove what you do not need of "podman volume ls --filter dangling=true"; --remove-volumes keeps orphans from leaving more`}
}

func (e *examination) cni() {
	path := strings.Join(e.Networks.PluginDirs, ":")
	install := "install the CNI reference plugins in " + path + ", or set --cni-path"
	var needed []string
	for _, n := range e.snapshot.Networks {
		needed = append(needed, n.MissingPlugins...)
	}
	needed = slices.Compact(slices.Sorted(slices.Values(needed)))
	_, err := e.Networks.List()
	switch bridge := e.Networks.Missing("loopback", "bridge", "host-local", "firewall", "portmap"); {
	case err != nil:
		e.add(failure("cni", err.Error(), "check "+e.Networks.Address()))
	case len(needed) > 0:
		e.add(Check{Failure, "cni", "networks here cannot be released without the plugins " + strings.Join(needed, ", "), install})
	case len(bridge) > 0:
		e.add(Check{Warning, "cni", "bridge networking needs the missing plugins " + strings.Join(bridge, ", "), "if jobs use it, " + install})
	default:
		e.add(Check{OK, "cni", fmt.Sprintf("the plugins are in %s; %s has %s", path, e.Networks.Address(), policy.Plural(len(e.snapshot.Networks), "attachment")), ""})
	}
}
