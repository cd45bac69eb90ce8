package testhost

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
)

// Container is a container as its engine lists it.
type Container struct {
	Engine Engine
	ID     string
	Name   string
	// State is the engine's own word, such as "created", "running" or "exited".
	State string
}

// Of reports whether the container is named as Nomad names those of the allocation.
func (c Container) Of(allocID string) bool { return strings.HasSuffix(c.Name, allocID) }

// TaskName is the name that Nomad gives to a task's container.
func TaskName(task, allocID string) string { return task + "-" + allocID }

// PauseName is the name that Nomad gives to an allocation's pause container.
func PauseName(allocID string) string { return "nomad_init_" + allocID }

// Containers lists the containers of every engine, running or not, in the order of their names.
func (h *Host) Containers(ctx context.Context) ([]Container, error) {
	var containers []Container
	for _, engine := range h.Engines() {
		var reply json.RawMessage
		if err := h.callEngine(ctx, engine, http.MethodGet, "/containers/json?all=1", nil, &reply); err != nil {
			return nil, err
		}
		var listed []struct {
			ID, State string
			Names     []string
		}
		if err := json.Unmarshal(reply, &listed); err != nil {
			return nil, fmt.Errorf("list the containers of %s: %w", engine, err)
		}
		for _, c := range listed {
			container := Container{Engine: engine, ID: c.ID, State: c.State}
			if len(c.Names) > 0 {
				container.Name = strings.TrimPrefix(c.Names[0], "/")
			}
			containers = append(containers, container)
		}
	}
	slices.SortStableFunc(containers, func(a, b Container) int { return strings.Compare(a.Name, b.Name) })
	return containers, nil
}

// AwaitContainer returns the container of that name, once it is in one of the states.
func (h *Host) AwaitContainer(ctx context.Context, name string, states ...string) (found Container, err error) {
	err = Await(ctx, fmt.Sprintf("container %s to be %v", name, states), func() error {
		containers, err := h.Containers(ctx)
		if err != nil {
			return err
		}
		for _, found = range containers {
			if found.Name == name && slices.Contains(states, found.State) {
				return nil
			}
		}
		return fmt.Errorf("there are %v", containers)
	})
	return found, err
}
