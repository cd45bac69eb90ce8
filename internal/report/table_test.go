package report_test

import (
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/mattn/go-runewidth"

	"reaper/internal/inventory"
	"reaper/internal/inventory/sample"
	"reaper/internal/policy"
	"reaper/internal/report"
	"reaper/internal/sweep"
)

func table(t *testing.T, r sweep.Result, style report.Style) string {
	var out strings.Builder
	if err := report.WriteTable(&out, r, "", style); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

// crowded is a dry run over 24 healthy allocations and some orphans, the first with a long job name.
func crowded(orphans int) sweep.Result {
	s := sample.Snapshot()
	for n := 1; n <= orphans; n++ {
		sample.AddOrphan(s, sample.ID(n), inventory.StateRunning)
		sample.AddLeftovers(s, sample.ID(n))
		traces := s.Traces[sample.ID(n)]
		traces.Tasks, traces.Helpers, traces.Rules = nil, []inventory.Helper{sample.Helper(inventory.Logmon, n)}, nil
		s.Traces[sample.ID(n)] = traces
	}
	s.Containers[0].Job.Name = "経理-" + strings.Repeat("quarterly-report-", 4)
	for n := range 24 {
		sample.AddLive(s, sample.ID(0x100+n))
	}
	return sweep.Judge(s, policy.Inputs{Settings: policy.Settings{Grace: time.Minute, MaxStops: 99}})
}

func TestTables(t *testing.T) {
	golden(t, "acted.txt", table(t, acted(), report.Style{}))
	golden(t, "kinds.txt", table(t, everyKind(), report.Style{All: true, Width: 100}))
	golden(t, "crowded.txt", table(t, crowded(28), report.Style{Width: 80}))
}

func TestColourChangesNoText(t *testing.T) {
	plain, coloured := table(t, acted(), report.Style{}), table(t, acted(), report.Style{Colour: true})
	if stripped := regexp.MustCompile("\x1b\\[\\d+m").ReplaceAllString(coloured, ""); stripped != plain || coloured == plain {
		t.Errorf("colour changes the text, or is absent:\n%s", coloured)
	}
}

func TestAnIncidentFitsATerminal(t *testing.T) {
	for _, orphans := range []int{1, 2, 28} {
		lines := strings.Split(table(t, crowded(orphans), report.Style{Width: 80}), "\n")
		if len(lines) > 40 {
			t.Errorf("%d orphans take %d lines:\n%s", orphans, len(lines), strings.Join(lines, "\n"))
		}
		for _, line := range lines {
			if runewidth.StringWidth(line) > 80 {
				t.Errorf("too wide: %s", line)
			}
		}
	}
}

func TestALongJobNameWidensOnlyItsOwnRows(t *testing.T) {
	if text := table(t, crowded(2), report.Style{}); !regexp.MustCompile(`(?m)^00000002  shop {1,22}remove`).MatchString(text) || !strings.Contains(text, "report-  remove") {
		t.Error(text)
	}
}

func TestAllHasARowForEveryItem(t *testing.T) {
	r, items := crowded(28), 0
	for _, a := range r.Plan.Allocations {
		items += len(a.Items)
	}
	if rows := regexp.MustCompile(`(?m)^00000`).FindAllString(table(t, r, report.Style{All: true}), -1); len(rows) != items {
		t.Errorf("%d rows for %d items", len(rows), items)
	}
}

func TestAnEmptyCgroupIsNoNews(t *testing.T) {
	cgroup := policy.NewItem(sample.ID(1), policy.Process{ProcessTask: inventory.ProcessTask{Cgroup: "/web"}}, policy.Decision{Action: policy.Stop})
	secrets := policy.NewItem(sample.ID(1), policy.Secrets{}, policy.Decision{Action: policy.Remove})
	for want, items := range map[string][]policy.Item{"would remove 1 set of secrets.": {cgroup, secrets}, "would tidy up.": {cgroup}} {
		var out strings.Builder
		r := sweep.Result{Snapshot: sample.Snapshot(), DryRun: true, Plan: policy.Plan{Allocations: []policy.Allocation{{ID: sample.ID(1), Items: items}}}}
		if err := report.WriteTable(&out, r, "", report.Style{}); err != nil || !strings.Contains(out.String(), want) || strings.Contains(out.String(), "cgroup") {
			t.Errorf("want %q: %v\n%s", want, err, &out)
		}
	}
}
