package site

import (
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

// localAgent implements observe.Agent.
type localAgent struct{ *Site }

func (l localAgent) StateFile() string {
	if l.Agent.Dev {
		return "the -dev agent's alloc_dir"
	}
	return state.File(l.Agent.StatePath())
}

func (l localAgent) PauseFile() (inventory.Fact, string) {
	_, err := os.Lstat(PauseFile)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return inventory.Unknown, PauseFile
	}
	return inventory.FactOf(err == nil), PauseFile
}

func (l localAgent) Describe(ctx context.Context) (inventory.Agent, error) {
	agent := inventory.Agent{KeepsExited: l.Agent.KeepsExited()}
	agent.Running, agent.Started = l.process()

	var err error
	dir := l.Agent.AllocPath()
	if l.Agent.Dev {
		agent.NodeID, dir, err = l.describeDev(ctx, dir)
	} else if agent.NodeID, err = state.NodeID(l.Agent.StatePath()); errors.Is(err, fs.ErrPermission) {
		err = fmt.Errorf("%w; run reaper as root", err)
	} else if err != nil {
		err = fmt.Errorf("%w; start the agent, or set --data-dir", err)
	}
	if dir != "" {
		agent.AllocDirs = slices.Compact([]string{dir, resolve(dir)})
	}
	return agent, err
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
func (l localAgent) process() (inventory.Fact, time.Time) {
	if since, held := host.LockHolder(state.File(l.Agent.StatePath())); held {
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
		case other.Client && (other.Dev && l.Agent.Dev || samePath(other.StatePath(), l.Agent.StatePath())):
			return inventory.Yes, p.Started
		}
	}
	return running, time.Time{}
}

// describeDev asks a -dev agent for its node ID. Unless configured, its alloc_dir is a temporary
// directory that it does not report, and is recognised by holding one of the node's allocations.
func (l localAgent) describeDev(ctx context.Context, dir string) (nodeID, allocDir string, err error) {
	if l.NomadErr != nil {
		return "", dir, l.NomadErr
	}
	if nodeID, err = l.API.NodeID(ctx); err != nil || dir != "" || l.Sources.Servers == nil {
		return nodeID, dir, err
	}
	// A failure shows when the pass itself asks for the list.
	listed, _ := l.Sources.Servers.NodeAllocations(ctx, nodeID)
	for id := range listed {
		if found, _ := filepath.Glob(filepath.Join(os.TempDir(), "NomadClient*", string(id))); len(found) == 1 {
			return nodeID, filepath.Dir(found[0]), nil
		}
	}
	return nodeID, "", nil
}

func (l localAgent) Client(ctx context.Context, agent inventory.Agent) (map[inventory.AllocID]bool, map[string]string, error) {
	meta := maps.Clone(l.Agent.Meta)
	if l.Agent.Dev {
		tracked, err := directoriesAsState(agent)
		return tracked, meta, err
	}
	recorded, err := state.Read(ctx, l.Agent.StatePath())
	if err != nil {
		return nil, meta, err
	}
	// A running agent that does not hold this file is not keeping it up to date.
	if agent.Running == inventory.Yes {
		if _, held := host.LockHolder(l.StateFile()); !held {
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
