package metrics_test

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/prometheus/common/expfmt"

	"reaper/internal/inventory"
	"reaper/internal/inventory/sample"
	"reaper/internal/metrics"
	"reaper/internal/policy"
	"reaper/internal/sweep"
)

// series returns the exposition's lines, split by whether their value is zero.
func series(t *testing.T, m *metrics.Metrics) (set, zero []string) {
	t.Helper()
	families, err := m.Gather()
	if err != nil {
		t.Fatal(err)
	}
	var text strings.Builder
	for _, family := range families {
		if _, err := expfmt.MetricFamilyToText(&text, family); err != nil {
			t.Fatal(err)
		}
	}
	for line := range strings.Lines(text.String()) {
		switch line = strings.TrimSpace(line); {
		case strings.HasPrefix(line, "#") || strings.Contains(line, "_bucket") || strings.Contains(line, "build_info"):
		case strings.HasSuffix(line, " 0"):
			zero = append(zero, strings.TrimSuffix(line, " 0"))
		default:
			set = append(set, line)
		}
	}
	return set, zero
}

func TestOnePass(t *testing.T) {
	m := metrics.New("1")
	before, known := series(t, m)
	if len(before) > 0 {
		t.Errorf("not zero at the start: %v", before)
	}

	s := sample.Snapshot()
	sample.AddOrphan(s, sample.ID(1), inventory.StateExited)
	sample.AddOrphan(s, sample.ID(2), inventory.StateRunning)
	s.Sources = []inventory.Source{{Name: "cni"}, {Name: "podman", Seconds: 1}, {Name: "podman", Seconds: 2, Error: "down"}}
	s.DockerIsPodman, s.Agent.NodeName = "here", "a\nb"
	r := sweep.Judge(s, policy.Inputs{})
	r.DryRun, r.Duration = false, time.Second
	for _, item := range r.Plan.Allocations[0].Items {
		step := sweep.Step{Action: item.Action, Done: true, Allocation: r.Plan.Allocations[0], Item: item}
		if item.Key == "web@00000001" {
			step.Err = errors.New("busy")
		}
		r.Steps = append(r.Steps, step)
	}
	m.Observe(r)
	got, _ := series(t, m)
	want := []string{
		`reaper_brake_engaged 1`,
		`reaper_containers{action="keep",reason="brake"} 1`,
		`reaper_containers{action="keep",reason="tasks-kept"} 1`,
		`reaper_containers{action="remove",reason="forgotten"} 1`,
		`reaper_finding_last_seen_timestamp_seconds{alloc_id="",caveat="",code="docker-is-podman",next="nomad node status -self -verbose",nomad_job=""} 9.466848e+08`,
		`reaper_finding_last_seen_timestamp_seconds{alloc_id="` + string(sample.ID(1)) +
			`",caveat="",code="resists-removal",next="docker --host docker inspect web@00000001",nomad_job="shop"} 9.466848e+08`,
		`reaper_findings{code="docker-is-podman"} 1`,
		`reaper_findings{code="resists-removal"} 1`,
		`reaper_item_outcomes_total{kind="container",outcome="failed"} 1`,
		`reaper_item_outcomes_total{kind="container",outcome="removed"} 1`,
		`reaper_item_outcomes_total{kind="network",outcome="released"} 1`,
		`reaper_items{action="keep",kind="container",reason="brake"} 1`,
		`reaper_items{action="keep",kind="container",reason="tasks-kept"} 1`,
		`reaper_items{action="keep",kind="network",reason="tasks-kept"} 1`,
		`reaper_items{action="remove",kind="container",reason="forgotten"} 1`,
		`reaper_last_attempt_timestamp_seconds 9.46684801e+08`,
		`reaper_networks{action="keep",reason="tasks-kept"} 1`,
		`reaper_networks_released_total{reason="forgotten"} 1`,
		`reaper_node_info{node_id="` + sample.NodeID + `",node_name="a\\nb"} 1`,
		`reaper_oldest_orphan_timestamp_seconds 9.466812e+08`,
		`reaper_pass_duration_seconds_sum 1`,
		`reaper_pass_duration_seconds_count 1`,
		`reaper_passes_total{result="incomplete"} 1`,
		`reaper_removal_failures_total{engine="docker",kind="task"} 1`,
		`reaper_removals_total{engine="docker",kind="pause",reason="forgotten"} 1`,
		`reaper_source_duration_seconds{source="podman"} 3`,
		`reaper_source_up{source="cni"} 1`,
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
	for _, line := range got {
		if name, _, _ := strings.Cut(line, " "); !strings.Contains(fmt.Sprint(known), name) && !regexp.MustCompile("source|node_info|last_seen").MatchString(name) {
			t.Errorf("%s did not start at zero", name)
		}
	}
	if problems, err := testutil.GatherAndLint(m); len(problems) > 0 || err != nil {
		t.Error(problems, err)
	}

	m.Observe(sweep.Judge(sample.Snapshot(), policy.Inputs{}))
	after, _ := series(t, m)
	if all := strings.Join(after, "\n"); strings.Contains(all, "reaper_containers") || strings.Contains(all, "oldest") ||
		!strings.Contains(all, "last_success") || !strings.Contains(all, "removals_total") {
		t.Errorf("after a clean pass:\n%s", all)
	}
}

func TestLeftoversAreSizedAndAStopIsCountedWithoutARemoval(t *testing.T) {
	m, r := metrics.New("1"), sweep.Judge(sample.EveryKind(), policy.Inputs{Settings: policy.Settings{MaxStops: 1}})
	m.Observe(r)
	orphan, _ := r.Plan.Find(sample.ID(1))
	items := orphan.Items
	m.ObserveLate([]sweep.Step{{Action: policy.Stop, Done: true, Item: items[slices.IndexFunc(items, policy.Item.Stops)]}})
	got, _ := series(t, m)
	for _, want := range []string{
		fmt.Sprint("reaper_leftover_directory_bytes ", float64(3<<20)), fmt.Sprint("reaper_leftover_helper_memory_bytes ", float64(52<<20)),
		`reaper_stops_total{kind="container"} 1`,
	} {
		if !slices.Contains(got, want) {
			t.Errorf("want %s in %q", want, got)
		}
	}
}

func TestAFaultDoesNotEndAPause(t *testing.T) {
	m, s := metrics.New("1"), sample.Snapshot()
	s.Paused = inventory.Yes
	m.Observe(sweep.Judge(s, policy.Inputs{}))
	s.Paused = inventory.Unknown
	sample.Fail(s, inventory.SourceNomad)
	m.Observe(sweep.Judge(s, policy.Inputs{}))
	if got, _ := series(t, m); !slices.Contains(got, "reaper_paused 1") {
		t.Error(got)
	}
}
