package cli_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"reaper/internal/audit"
	"reaper/internal/inventory/sample"
	"reaper/internal/metrics"
	"reaper/internal/policy"
	"reaper/internal/report"
	"reaper/internal/sweep"
)

// A kind that is added to the policy fails here until the sample host and every presenter have it.
func TestEveryKindReachesEveryPresenter(t *testing.T) {
	settings := policy.Settings{MaxStops: 9, DeregisterServices: true, StopProcesses: true, RemoveSecrets: true, RepairNetworks: true, RemoveDirsAfter: new(time.Duration(0))}
	for _, info := range policy.Kinds() {
		kind := info.Kind
		t.Run(string(kind), func(t *testing.T) {
			s, in := sample.EveryKind(), policy.Inputs{Settings: settings}
			if kind == policy.KindDisk {
				in.Prestart, in.Notes = true, sample.LoseState(s, sample.ID(9))
			}
			r := sweep.Judge(s, in)
			step := firstStep(t, r, kind)
			a := step.Allocation
			a.Items = []policy.Item{step.Item}
			r.DryRun, r.Steps, r.Plan = false, []sweep.Step{step}, policy.Plan{Allocations: []policy.Allocation{a}}
			outcome := string(sweep.StatusAfter(info.Action))

			var table, explanation strings.Builder
			if report.WriteTable(&table, r, "", report.Style{All: true}) != nil ||
				report.WriteExplanation(&explanation, r, []report.Target{{Alloc: a.ID}}, report.Style{}) != nil {
				t.Fatal("could not write")
			}
			if _, label, _ := strings.Cut(table.String(), outcome+"  "); label == "" || strings.TrimLeft(label, " ")[0] < '0' {
				t.Errorf("the table does not name it:\n%s", &table)
			}
			block := explanation.String()
			if a.ID != "" { // The allocation is described first.
				_, block, _ = strings.Cut(block, "\n\n")
			}
			if strings.Contains(block, "\n\n") || strings.Index(block, "\n  Decision") == strings.Index(block, "\n") {
				t.Errorf("the explanation has no facts about it:\n%s", &explanation)
			}
			var text bytes.Buffer
			var document map[string]json.RawMessage
			var entries []struct{ Outcome string }
			err := errors.Join(report.WriteJSON(&text, "sweep", r, ""), json.Unmarshal(text.Bytes(), &document), json.Unmarshal(document[info.List], &entries))
			if err != nil || len(entries) != 1 || entries[0].Outcome != outcome {
				t.Errorf("the JSON has %+v: %v", entries, err)
			}
			if entry := audit.New("sweep", nil).Entry(step); slices.Index(entry.Fields, audit.Field{Name: "kind", Value: string(kind)}) < 1 {
				t.Errorf("the audit entry has no facts about it: %s", entry)
			}

			m, file := metrics.New("1"), filepath.Join(t.TempDir(), "metrics")
			for _, value := range []string{"0", "1"} {
				want := `reaper_item_outcomes_total{kind="` + string(kind) + `",outcome="` + outcome + `"} ` + value
				err := prometheus.WriteToTextfile(file, m)
				if text, _ := os.ReadFile(file); err != nil || !strings.Contains(string(text), want) {
					t.Errorf("the metrics lack %s: %v", want, err)
				}
				m.Observe(r)
			}
		})
	}
}

func firstStep(t *testing.T, r sweep.Result, kind policy.Kind) sweep.Step {
	for _, a := range r.Plan.Allocations {
		for _, item := range a.Items {
			if item.Kind == kind && item.Acts() {
				return sweep.Step{Action: item.Action, Done: true, Allocation: a, Item: item}
			}
		}
	}
	t.Fatal("sample.EveryKind has nothing of this kind to act on")
	return sweep.Step{}
}
