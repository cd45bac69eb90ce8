package doctor

import (
	"cmp"
	"strings"

	"reaper/internal/config"
	"reaper/internal/connect"
	"reaper/internal/policy"
)

// changedSettings lists the settings that the operator gave, and those that the agent supplied.
func changedSettings(settings *config.Settings, fromAgent map[string]string) []Setting {
	var changed []Setting
	settings.Each(func(name, value string) {
		switch origin := settings.Origin(name); {
		case name == "json": // It is about this report, not about the host.
		case origin != "":
			changed = append(changed, Setting{name, cmp.Or(value, "-"), origin})
		case fromAgent[name] != "":
			changed = append(changed, Setting{name, fromAgent[name], "the agent"})
		case name == "token-file" && settings.Token != "":
			changed = append(changed, Setting{"token", "(hidden)", settings.Origin("token")})
		}
	})
	return changed
}

// derived gives, by flag, what the agent's configuration sets. The addresses show in the checks.
func derived(h *connect.Host) map[string]string {
	agent := h.Agent.Config
	var retained []string
	for _, engine := range agent.KeepsExited() {
		retained = append(retained, config.FormatDuration(policy.DefaultKeepExited)+" on "+string(engine))
	}
	values := map[string]string{
		"nomad-config": strings.Join(agent.Files, ", "),
		"data-dir":     agent.DataDir, "state-dir": agent.StateDir, "alloc-dir": agent.AllocDir, "cni-path": agent.CNIPath,
		"ca-cert": h.Nomad.TLS.CACert, "tls-server-name": h.Nomad.TLS.TLSServerName,
		"client-cert": h.Nomad.TLS.ClientCert, "client-key": h.Nomad.TLS.ClientKey,
		"keep-exited": strings.Join(retained, ", "),
	}
	if agent.MaxKillTimeout > 0 {
		values["stop-timeout"] = config.FormatDuration(agent.MaxKillTimeout)
	}
	return values
}
