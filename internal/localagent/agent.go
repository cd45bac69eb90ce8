// Package localagent finds the Nomad client of this host, and describes it from its process, its
// configuration and its state file. It only reads.
package localagent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"reaper/internal/host"
	"reaper/internal/inventory"
	"reaper/internal/nomad/agentconfig"
	"reaper/internal/nomad/state"
)

// PauseFile pauses reaper for as long as it exists.
const PauseFile = "/etc/reaper/paused"

// API is what a -dev agent must be asked, since it keeps no files.
type API interface {
	NodeID(ctx context.Context) (string, error)
	NodeAllocations(ctx context.Context, nodeID string) (map[inventory.AllocID]inventory.Allocation, error)
}

// Agent is the local Nomad client. It implements observe.Agent.
type Agent struct {
	// Config is its configuration under the operator's settings, and Origin says where that was found.
	Config    agentconfig.Config
	Origin    string
	Inherited Inherited
	// API must be set before a -dev agent is described.
	API API
	// pid is the process that it was last seen to run as, or 0.
	pid int
	// running lists the processes of Nomad's agents.
	running func() ([]host.AgentProcess, error)
}

// StateFile is where Client reads from.
func (a *Agent) StateFile() string {
	if a.Config.Dev {
		return "the -dev agent's alloc_dir"
	}
	return state.File(a.Config.StatePath())
}

// StateChanged is when the client's state was last written to, or zero.
func (a *Agent) StateChanged() time.Time {
	info, err := os.Stat(state.File(a.Config.StatePath()))
	if err != nil {
		return time.Time{}
	}
	return info.ModTime()
}

// PauseFile reports whether the file that pauses reaper exists, and its path.
func (a *Agent) PauseFile() (inventory.Fact, string) {
	_, err := os.Lstat(PauseFile)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return inventory.Unknown, PauseFile
	}
	return inventory.FactOf(err == nil), PauseFile
}

// Describe returns what it could learn even with an error, which means that NodeID is missing.
func (a *Agent) Describe(ctx context.Context) (inventory.Agent, error) {
	agent := inventory.Agent{
		NodeName: a.nodeName(), UID: a.Inherited.UID, CgroupParent: a.Config.CgroupParent,
		MaxKillTimeout: a.Config.KillTimeout(), KeepsExited: a.Config.KeepsExited(),
		StateDir: a.Config.StatePath(), HostVolumesDir: a.Config.HostVolumesPath(), DiskThreshold: a.Config.DiskLimit(),
	}
	agent.Running, agent.Started = a.process()

	var err error
	dir := a.Config.AllocPath()
	if a.Config.Dev {
		agent.NodeID, dir, err = a.describeDev(ctx, dir)
	} else if agent.NodeID, err = state.NodeID(a.Config.StatePath()); errors.Is(err, fs.ErrPermission) {
		err = fmt.Errorf("%w; run reaper as root", err)
	} else if err != nil {
		err = fmt.Errorf("%w; start the agent, or set --data-dir", err)
	}
	if dir != "" {
		agent.AllocDirs = slices.Compact([]string{dir, resolve(dir)})
		agent.VolumesInAllocDir = samePath(dir, a.Config.HostVolumesPath())
	}
	return agent, err
}

// nodeName is the name under which the client registers.
func (a *Agent) nodeName() string {
	hostname, _ := os.Hostname() // The name is only ever shown.
	return cmp.Or(a.Config.Name, hostname)
}

// resolve follows the symlinks of as much of the path as exists, since data_dir may have been wiped.
func resolve(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	if parent := filepath.Dir(path); parent != path {
		return filepath.Join(resolve(parent), filepath.Base(path))
	}
	return path
}

// process looks for the agent: first as the holder of the state file's lock, whatever its name or
// user, and then as a process that has not got that far or keeps no file.
func (a *Agent) process() (inventory.Fact, time.Time) {
	if since, held := host.LockHolder(state.File(a.Config.StatePath()), a.pid); held {
		return inventory.Yes, since
	}
	processes, err := host.Agents()
	if err != nil {
		return inventory.Unknown, time.Time{}
	}
	running := inventory.No
	for _, p := range processes {
		if !p.Trusted {
			continue
		}
		switch other, err := agentconfig.FromArgs(p.Args, p.Dir); {
		case err != nil:
			running = inventory.Unknown
		case sameClient(other, a.Config):
			return inventory.Yes, p.Started
		}
	}
	return running, time.Time{}
}

// describeDev asks a -dev agent for its node ID. Unless configured, its alloc_dir is a temporary
// directory that it does not report, and is recognised by holding one of the node's allocations.
func (a *Agent) describeDev(ctx context.Context, dir string) (nodeID, allocDir string, err error) {
	if nodeID, err = a.API.NodeID(ctx); err != nil || dir != "" {
		return nodeID, dir, err
	}
	// A failure shows when the pass itself asks for the list.
	listed, _ := a.API.NodeAllocations(ctx, nodeID)
	for id := range listed {
		if found, _ := filepath.Glob(filepath.Join(os.TempDir(), "NomadClient*", string(id))); len(found) == 1 {
			return nodeID, filepath.Dir(found[0]), nil
		}
	}
	return nodeID, "", nil
}

// Client reads the allocations that the client tracks, and the node's metadata. With an error, the
// metadata is that of the configuration alone.
func (a *Agent) Client(ctx context.Context, agent inventory.Agent) (map[inventory.AllocID]bool, map[string]string, error) {
	meta := maps.Clone(a.Config.Meta)
	if a.Config.Dev {
		tracked, err := directoriesAsState(agent)
		return tracked, meta, err
	}
	recorded, err := state.Read(ctx, a.Config.StatePath())
	if err != nil {
		return nil, meta, err
	}
	// A running agent that does not hold this file is not keeping it up to date.
	if agent.Running == inventory.Yes {
		if _, held := host.LockHolder(a.StateFile(), a.pid); !held {
			return nil, meta, errors.New("the running agent does not have this file open; it is starting or stopping, or the file was replaced")
		}
	}
	maps.Copy(meta, recorded.Meta)
	return recorded.Tracked, meta, nil
}

// directoriesAsState stands in for the state file that a -dev agent does not have.
func directoriesAsState(agent inventory.Agent) (map[inventory.AllocID]bool, error) {
	if len(agent.AllocDirs) == 0 {
		return nil, errors.New("it is not known; set --alloc-dir")
	}
	if _, err := os.Stat(agent.AllocDirs[0]); err != nil {
		return nil, err
	}
	directories, err := host.Host{}.Directories(agent.AllocDirs[0])
	tracked := map[inventory.AllocID]bool{}
	for id := range directories {
		tracked[id] = true
	}
	return tracked, err
}
