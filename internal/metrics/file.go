package metrics

import (
	"strconv"
	"strings"

	"github.com/prometheus/client_golang/prometheus"

	"reaper/internal/limit"
	"reaper/internal/store"
	"reaper/internal/sweep"
)

// WriteFile atomically writes the metrics of one pass, for node_exporter. The time of the last
// success carries over from the file that it replaces.
func WriteFile(path, version string, result sweep.Result, history map[store.Tally]int, setup Setup) error {
	m := New(version)
	m.ObserveHistory(history)
	previous, _ := limit.ReadText(path, limit.SmallFile) // With no such file, there has been no success.
	for line := range strings.Lines(string(previous)) {
		if value, ok := strings.CutPrefix(line, "reaper_last_success_timestamp_seconds "); ok {
			moment, _ := strconv.ParseFloat(strings.TrimSpace(value), 64)
			m.lastSuccess.Set(moment)
		}
	}
	m.ObserveSetup(setup)
	m.Observe(result)
	return prometheus.WriteToTextfile(path, m)
}
