package connect

import (
	"reaper/internal/host"
	"reaper/internal/inventory"
)

// leftovers implements observe.Leftovers.
type leftovers struct {
	scanner host.Scanner
	host.Sizes
}

func (l *leftovers) Running(agent inventory.Agent, skip func(inventory.AllocID) bool) (inventory.Processes, error) {
	scope := ScopeOf(agent)
	scope.Skip = skip
	return l.scanner.Running(scope)
}

// ScopeOf says which helpers and process tasks are the agent's.
func ScopeOf(agent inventory.Agent) host.Scope {
	return host.Scope{AllocDirs: agent.AllocDirs, CgroupParent: agent.CgroupParent, AgentUID: agent.UID}
}
