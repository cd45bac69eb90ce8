package site

import (
	"strings"

	"reaper/internal/config"
	"reaper/internal/policy"
)

// Derived gives, by flag, the values in force for the settings that the agent's configuration can supply.
func (s *Site) Derived() map[string]string {
	sockets := map[string][]string{}
	for _, endpoint := range findEngines(s.Settings, s.Agent, s.Networks).endpoints {
		sockets[string(endpoint.Engine)] = append(sockets[string(endpoint.Engine)], endpoint.Address)
	}
	var retained []string
	for _, engine := range s.Agent.KeepsExited() {
		retained = append(retained, config.FormatDuration(policy.DefaultKeepExited)+" on "+string(engine))
	}
	return map[string]string{
		"nomad-config": strings.Join(s.Agent.Files, ","),
		"data-dir":     s.Agent.DataDir, "state-dir": s.Agent.StatePath(), "alloc-dir": s.Agent.AllocPath(),
		"cni-path":   strings.Join(s.Agent.CNIPaths(), ":"),
		"nomad-addr": s.Nomad.Address, "ca-cert": s.Nomad.TLS.CACert, "tls-server-name": s.Nomad.TLS.TLSServerName,
		"client-cert": s.Nomad.TLS.ClientCert, "client-key": s.Nomad.TLS.ClientKey,
		"docker-host": strings.Join(sockets["docker"], ","), "podman-socket": strings.Join(sockets["podman"], ","),
		"stop-timeout": config.FormatDuration(s.StopTimeout()), "keep-exited": strings.Join(retained, ", "),
	}
}
