// Package connect opens the sources that a pass reads: the agent, the servers, the engines, the CNI
// cache and the machine. Nothing here changes the host.
//
// A Host serves one pass. Opening a new one each time is what lets the daemon follow a new node
// ID, a rotated token or certificate, and an engine that comes back as another version.
package connect

import (
	"time"

	"reaper/internal/cni"
	"reaper/internal/config"
	"reaper/internal/host"
	"reaper/internal/inventory"
	"reaper/internal/localagent"
	"reaper/internal/nomad"
	"reaper/internal/observe"
	"reaper/internal/runtime"
	"reaper/internal/store"
)

const cniDir = "/var/lib/cni"

// Host is this host's sources, opened.
type Host struct {
	Settings *config.Settings
	Agent    *localagent.Agent
	// Nomad is how the API is reached. NomadErr says why it cannot be, if API is nil.
	Nomad    nomad.Config
	API      *nomad.Client
	NomadErr error

	Engines  []*runtime.Engine
	Networks *cni.Cache
	// Sources is what a snapshot is taken from. A caller may replace its Servers.
	Sources observe.Sources
}

// Opener opens the host again and again, and remembers the processes, sizes, CNI cache entries and firewall that it has seen.
type Opener struct {
	finder    *localagent.Finder
	leftovers *leftovers
	entries   cni.Parsed
	firewall  cni.LastReading
}

// NewOpener makes an Opener for this host.
func NewOpener() *Opener {
	l := new(leftovers)
	return &Opener{finder: localagent.NewFinder(&l.scanner), leftovers: l}
}

// Open opens the host for a command that runs one pass.
func Open(settings *config.Settings) (*Host, error) { return NewOpener().Open(settings) }

// Open reads the configuration, and connects to nothing yet.
func (o *Opener) Open(settings *config.Settings) (*Host, error) {
	agent, err := o.finder.Find(settings)
	if err != nil {
		return nil, err
	}
	h := &Host{Settings: settings, Agent: agent}
	h.Networks = &cni.Cache{
		Dir: cniDir, PluginDirs: agent.Config.CNIPaths(), LeaseDirs: []string{cniDir + "/networks", "/run/cni"},
		BridgeSubnets: agent.Config.BridgeSubnets(), ConfigDir: agent.Config.CNIConfigPath(),
		NoteDir: store.Default().RunDir + "/repairs", Parsed: &o.entries, LastReading: &o.firewall,
	}
	h.Sources = observe.Sources{Agent: agent, Networks: h.Networks, Host: host.Host{}, Leftovers: o.leftovers}
	h.openNomad()

	found := findEngines(settings, agent, h.Networks)
	h.Sources.Absent, h.Sources.DockerDriver = found.absent, found.dockerDriver
	for _, endpoint := range found.endpoints {
		engine := runtime.New(endpoint)
		h.Engines, h.Sources.Engines = append(h.Engines, engine), append(h.Sources.Engines, engine)
	}
	return h, nil
}

// Close drops every connection.
func (h *Host) Close() {
	if h.API != nil {
		h.API.Close()
	}
	for _, engine := range h.Engines {
		engine.Close()
	}
}

// StopTimeout is how long a running task gets to stop.
func (h *Host) StopTimeout() time.Duration {
	if h.Settings.Origin("stop-timeout") != "" {
		return h.Settings.StopTimeout
	}
	return h.Agent.Config.KillTimeout()
}

// Unopened is the snapshot of a host on which Open has failed.
func Unopened(err error) *inventory.Snapshot {
	return &inventory.Snapshot{Taken: time.Now(), Sources: []inventory.Source{{Name: inventory.SourceNomad, Error: err.Error()}}}
}
