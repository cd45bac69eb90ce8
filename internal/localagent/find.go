package localagent

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"reaper/internal/config"
	"reaper/internal/host"
	"reaper/internal/nomad/agentconfig"
	"reaper/internal/nomad/state"
)

// Finder finds the agent's configuration. It remembers the client process that it last read from,
// which spares the daemon a look at every process in every pass.
type Finder struct {
	running  func() ([]host.AgentProcess, error)
	packaged string
	client   host.AgentProcess
	// process is the agent that was last seen to run, and inherited is what it was started with.
	// Both outlast it, so that a restart does not turn the daemon to other sockets.
	process   host.AgentProcess
	inherited Inherited
}

// NewFinder makes a Finder for this host.
func NewFinder(scanner *host.Scanner) *Finder {
	return &Finder{running: scanner.Agents, packaged: "/etc/nomad.d"}
}

// Find reads the configuration that --nomad-config names, else the running client's, else the
// packaged directory. It then applies the settings that override it.
func (f *Finder) Find(settings *config.Settings) (*Agent, error) {
	found, origin, err := f.read(settings)
	if err != nil {
		return nil, err
	}
	found = override(found, settings)
	if !found.Dev && (found.StatePath() == "" || found.AllocPath() == "") {
		return nil, fmt.Errorf("found no Nomad client's data_dir in %s; set --nomad-config or --data-dir", origin)
	}
	if !f.process.Alive() {
		if p, running := f.processOf(found); running {
			f.process, f.inherited = p, inheritedBy(p)
		}
	}
	return &Agent{Config: found, Origin: origin, Inherited: f.inherited, pid: f.process.PID, running: f.running}, nil
}

// Inherited is what the agent's drivers take from its process where its files say nothing. It is
// that of root with an empty environment until the agent has been seen to run.
type Inherited struct {
	UID int
	// DockerHost and DockerCertPath are DOCKER_HOST and DOCKER_CERT_PATH.
	DockerHost, DockerCertPath string
}

func inheritedBy(p host.AgentProcess) Inherited {
	return Inherited{UID: p.UID, DockerHost: p.Getenv("DOCKER_HOST"), DockerCertPath: p.Getenv("DOCKER_CERT_PATH")}
}

// processOf finds the process that runs with this configuration. Anyone can start a process with
// the right arguments, so one that is not trusted counts only if its user owns the state file.
func (f *Finder) processOf(agent agentconfig.Config) (found host.AgentProcess, running bool) {
	processes, _ := f.candidates() // A failure shows when the pass describes the agent.
	owner := stateOwner(agent)
	for _, p := range processes {
		if !p.Trusted && p.UID != owner {
			continue
		}
		if other, err := agentconfig.FromArgs(p.Args, p.Dir); err != nil || !sameClient(other, agent) {
			continue
		}
		if p.Trusted {
			return p, true
		}
		found, running = p, true
	}
	return found, running
}

// sameClient reports whether a process's configuration is that of the given client.
func sameClient(other, agent agentconfig.Config) bool {
	return other.Client && (other.Dev && agent.Dev || samePath(other.StatePath(), agent.StatePath()))
}

// stateOwner is the user who owns the client's state file, or root if there is none.
func stateOwner(agent agentconfig.Config) int {
	var stat syscall.Stat_t
	if agent.Dev || syscall.Stat(state.File(agent.StatePath()), &stat) != nil {
		return 0
	}
	return int(stat.Uid)
}

func override(agent agentconfig.Config, settings *config.Settings) agentconfig.Config {
	absolute := func(path, otherwise string) string {
		if full, err := filepath.Abs(path); path != "" && err == nil {
			return full
		}
		return otherwise
	}
	agent.DataDir = absolute(settings.DataDir, agent.DataDir)
	agent.StateDir = absolute(settings.StateDir, agent.StateDir)
	agent.AllocDir = absolute(settings.AllocDir, agent.AllocDir)
	agent.CNIPath = cmp.Or(settings.CNIPath, agent.CNIPath)
	return agent
}

func (f *Finder) read(settings *config.Settings) (agentconfig.Config, string, error) {
	if len(settings.NomadConfig) > 0 {
		agent, err := agentconfig.Load(settings.NomadConfig...)
		return agent, strings.Join(settings.NomadConfig, ", "), err
	}
	processes, err := f.candidates()
	if err != nil {
		return agentconfig.Config{}, "", err
	}
	type client struct {
		agentconfig.Config
		process host.AgentProcess
	}
	var clients []client
	var unreadable error
	for _, p := range processes {
		if !p.Trusted {
			continue
		}
		// A server may run beside the client, with files of its own.
		if agent, err := agentconfig.FromArgs(p.Args, p.Dir); err != nil {
			unreadable = cmp.Or(unreadable, err)
		} else if agent.Client {
			clients = append(clients, client{agent, p})
		}
	}
	if len(clients) > 1 && settings.DataDir+settings.StateDir != "" {
		clients = slices.DeleteFunc(clients, func(c client) bool { return !samePath(c.StatePath(), override(c.Config, settings).StatePath()) })
	}
	switch {
	case len(clients) == 1:
		f.client = clients[0].process
		return clients[0].Config, fmt.Sprintf("the arguments of the running agent (process %d)", f.client.PID), nil
	case len(clients) > 1:
		return agentconfig.Config{}, "", fmt.Errorf("%d Nomad clients are running; choose one with --nomad-config", len(clients))
	case unreadable != nil:
		return agentconfig.Config{}, "", unreadable
	}

	// With no file at all, gc.container and a pause would be taken for off rather than unknown.
	agent, err := agentconfig.Load(f.packaged)
	if errors.Is(err, fs.ErrNotExist) || err == nil && len(agent.Files) == 0 {
		err = fmt.Errorf("no Nomad client is running, and %s has no configuration; set --nomad-config", f.packaged)
	}
	return agent, f.packaged, err
}

func (f *Finder) candidates() ([]host.AgentProcess, error) {
	if f.client.Alive() {
		return []host.AgentProcess{f.client}, nil
	}
	return f.running()
}

// samePath reports whether two paths name one directory, which need not exist yet.
func samePath(a, b string) bool {
	first, err := os.Stat(a)
	second, otherErr := os.Stat(b)
	return a == b || err == nil && otherErr == nil && os.SameFile(first, second)
}
