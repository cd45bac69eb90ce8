package metrics

import (
	"slices"

	"reaper/internal/inventory"
	"reaper/internal/policy"
	"reaper/internal/sweep"
)

// removalReasons gives the reasons for which each role of container can be removed.
func removalReasons() map[inventory.Role][]policy.Reason {
	return map[inventory.Role][]policy.Reason{
		inventory.RoleTask:  {policy.Finished, policy.Forgotten, policy.Superseded, policy.Stuck, policy.Untracked},
		inventory.RolePause: {policy.Finished, policy.Forgotten, policy.Superseded, policy.Unwired},
	}
}

func (m *Metrics) zeroCounters() {
	for _, engine := range []inventory.Engine{inventory.Docker, inventory.Podman} {
		for role, reasons := range removalReasons() {
			m.removalFailures.WithLabelValues(string(engine), string(role))
			for _, reason := range reasons {
				m.removals.WithLabelValues(string(engine), string(role), string(reason))
			}
		}
	}
	for _, reason := range policy.KindNetwork.Info().Reasons {
		m.releases.WithLabelValues(string(reason))
	}
	for _, kind := range policy.Kinds() {
		for _, outcome := range []sweep.Status{sweep.StatusAfter(kind.Action), sweep.Failed, sweep.Skipped} {
			m.outcomes.WithLabelValues(string(kind.Kind), string(outcome))
		}
	}
	m.outcomes.WithLabelValues(string(policy.KindRepair), string(sweep.Partial))
	m.outcomes.WithLabelValues(string(policy.KindRepair), string(sweep.Undone))
	m.stops.WithLabelValues(string(policy.KindContainer))
	m.stops.WithLabelValues(string(policy.KindProcess))
	m.releaseFailures.WithLabelValues()
	m.passes.WithLabelValues("complete")
	m.passes.WithLabelValues("incomplete")
}

// zeroGauges makes the series of every decision that can be foreseen.
func (m *Metrics) zeroGauges() {
	for _, rule := range policy.Catalogue() {
		if !rule.Acts {
			m.add(m.containers, 0, string(policy.Keep), string(rule.Reason))
			m.add(m.networks, 0, string(policy.Keep), string(rule.Reason))
		}
	}
	for _, kind := range policy.Kinds() {
		for _, reason := range kind.Reasons {
			m.left(kind.Kind, policy.Decision{Action: kind.Action, Reason: reason}, 0)
		}
		for _, hold := range policy.Holds() {
			if hold.Kinds == nil || slices.Contains(hold.Kinds, kind.Kind) {
				m.left(kind.Kind, policy.Decision{Action: policy.Keep, Reason: hold.Reason}, 0)
			}
		}
	}
	for _, code := range policy.Codes() {
		m.add(m.findings, 0, string(code))
	}
}
