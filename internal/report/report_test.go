package report_test

import (
	"errors"
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"reaper/internal/inventory"
	"reaper/internal/inventory/sample"
	"reaper/internal/policy"
	"reaper/internal/report"
	"reaper/internal/sweep"
)

var update = flag.Bool("update", false, "rewrite the files in testdata")

func golden(t *testing.T, name, got string) {
	t.Helper()
	path := filepath.Join("testdata", name)
	if *update {
		if err := os.WriteFile(path, []byte(got), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	want, err := os.ReadFile(path)
	if diff := cmp.Diff(string(want), got); diff != "" || err != nil {
		t.Errorf("%s (-want +got): %v\n%s", name, err, diff)
	}
}

// everyKind is a dry run with every switch on.
func everyKind() sweep.Result {
	settings := policy.Settings{MaxStops: 9, DeregisterServices: true, StopProcesses: true, RemoveSecrets: true, RepairNetworks: true, RemoveDirsAfter: new(time.Duration(0))}
	return sweep.Judge(sample.EveryKind(), policy.Inputs{Settings: settings})
}

// acted is a pass over one orphan of a job with a hostile name, and one container of somebody else.
func acted() sweep.Result {
	s := sample.Snapshot()
	sample.AddOrphan(s, sample.ID(1), inventory.StateExited)
	s.Containers[0].Job.Name = "a\tb\n\x1b[2J"
	s.Containers = append(s.Containers, inventory.Container{ID: "db", Name: "postgres", Engine: "podman", State: "running", Created: sample.Ago(72 * time.Hour)})
	s.Traces[sample.ID(1)] = inventory.Traces{Scanned: true, Directory: "/d"}
	s.Sources = []inventory.Source{{Name: "cni"}}
	r := sweep.Judge(s, policy.Inputs{Settings: policy.Settings{Grace: time.Minute, Keep: []string{"db-*"}}})
	r.DryRun = false
	a, _ := r.Plan.Find(sample.ID(1))
	for _, item := range a.Items[:3] {
		step := sweep.Step{Action: item.Action, Done: true, Allocation: a, Item: item}
		if item.Key == "web@00000001" {
			step.Err = errors.New("busy")
		}
		r.Steps = append(r.Steps, step)
	}
	return r
}

// Scripts rely on the names in this file. A field may be added to it, but none renamed or removed.
func TestTheJSONKeepsItsPromise(t *testing.T) {
	for name, r := range map[string]sweep.Result{"acted.json": acted(), "kinds.json": everyKind()} {
		var out strings.Builder
		if err := report.WriteJSON(&out, "sweep", r, ""); err != nil {
			t.Fatal(err)
		}
		golden(t, name, out.String())
	}
}

func TestAnEmptyHostHasEmptyListsRatherThanNulls(t *testing.T) {
	var out strings.Builder
	in := policy.Inputs{Settings: policy.Settings{KeepExited: new(time.Hour), RemoveDirsAfter: new(time.Hour)}}
	if err := report.WriteJSON(&out, "sweep", sweep.Judge(sample.Snapshot(), in), ""); err != nil || strings.Contains(out.String(), "null") {
		t.Error(err, out.String())
	}
}

func TestProgressShowsOnlyDuringALongPass(t *testing.T) {
	for took, want := range map[time.Duration]string{
		100 * time.Millisecond: "",
		700 * time.Millisecond: "At allocation 00000001: 1 done, 1 stopping (0s)\r\x1b[K",
	} {
		synctest.Test(t, func(t *testing.T) {
			var terminal strings.Builder
			var progress report.Progress
			erase := progress.Show(&terminal)
			progress.Record(sweep.Step{Action: policy.Remove, Done: true})
			progress.Record(sweep.Step{Action: policy.Stop, Allocation: policy.Allocation{ID: sample.ID(1)}})
			time.Sleep(took)
			if erase(); terminal.String() != want {
				t.Errorf("got %q, want %q", terminal.String(), want)
			}
		})
	}
}
