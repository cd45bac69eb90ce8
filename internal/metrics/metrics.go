// Package metrics turns the results of passes into Prometheus metrics. A scrape only reads what
// the last pass left: it never starts one.
package metrics

import (
	"fmt"
	"runtime"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"
)

// Description documents one metric.
type Description struct {
	Name, Type, Help string
	Labels           []string
}

// Metrics is reaper's registry. It implements prometheus.Gatherer.
type Metrics struct {
	// Described lists the metrics for the manual.
	Described []Description

	// mu keeps a scrape from seeing half of a pass.
	mu       sync.Mutex
	registry *prometheus.Registry
	// tallies are the series that each pass counts afresh.
	tallies map[prometheus.Gauge]bool

	removals, removalFailures, releases, releaseFailures, passes *prometheus.CounterVec
	containers, networks, findings, sourceUp, sourceDuration     *prometheus.GaugeVec
	outcomes, stops                                              *prometheus.CounterVec
	items, node                                                  *prometheus.GaugeVec
	directoryBytes, helperBytes                                  prometheus.Gauge
	oldestOrphan, lastAttempt, lastSuccess                       prometheus.Gauge
	dryRun, paused, brake                                        prometheus.Gauge
	passDuration                                                 prometheus.Histogram

	changes                   *prometheus.CounterVec
	findingsSeen, switches    *prometheus.GaugeVec
	settingsCurrent, prestart prometheus.Gauge
}

// New makes the metrics of a release of reaper, with every known series at zero.
func New(version string, extra ...prometheus.Collector) *Metrics {
	m := &Metrics{registry: prometheus.NewRegistry(), tallies: map[prometheus.Gauge]bool{}}
	m.registry.MustRegister(extra...)

	m.removals = m.counter("removals_total", "Containers removed.", "engine", "kind", "reason")
	m.removalFailures = m.counter("removal_failures_total", "Containers that could not be stopped or removed.", "engine", "kind")
	m.releases = m.counter("networks_released_total", "Network attachments released.", "reason")
	m.releaseFailures = m.counter("network_release_failures_total", "Network attachments that could not be released.")
	m.outcomes = m.counter("item_outcomes_total", "Actions on items of every kind, by how they ended.", "kind", "outcome")
	m.stops = m.counter("stops_total", "Running tasks stopped, whether or not they were then removed.", "kind")
	m.changes = m.counter("changes_total", "Changes in the host's history, by the command that made them. It counts prestart and sweeps too, and goes on across reboots.", "command", "kind", "outcome")
	m.items = m.gauge("items", "Items of every kind left on the host after the last pass, by decision.", "kind", "action", "reason")
	m.containers = m.gauge("containers", "Containers left on the host after the last pass, by decision.", "action", "reason")
	m.networks = m.gauge("networks", "Network attachments left on the host after the last pass, by decision.", "action", "reason")
	m.oldestOrphan = m.gauge("oldest_orphan_timestamp_seconds",
		"Creation time of the oldest orphan that the last pass left, or 0. What is kept on purpose does not count.").WithLabelValues()
	m.directoryBytes = m.gauge("leftover_directory_bytes", "Size of the left-over directories, as far as it has been measured.").WithLabelValues()
	m.helperBytes = m.gauge("leftover_helper_memory_bytes", "Private memory of the helpers of allocations that are not live.").WithLabelValues()
	m.findings = m.gauge("findings", "Findings of the last pass.", "code")
	m.findingsSeen = m.gauge("finding_last_seen_timestamp_seconds",
		fmt.Sprintf("When each finding was last seen, with the command to run. It lists at most %d of each code.", namedFindings), "code", "alloc_id", "nomad_job", "next", "caveat")
	m.switches = m.gauge("switch_on", "Whether the switch is on.", "name")
	m.settingsCurrent = m.gauge("settings_current", "Whether the settings in force are the ones in the file.").WithLabelValues()
	m.prestart = m.gauge("prestart_installed", "Whether reaper runs before Nomad starts.").WithLabelValues()
	m.sourceUp = m.gauge("source_up", "Whether the source answered in the last pass. One that was not needed has no series.", "source")
	m.sourceDuration = m.gauge("source_duration_seconds", "Time that the last pass spent on the source.", "source")
	m.passes = m.counter("passes_total", "Passes, by whether every source answered and every action succeeded.", "result")
	m.passDuration = prometheus.NewHistogram(prometheus.HistogramOpts{
		Name: "reaper_pass_duration_seconds", Help: "Time that passes took.", Buckets: []float64{.01, .05, .1, .25, .5, 1, 2.5, 5, 10, 30, 60},
	})
	m.register(m.passDuration, Description{Name: "reaper_pass_duration_seconds", Type: "histogram", Help: "Time that passes took."})
	m.lastAttempt = m.gauge("last_attempt_timestamp_seconds", "When the last pass ended, or 0.").WithLabelValues()
	m.lastSuccess = m.gauge("last_success_timestamp_seconds", "When the last complete pass ended, or 0.").WithLabelValues()
	m.dryRun = m.gauge("dry_run", "Whether the last pass only observed, because of --dry-run or a pause.").WithLabelValues()
	m.paused = m.gauge("paused", "Whether the last pass found reaper paused.").WithLabelValues()
	m.brake = m.gauge("brake_engaged", "Whether --max-stops held a running orphan back in the last pass.").WithLabelValues()
	m.node = m.gauge("node_info", "Always 1, once the agent's node ID is known.", "node_id", "node_name")
	m.gauge("build_info", "Always 1.", "version", "goversion").WithLabelValues(version, runtime.Version()).Set(1)

	m.zeroCounters()
	m.zeroGauges()
	m.ObserveHistory(nil)
	return m
}

func (m *Metrics) register(collector prometheus.Collector, description Description) {
	m.registry.MustRegister(collector)
	m.Described = append(m.Described, description)
}

func (m *Metrics) counter(name, help string, labels ...string) *prometheus.CounterVec {
	vector := prometheus.NewCounterVec(prometheus.CounterOpts{Name: "reaper_" + name, Help: help}, labels)
	m.register(vector, Description{"reaper_" + name, "counter", help, labels})
	return vector
}

func (m *Metrics) gauge(name, help string, labels ...string) *prometheus.GaugeVec {
	vector := prometheus.NewGaugeVec(prometheus.GaugeOpts{Name: "reaper_" + name, Help: help}, labels)
	m.register(vector, Description{"reaper_" + name, "gauge", help, labels})
	return vector
}

// Gather implements prometheus.Gatherer.
func (m *Metrics) Gather() ([]*dto.MetricFamily, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.registry.Gather()
}
