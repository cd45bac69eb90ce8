package doctor

import (
	"strings"

	"reaper/internal/config"
	"reaper/internal/connect"
	"reaper/internal/policy"
)

// derived gives, by flag, the values in force for the settings that the agent's configuration can supply.
func derived(h *connect.Host) map[string]string {
	agent := h.Agent.Config
	sockets := map[string][]string{}
	for _, engine := range h.Engines {
		kind := string(engine.Expected())
		sockets[kind] = append(sockets[kind], engine.Address())
	}
	var retained []string
	for _, engine := range agent.KeepsExited() {
		retained = append(retained, config.FormatDuration(policy.DefaultKeepExited)+" on "+string(engine))
	}
	return map[string]string{
		"nomad-config": strings.Join(agent.Files, ","),
		"data-dir":     agent.DataDir, "state-dir": agent.StatePath(), "alloc-dir": agent.AllocPath(),
		"cni-path":   strings.Join(agent.CNIPaths(), ":"),
		"nomad-addr": h.Nomad.Address, "ca-cert": h.Nomad.TLS.CACert, "tls-server-name": h.Nomad.TLS.TLSServerName,
		"client-cert": h.Nomad.TLS.ClientCert, "client-key": h.Nomad.TLS.ClientKey,
		"docker-host": strings.Join(sockets["docker"], ","), "podman-socket": strings.Join(sockets["podman"], ","),
		"stop-timeout": config.FormatDuration(h.StopTimeout()), "keep-exited": strings.Join(retained, ", "),
	}
}
