package metrics

import (
	"cmp"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"reaper/internal/inventory"
	"reaper/internal/policy"
	"reaper/internal/report"
	"reaper/internal/sweep"
)

// Observe takes in the result of a pass.
func (m *Metrics) Observe(r sweep.Result) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for tally := range m.tallies {
		tally.Set(0)
	}
	m.countSteps(r.Steps)
	m.countItems(r.Accounts())
	m.countFindings(r)

	m.sourceUp.Reset()
	m.sourceDuration.Reset()
	sources := r.Sources()
	for _, source := range sources {
		m.sourceUp.WithLabelValues(string(source.Name)).Set(one(!sources.Failed(source.Name)))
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
	if paused := r.Snapshot.Paused; paused != inventory.Unknown || len(r.Problems()) == 0 { // A fault does not end a pause.
		m.paused.Set(one(paused == inventory.Yes))
	}
	m.brake.Set(one(r.Plan.Held.ByBrake))
	// The last identity stands while the agent has none, since that is when it is looked for.
	if agent := r.Snapshot.Agent; agent.NodeID != "" {
		m.node.Reset()
		m.node.WithLabelValues(report.Text(agent.NodeID), report.Text(agent.NodeName)).Set(1)
	}
}

// namedFindings bounds the series that name a job.
const namedFindings = 10

func (m *Metrics) countFindings(r sweep.Result) {
	m.findingsSeen.Reset()
	counts := map[policy.Code]int{}
	for _, f := range r.Findings() {
		m.add(m.findings, 1, string(f.Code))
		if counts[f.Code]++; counts[f.Code] <= namedFindings {
			m.findingsSeen.WithLabelValues(string(f.Code), string(f.Alloc), report.Text(f.Job), report.Text(f.Next), report.Text(f.Caveat)).
				Set(seconds(cmp.Or(f.LastSeen, r.Snapshot.Taken)))
		}
	}
}

// Setup is how reaper is set up on the host.
type Setup struct {
	Switches                           map[string]bool
	SettingsCurrent, PrestartInstalled bool
}

// ObserveSetup takes in the set-up.
func (m *Metrics) ObserveSetup(setup Setup) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for name, on := range setup.Switches {
		m.switches.WithLabelValues(name).Set(one(on))
	}
	m.settingsCurrent.Set(one(setup.SettingsCurrent))
	m.prestart.Set(one(setup.PrestartInstalled))
}

// ObserveLate takes in steps that ended after their pass.
func (m *Metrics) ObserveLate(steps []sweep.Step) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.countSteps(steps)
}

func (m *Metrics) countSteps(steps []sweep.Step) {
	for _, step := range steps {
		item, status := step.Item, step.Status()
		if step.StoppedTask() {
			m.stops.WithLabelValues(string(item.Kind)).Inc()
		}
		// The stop of a container is only the way to its removal.
		if !step.Trivial() && (status != sweep.Stopped || step.Action == item.Action) {
			m.outcomes.WithLabelValues(string(item.Kind), string(status)).Inc()
		}
		switch c, isContainer := item.Subject.(policy.Container); {
		case isContainer && status == sweep.Removed:
			m.removals.WithLabelValues(string(c.Engine), string(c.Identity.Role), string(item.Reason)).Inc()
		case isContainer && status == sweep.Failed:
			m.removalFailures.WithLabelValues(string(c.Engine), string(c.Identity.Role)).Inc()
		case item.Kind == policy.KindNetwork && status == sweep.Released:
			m.releases.WithLabelValues(string(item.Reason)).Inc()
		case item.Kind == policy.KindNetwork && status == sweep.Failed:
			m.releaseFailures.WithLabelValues().Inc()
		}
	}
}

func (m *Metrics) countItems(accounts []sweep.Account) {
	var oldest time.Time
	var directoryBytes, helperBytes int64
	for _, a := range accounts {
		for _, e := range a.Entries {
			if e.Done() || e.EmptyCgroup() && e.Error == "" {
				continue
			}
			m.left(e.Kind, e.Decision, 1)
			if e.Orphan && !e.Since.IsZero() && (oldest.IsZero() || e.Since.Before(oldest)) {
				oldest = e.Since
			}
			directoryBytes, helperBytes = directoryBytes+e.DiskBytes, helperBytes+e.MemoryBytes
		}
	}
	m.oldestOrphan.Set(seconds(oldest))
	m.directoryBytes.Set(float64(directoryBytes))
	m.helperBytes.Set(float64(helperBytes))
}

// left counts items that stay on the host. Containers and networks also have metrics of their own.
func (m *Metrics) left(kind policy.Kind, d policy.Decision, count float64) {
	m.add(m.items, count, string(kind), string(d.Action), string(d.Reason))
	switch kind {
	case policy.KindContainer:
		m.add(m.containers, count, string(d.Action), string(d.Reason))
	case policy.KindNetwork:
		m.add(m.networks, count, string(d.Action), string(d.Reason))
	}
}

// add adds to a series that the next pass sets back to zero.
func (m *Metrics) add(vector *prometheus.GaugeVec, count float64, labels ...string) {
	tally := vector.WithLabelValues(labels...)
	tally.Add(count)
	m.tallies[tally] = true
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
