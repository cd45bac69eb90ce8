// Package site connects reaper to the host that it runs on. It finds the agent's configuration,
// lays the operator's settings over it, and opens the sources and hands that a pass needs.
//
// A Site serves one pass. Opening a new one each time is what lets the daemon follow a new node
// ID, a rotated token or certificate, and an engine that comes back as another version.
package site

import (
	"context"
	"crypto/sha256"
	"fmt"
	"time"

	"reaper/internal/change"
	"reaper/internal/cni"
	"reaper/internal/config"
	"reaper/internal/host"
	"reaper/internal/inventory"
	"reaper/internal/nomad"
	"reaper/internal/nomad/agentconfig"
	"reaper/internal/observe"
	"reaper/internal/runtime"
	"reaper/internal/sweep"
)

// The paths that are the same on every host.
const (
	PauseFile = "/etc/reaper/paused"
	runDir    = "/run/reaper"
	cniDir    = "/var/lib/cni"
)

// Site is this host, opened.
type Site struct {
	Settings *config.Settings
	// Agent is the agent's configuration under the operator's settings, and AgentOrigin says
	// where it was found.
	Agent       agentconfig.Config
	AgentOrigin string
	// Nomad is how the API is reached. NomadErr says why it cannot be, if API is nil.
	Nomad    nomad.Config
	API      *nomad.Client
	NomadErr error

	Engines  []*runtime.Engine
	Networks *cni.Cache
	// Sources is what a snapshot is taken from. A caller may replace its Servers.
	Sources observe.Sources
}

// Open reads the configuration, and connects to nothing yet.
func Open(settings *config.Settings) (*Site, error) { return NewFinder().Open(settings) }

// Open is the function Open, for a caller that opens the host again and again.
func (f *Finder) Open(settings *config.Settings) (*Site, error) {
	s := &Site{Settings: settings}
	var err error
	if s.Agent, s.AgentOrigin, err = f.find(settings); err != nil {
		return nil, err
	}
	s.Networks = &cni.Cache{
		Dir: cniDir, PluginDirs: s.Agent.CNIPaths(), LeaseDirs: []string{cniDir + "/networks", "/run/cni"},
	}
	s.Sources = observe.Sources{Agent: localAgent{s}, Networks: s.Networks, Host: host.Host{}}

	if s.Nomad, s.NomadErr = nomadConfig(settings, s.Agent); s.NomadErr == nil {
		s.API, s.NomadErr = nomad.New(s.Nomad)
	}
	if s.Sources.Servers = s.API; s.NomadErr != nil {
		s.Sources.Servers = unusable{s.Nomad.Address, s.NomadErr}
	}
	s.Sources.Stamp = fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, s.Nomad, s.NomadErr)))

	found := findEngines(settings, s.Agent, s.Networks)
	s.Sources.Absent, s.Sources.DockerDriver = found.absent, found.dockerDriver
	for _, endpoint := range found.endpoints {
		engine := runtime.New(endpoint)
		s.Engines, s.Sources.Engines = append(s.Engines, engine), append(s.Sources.Engines, engine)
	}
	return s, nil
}

// Close drops every connection.
func (s *Site) Close() {
	if s.API != nil {
		s.API.Close()
	}
	for _, engine := range s.Engines {
		engine.Close()
	}
}

// StopTimeout is how long a running task gets to stop.
func (s *Site) StopTimeout() time.Duration {
	if s.Settings.Origin("stop-timeout") != "" {
		return s.Settings.StopTimeout
	}
	return s.Agent.KillTimeout()
}

// Pass prepares a pass over this host.
func (s *Site) Pass(observer *observe.Observer, request observe.Request, record func(sweep.Event)) sweep.Pass {
	networks := &change.Networks{Cache: s.Networks, ScratchDir: runDir + "/cni"}
	hands := sweep.Hands{Engines: map[string]sweep.Engine{}, Networks: networks, Namespaces: networks, Lock: host.Lock(runDir + "/lock")}
	for _, engine := range s.Engines {
		hands.Engines[engine.Address()] = engine
	}
	return sweep.Pass{
		Observe: func(ctx context.Context, request observe.Request) *inventory.Snapshot {
			return observer.Observe(ctx, s.Sources, request)
		},
		Request: request, Hands: hands, Record: record,
		DryRun: s.Settings.DryRun, StopTimeout: s.StopTimeout(), RemoveVolumes: s.Settings.RemoveVolumes,
	}
}

// Unopened is the snapshot of a host on which Open has failed.
func Unopened(err error) *inventory.Snapshot {
	return &inventory.Snapshot{Taken: time.Now(), Sources: []inventory.Source{{Name: inventory.SourceNomad, Error: err.Error()}}}
}
