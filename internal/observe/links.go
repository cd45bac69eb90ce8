package observe

import "reaper/internal/inventory"

// linkMemory holds what each container has joined and binds, by ID. Neither ever changes. Without it,
// every pass would inspect each Podman container for as long as a directory waits for its deletion.
type linkMemory map[string]inventory.Container

func takeLinks(c *inventory.Container, described inventory.Container) {
	c.DependsOn, c.Binds, c.LinksRead = described.DependsOn, described.Binds, true
}

func (m linkMemory) recall(containers []inventory.Container) {
	for i := range containers {
		if remembered, ok := m[containers[i].ID]; ok && !containers[i].LinksKnown() {
			takeLinks(&containers[i], remembered)
		}
	}
}

func rememberLinks(containers []inventory.Container) linkMemory {
	m := linkMemory{}
	for _, c := range containers {
		if c.LinksRead && !c.NoStorage {
			m[c.ID] = inventory.Container{DependsOn: c.DependsOn, Binds: c.Binds}
		}
	}
	return m
}
