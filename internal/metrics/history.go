package metrics

import (
	"reaper/internal/policy"
	"reaper/internal/report"
	"reaper/internal/store"
	"reaper/internal/sweep"
)

// ObserveHistory takes in the counts of all that the history has ever held.
func (m *Metrics) ObserveHistory(counts map[store.Tally]int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.changes.Reset()
	for _, command := range []string{"run", "prestart", "sweep"} {
		for _, kind := range policy.Kinds() {
			m.changes.WithLabelValues(command, string(kind.Kind), string(sweep.StatusAfter(kind.Action)))
			m.changes.WithLabelValues(command, string(kind.Kind), string(sweep.Failed))
		}
	}
	for tally, count := range counts {
		m.changes.WithLabelValues(report.Text(tally.Command), report.Text(tally.Kind), report.Text(tally.Outcome)).Add(float64(count))
	}
}
