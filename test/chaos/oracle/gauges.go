package oracle

import (
	"context"
	"maps"
	"net"
	"net/http"
	"slices"
	"time"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
)

// This file reads the daemon's metrics, which are what its alerts see.

// scrapeEvery is a little less than the time between two passes.
const scrapeEvery = 900 * time.Millisecond

// Finding is trouble that the daemon reports. The brake counts as one that names no allocation.
type Finding struct {
	Code, AllocID, Job string
	// Next is the command that it gives.
	Next string
}

const (
	// brakeCode stands for the metric reaper_brake_engaged.
	brakeCode = "brake"
	// ReleaseBrake is the command that the runbook gives for it.
	ReleaseBrake = "reaper release-brake"
)

func (f Finding) String() string { return f.Code + " " + f.AllocID }

// follow scrapes after about every pass, until the context ends.
func (o *Oracle) follow(ctx context.Context) {
	for ; ctx.Err() == nil; time.Sleep(scrapeEvery) {
		_, _ = o.scrape(ctx) // The daemon is often away.
	}
}

// scrape returns the findings that are up. It notes the reasons for which things are kept, and the last complete pass.
func (o *Oracle) scrape(ctx context.Context) (findings []Finding, err error) {
	dial := func(ctx context.Context, _, address string) (net.Conn, error) { return o.host.Dial(ctx, address) }
	client := http.Client{Transport: &http.Transport{DialContext: dial, DisableKeepAlives: true}, Timeout: 10 * time.Second}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://127.0.0.1:4649/metrics", nil)
	if err != nil {
		return nil, err
	}
	response, err := client.Do(request)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(response.Body)
	if err != nil {
		return nil, err
	}
	raised := func(name string) []*dto.Metric {
		return slices.DeleteFunc(families[name].GetMetric(), func(m *dto.Metric) bool { return m.GetGauge().GetValue() == 0 })
	}
	for _, m := range raised("reaper_finding_last_seen_timestamp_seconds") {
		findings = append(findings, Finding{label(m, "code"), label(m, "alloc_id"), label(m, "nomad_job"), label(m, "next")})
	}
	if len(raised("reaper_brake_engaged")) > 0 {
		findings = append(findings, Finding{Code: brakeCode, Next: ReleaseBrake})
	}

	o.mu.Lock()
	defer o.mu.Unlock()
	for _, m := range raised("reaper_items") {
		if label(m, "action") == "keep" {
			o.holds[label(m, "reason")] = true
		}
	}
	for _, m := range raised("reaper_last_success_timestamp_seconds") {
		if ended := time.UnixMilli(int64(m.GetGauge().GetValue() * 1000)); ended.After(o.completed[1]) {
			o.completed = [2]time.Time{o.completed[1], ended}
		}
	}
	return findings, nil
}

func label(m *dto.Metric, name string) string {
	for _, pair := range m.GetLabel() {
		if pair.GetName() == name {
			return pair.GetValue()
		}
	}
	return ""
}

// Holds returns the reasons for which the daemon says that it has kept something.
func (o *Oracle) Holds() []string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.Sorted(maps.Keys(o.holds))
}

// SeenUpTo returns a moment after which the daemon began a pass that was complete.
func (o *Oracle) SeenUpTo() time.Time {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.completed[0]
}
