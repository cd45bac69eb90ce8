package testhost

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"os"
	"path"
	"strings"
)

// AllocLabel is the label in which Nomad's Docker driver records the allocation's ID.
const AllocLabel = "com.hashicorp.nomad.alloc_id"

// Seed describes a container in the shape that Nomad's driver for the engine gives it.
type Seed struct {
	Engine Engine
	// AllocID is required; NewAllocID makes one that Nomad has never heard of.
	AllocID string
	// Task is the task's name, "task" by default.
	Task string
	// Pause makes the allocation's pause container, with no network attached, instead of a task.
	Pause bool
	// State is "exited" (the default), "running", or "created" for one that never started.
	State string
	// Script is what it runs: Idle by default, or "true" if it is to have exited.
	Script string
	// Labels are added to Nomad's own, or replace them.
	Labels map[string]string
	// AllocDir is the agent's directory for allocations, AllocDir by default. The container's
	// directories are created in it, so it must be one that DiskPath knows.
	AllocDir string
	// Volumes are paths in the container that get an anonymous volume, or "name:path" for a named one.
	Volumes []string
}

// NewAllocID returns a random ID in Nomad's format.
func NewAllocID() string {
	var b [16]byte
	_, _ = rand.Read(b[:]) // It never fails.
	return fmt.Sprintf("%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:])
}

// createRequest is the body of the Docker API's request to create a container.
type createRequest struct {
	Image      string
	Cmd, Env   []string
	Labels     map[string]string
	Volumes    map[string]struct{}
	HostConfig struct {
		Binds         []string
		NetworkMode   string
		RestartPolicy struct{ Name string }
	}
}

// Plant creates a container behind Nomad's back, for the orphans that Nomad cannot be made to leave
// and for those that are needed by the hundred.
func (h *Host) Plant(ctx context.Context, seed Seed) (Container, error) {
	seed.Task, seed.State = cmp.Or(seed.Task, "task"), cmp.Or(seed.State, "exited")
	planted := Container{Engine: seed.Engine, Name: TaskName(seed.Task, seed.AllocID), State: seed.State}
	if seed.Pause {
		planted.Name = PauseName(seed.AllocID)
	}
	body, err := h.prepareSeed(seed)
	if err != nil {
		return planted, fmt.Errorf("plant %s: %w", planted.Name, err)
	}
	var reply json.RawMessage
	if err := h.callEngine(ctx, seed.Engine, http.MethodPost, "/containers/create?name="+url.QueryEscape(planted.Name), body, &reply); err != nil {
		return planted, err
	}
	var created struct{ ID string }
	if err := json.Unmarshal(reply, &created); err != nil {
		return planted, fmt.Errorf("plant %s: %w", planted.Name, err)
	}
	planted.ID = created.ID
	if seed.State == "created" {
		return planted, nil
	}
	if err := h.callEngine(ctx, seed.Engine, http.MethodPost, "/containers/"+planted.ID+"/start", nil, nil); err != nil {
		return planted, err
	}
	return planted, h.awaitState(ctx, planted)
}

// prepareSeed creates the seed's directories, and returns the request that creates its container.
func (h *Host) prepareSeed(seed Seed) ([]byte, error) {
	script := Idle
	if seed.State == "exited" {
		script = "true"
	}
	request := createRequest{
		Image: Image, Cmd: []string{"sh", "-c", cmp.Or(seed.Script, script)}, Env: []string{"NOMAD_ALLOC_ID=" + seed.AllocID},
		Labels: map[string]string{}, Volumes: map[string]struct{}{},
	}
	request.HostConfig.NetworkMode = "none"
	if seed.Engine == Docker {
		request.Labels[AllocLabel] = seed.AllocID
	}
	maps.Copy(request.Labels, seed.Labels)
	for _, volume := range seed.Volumes {
		if strings.Contains(volume, ":") {
			request.HostConfig.Binds = append(request.HostConfig.Binds, volume)
		} else {
			request.Volumes[volume] = struct{}{}
		}
	}
	if seed.Pause {
		if seed.State == "running" {
			request.HostConfig.RestartPolicy.Name = "unless-stopped"
		}
		return json.Marshal(request)
	}
	for _, dir := range []string{"alloc", seed.Task + "/local", seed.Task + "/secrets"} {
		source := path.Join(cmp.Or(seed.AllocDir, AllocDir), seed.AllocID, dir)
		if err := os.MkdirAll(h.DiskPath(source), 0o755); err != nil {
			return nil, err
		}
		request.HostConfig.Binds = append(request.HostConfig.Binds, source+":/"+path.Base(dir))
	}
	return json.Marshal(request)
}

// awaitState inspects the one container, which stays cheap among thousands.
func (h *Host) awaitState(ctx context.Context, c Container) error {
	return Await(ctx, c.Name+" to be "+c.State, func() error {
		var reply json.RawMessage
		if err := h.callEngine(ctx, c.Engine, http.MethodGet, "/containers/"+c.ID+"/json", nil, &reply); err != nil {
			return err
		}
		var inspected struct{ State struct{ Status string } }
		if err := json.Unmarshal(reply, &inspected); err != nil {
			return GiveUp(err)
		}
		if inspected.State.Status != c.State {
			return fmt.Errorf("it is %s", inspected.State.Status)
		}
		return nil
	})
}
