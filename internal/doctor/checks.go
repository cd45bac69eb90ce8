package doctor

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"reaper/internal/config"
	"reaper/internal/connect"
	"reaper/internal/inventory"
	"reaper/internal/observe"
	"reaper/internal/policy"
	"reaper/internal/report"
)

// examination is the checks so far, and the evidence that they are made from.
type examination struct {
	*connect.Host
	snapshot *inventory.Snapshot
	checks   []Check
}

// Examine checks the host. It changes nothing.
func Examine(ctx context.Context, settings *config.Settings) Report {
	s, err := connect.Open(settings)
	if err != nil {
		return Report{settingsOf(settings, nil), []Check{failure("agent", err.Error(), "name the agent's files with --nomad-config")}}
	}
	defer s.Close()
	rules := settings.Rules()
	e := &examination{Host: s, snapshot: new(observe.Observer).Observe(ctx, s.Sources, observe.Request{Rules: rules, Thorough: true})}
	plan := policy.Decide(e.snapshot, rules, e.snapshot.Taken)

	e.agent()
	e.api(ctx)
	e.state(ctx)
	e.engines()
	e.cni()
	for _, source := range e.snapshot.Sources {
		if source.Name == inventory.SourceHost && source.Error != "" {
			e.add(failure("host", source.Error, "run reaper as root, on the host itself"))
		}
	}
	if e.snapshot.Paused == inventory.Yes {
		e.add(Check{Warning, "pause", "paused by " + e.snapshot.PausedBy + ", so every pass is a dry run", "remove it to let reaper act"})
	}
	if count := len(plan.Findings); count > 0 {
		e.add(Check{Warning, "findings", fmt.Sprintf("%d on this host", count), `"reaper sweep --dry-run" shows each with its next step`})
	}
	return Report{settingsOf(settings, s), e.checks}
}

func (e *examination) add(check Check) { e.checks = append(e.checks, check) }

// failure takes the fix from the error itself if that ends in one, as most of reaper's do.
func failure(name, cause, otherwise string) Check {
	seen, mend, _ := strings.Cut(cause, "; ")
	return Check{Failure, name, seen, cmp.Or(mend, otherwise)}
}

func (e *examination) agent() {
	origin := "configuration from " + e.Agent.Origin
	if e.snapshot.Agent.Running == inventory.Yes {
		e.add(Check{OK, "agent", "running; " + origin, ""})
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
		source.Address, inventory.Short(s.Agent.NodeID), source.Version, report.Plural(len(s.Listed), "allocation")), ""})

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
		e.add(Check{OK, "token", "it reads the node and every allocation seen here", ""})
	}
}

func (e *examination) state(ctx context.Context) {
	agent := e.Sources.Agent
	tracked, _, err := agent.Client(ctx, e.snapshot.Agent)
	if err != nil {
		e.add(failure("state file", agent.StateFile()+": "+err.Error(), "run reaper as root, and check --data-dir; until then only finished allocations are removed"))
		return
	}
	e.add(Check{OK, "state file", agent.StateFile() + " tracks " + report.Plural(len(tracked), "allocation"), ""})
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
			e.add(Check{OK, name, fmt.Sprintf("%s is version %s, with %s", source.Address, cmp.Or(source.Version, "unknown"), report.Plural(count, "container")), ""})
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
		e.add(Check{OK, "cni", fmt.Sprintf("the plugins are in %s; %s has %s", path, e.Networks.Address(), report.Plural(len(e.snapshot.Networks), "attachment")), ""})
	}
}
