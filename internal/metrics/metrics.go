// Package metrics turns the results of passes into Prometheus metrics. A scrape only reads what
// the last pass left: it never starts one.
package metrics

import (
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"

	"reaper/internal/inventory"
	"reaper/internal/policy"
	"reaper/internal/sweep"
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

	removals, removalFailures, releases, releaseFailures, passes *prometheus.CounterVec
	containers, networks, findings, sourceUp, sourceDuration     *prometheus.GaugeVec
	oldestOrphan, lastAttempt, lastSuccess                       prometheus.Gauge
	dryRun, paused, brake                                        prometheus.Gauge
	passDuration                                                 prometheus.Histogram
}

// New makes the metrics of a release of reaper, with every known series at zero.
func New(version string, extra ...prometheus.Collector) *Metrics {
	m := &Metrics{registry: prometheus.NewRegistry()}
	m.registry.MustRegister(extra...)

	m.removals = m.counter("removals_total", "Containers removed.", "engine", "kind", "reason")
	m.removalFailures = m.counter("removal_failures_total", "Containers that could not be stopped or removed.", "engine", "kind")
	m.releases = m.counter("networks_released_total", "Network attachments released.", "reason")
	m.releaseFailures = m.counter("network_release_failures_total", "Network attachments that could not be released.")
	m.containers = m.gauge("containers", "Containers left on the host after the last pass, by decision.", "action", "reason")
	m.networks = m.gauge("networks", "Network attachments left on the host after the last pass, by decision.", "action", "reason")
	m.oldestOrphan = m.gauge("oldest_orphan_timestamp_seconds",
		"Creation time of the oldest orphan that the last pass left, or 0. What is kept on purpose does not count.").WithLabelValues()
	m.findings = m.gauge("findings", "Findings of the last pass.", "code")
	m.sourceUp = m.gauge("source_up", "Whether the source answered in the last pass. One that was not needed has no series.", "source")
	m.sourceDuration = m.gauge("source_duration_seconds", "Time that the last pass spent on the source.", "source")
	m.passes = m.counter("passes_total", "Passes, by whether every source answered and every removal succeeded.", "result")
	m.passDuration = prometheus.NewHistogram(prometheus.HistogramOpts{
		Name: "reaper_pass_duration_seconds", Help: "Time that passes took.", Buckets: []float64{.01, .05, .1, .25, .5, 1, 2.5, 5, 10, 30, 60},
	})
	m.register(m.passDuration, Description{Name: "reaper_pass_duration_seconds", Type: "histogram", Help: "Time that passes took."})
	m.lastAttempt = m.gauge("last_attempt_timestamp_seconds", "When the last pass ended, or 0.").WithLabelValues()
	m.lastSuccess = m.gauge("last_success_timestamp_seconds", "When the last complete pass ended, or 0.").WithLabelValues()
	m.dryRun = m.gauge("dry_run", "Whether the last pass only observed, because of --dry-run or a pause.").WithLabelValues()
	m.paused = m.gauge("paused", "Whether the last pass found reaper paused.").WithLabelValues()
	m.brake = m.gauge("brake_engaged", "Whether --max-stops held a running orphan back in the last pass.").WithLabelValues()
	m.gauge("build_info", "Always 1.", "version", "goversion").WithLabelValues(version, runtime.Version()).Set(1)

	m.zeroCounters()
	m.zeroGauges()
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

// removalReasons gives the reasons for which each kind of container can be removed.
func removalReasons() map[inventory.Role][]policy.Reason {
	return map[inventory.Role][]policy.Reason{
		inventory.RoleTask:  {policy.Finished, policy.Forgotten, policy.Stuck, policy.Untracked},
		inventory.RolePause: {policy.Finished, policy.Forgotten, policy.Unwired},
	}
}

func releaseReasons() []policy.Reason {
	return []policy.Reason{policy.Finished, policy.Forgotten, policy.Unwired, policy.NoNamespace}
}

func (m *Metrics) zeroCounters() {
	for _, engine := range []inventory.Engine{inventory.Docker, inventory.Podman} {
		for kind, reasons := range removalReasons() {
			m.removalFailures.WithLabelValues(string(engine), string(kind))
			for _, reason := range reasons {
				m.removals.WithLabelValues(string(engine), string(kind), string(reason))
			}
		}
	}
	for _, reason := range releaseReasons() {
		m.releases.WithLabelValues(string(reason))
	}
	m.releaseFailures.WithLabelValues()
	m.passes.WithLabelValues("complete")
	m.passes.WithLabelValues("incomplete")
}

func (m *Metrics) zeroGauges() {
	for _, rule := range policy.Catalogue() {
		reason := string(rule.Reason)
		switch {
		case !rule.Removes:
			m.containers.WithLabelValues(string(policy.Keep), reason).Set(0)
			m.networks.WithLabelValues(string(policy.Keep), reason).Set(0)
		case rule.Reason != policy.NoNamespace:
			m.containers.WithLabelValues(string(policy.Remove), reason).Set(0)
		}
		if slices.Contains(releaseReasons(), rule.Reason) {
			m.networks.WithLabelValues(string(policy.Release), reason).Set(0)
		}
	}
	for _, code := range policy.Codes() {
		m.findings.WithLabelValues(string(code)).Set(0)
	}
	m.sourceUp.Reset()
	m.sourceDuration.Reset()
}

// Gather implements prometheus.Gatherer.
func (m *Metrics) Gather() ([]*dto.MetricFamily, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.registry.Gather()
}

// Observe takes in the result of a pass.
func (m *Metrics) Observe(r sweep.Result) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.zeroGauges()
	m.observePlan(r)

	for _, source := range r.Snapshot.Sources {
		m.sourceUp.WithLabelValues(string(source.Name)).Set(one(!r.Snapshot.Failed(source.Name)))
		m.sourceDuration.WithLabelValues(string(source.Name)).Add(source.Seconds)
	}
	ended := seconds(r.Snapshot.Taken.Add(r.Duration))
	m.lastAttempt.Set(ended)
	m.passDuration.Observe(r.Duration.Seconds())
	if len(r.Problems()) == 0 {
		m.passes.WithLabelValues("complete").Inc()
		m.lastSuccess.Set(ended)
	} else {
		m.passes.WithLabelValues("incomplete").Inc()
	}
	m.dryRun.Set(one(r.DryRun))
	m.paused.Set(one(r.Snapshot.Paused == inventory.Yes))
	m.brake.Set(one(r.Plan.Has(policy.Brake)))
}

func (m *Metrics) observePlan(r sweep.Result) {
	var oldest time.Time
	left := func(vector *prometheus.GaugeVec, d policy.Decision, created time.Time) {
		vector.WithLabelValues(string(d.Action), string(d.Reason)).Inc()
		if d.Orphan && !created.IsZero() && (oldest.IsZero() || created.Before(oldest)) {
			oldest = created
		}
	}
	for _, a := range r.Plan.Allocations {
		for _, c := range a.Containers {
			switch outcome := r.Outcomes[c.ID]; outcome.Status {
			case sweep.Removed:
				m.removals.WithLabelValues(string(c.Engine), string(c.Identity.Role), string(c.Reason)).Inc()
				continue
			case sweep.Failed:
				m.removalFailures.WithLabelValues(string(c.Engine), string(c.Identity.Role)).Inc()
			}
			left(m.containers, c.Decision, c.Created)
		}
		for _, n := range a.Networks {
			switch outcome := r.Outcomes[n.File]; outcome.Status {
			case sweep.Released:
				m.releases.WithLabelValues(string(n.Reason)).Inc()
				continue
			case sweep.Failed:
				m.releaseFailures.WithLabelValues().Inc()
			}
			left(m.networks, n.Decision, n.Created)
		}
	}
	m.oldestOrphan.Set(seconds(oldest))
	for _, f := range r.Plan.Findings {
		m.findings.WithLabelValues(string(f.Code)).Inc()
	}
}

func one(yes bool) float64 {
	if yes {
		return 1
	}
	return 0
}

func seconds(moment time.Time) float64 {
	if moment.IsZero() {
		return 0
	}
	return float64(moment.UnixMilli()) / 1000
}
