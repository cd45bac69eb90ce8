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

// actionReasons gives the reasons for which an item of the kind can be acted on.
func actionReasons(kind policy.Kind) []policy.Reason {
	dead := []policy.Reason{policy.Finished, policy.Forgotten, policy.Superseded}
	switch kind {
	case policy.KindContainer:
		return append(dead, policy.Stuck, policy.Untracked, policy.Unwired)
	case policy.KindNetwork:
		return append(dead, policy.Unwired, policy.NoNamespace)
	case policy.KindRepair:
		return []policy.Reason{policy.Disconnected}
	}
	return dead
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
	for _, reason := range actionReasons(policy.KindNetwork) {
		m.releases.WithLabelValues(string(reason))
	}
	for _, kind := range policy.Kinds() {
		for _, outcome := range []sweep.Status{sweep.StatusAfter(kind.Action()), sweep.Failed, sweep.Skipped} {
			m.outcomes.WithLabelValues(string(kind), string(outcome))
		}
	}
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
		for _, reason := range actionReasons(kind) {
			m.left(kind, policy.Decision{Action: kind.Action(), Reason: reason}, 0)
		}
		for _, hold := range policy.Holds() {
			if hold.Kinds == nil || slices.Contains(hold.Kinds, kind) {
				m.left(kind, policy.Decision{Action: policy.Keep, Reason: hold.Reason}, 0)
			}
		}
	}
	for _, code := range policy.Codes() {
		m.add(m.findings, 0, string(code))
	}
}
