package observe_test

import (
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"reaper/internal/inventory"
	"reaper/internal/inventory/sample"
	"reaper/internal/observe"
	"reaper/internal/policy"
)

// passes returns a function that runs an hour of the daemon's passes, with their notes, and returns the calls among those named.
func passes(t *testing.T, w *world) func(names ...string) string {
	o, in := &observe.Observer{Backoff: time.Minute}, inputs()
	in.KeepsNotes = true
	return func(names ...string) string {
		for range 60 {
			s := look(t, o, w, observe.Request{Inputs: in})
			in.Notes, _ = policy.Remember(in.Notes, s, in, policy.Decide(s, in, s.Taken))
			time.Sleep(time.Minute)
		}
		return w.drain(names...)
	}
}

func TestAServiceCostsOneRequestWhileItRunsAndOneAfter(t *testing.T) {
	for name, test := range map[string]struct {
		listed bool
		want   string
	}{"it ends": {true, "rows"}, "it is purged": {false, "rows:shop"}} {
		synctest.Test(t, func(t *testing.T) {
			w, id := newWorld(), sample.ID(1)
			hour, a := passes(t, w), sample.Allocation(id, "run", "running", "running")
			a.HasServices, a.Tasks["web"] = true, inventory.Task{Driver: "exec", State: "running", Started: sample.Now()}
			w.containers, w.listed[id], w.rows = nil, a, []inventory.Registration{sample.Registration(id)}
			expect(t, "while it runs", hour("rows", "rows:shop", "lookup"), "rows")
			a.Desired, a.Status, a.Tasks["web"], w.rows = "stop", "complete", inventory.Task{Driver: "exec", State: "dead"}, nil
			if w.listed[id] = a; !test.listed {
				clear(w.listed)
			}
			expect(t, name, hour("rows", "rows:shop", "lookup"), test.want)
		})
	}
}

func TestADueScanFailsNoSourceAndEndsOnceItHasWorked(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, o, in := newWorld(), &observe.Observer{Backoff: time.Minute}, inputs()
		w.containers, w.rows, in.KeepsNotes, in.Notes.ScanDue = nil, []inventory.Registration{sample.Registration(sample.ID(1))}, true, true
		fiveMinutes := func() string {
			for range 5 {
				s := look(t, o, w, observe.Request{Inputs: in})
				if s.Failed(inventory.SourceNomad) {
					t.Error(s.Sources)
				}
				in.Notes, _ = policy.Remember(in.Notes, s, in, policy.Decide(s, in, s.Taken))
				time.Sleep(time.Minute)
			}
			return w.drain("scan")
		}
		w.setFault("scan", errors.New("403"))
		expect(t, "while it fails", fiveMinutes(), "scan scan")
		w.setFault("scan", nil)
		expect(t, "once it works", fiveMinutes()+fiveMinutes(), "scan")
		if names := in.Notes.Allocations[sample.ID(1)].Services.Names; len(names) != 1 {
			t.Error("the noted names are", names)
		}
	})
}

func TestAScanWithoutTheListOfNodesKeepsItsRowsAndStaysDue(t *testing.T) {
	w, in := newWorld(), inputs()
	w.containers, w.rows, in.KeepsNotes, in.Notes.ScanDue = nil, []inventory.Registration{sample.Registration(sample.ID(1))}, true, true
	w.setFault("namesakes", errDown)
	s := look(t, &observe.Observer{Backoff: time.Minute}, w, observe.Request{Inputs: in})
	expect(t, "rows", len(s.Traces[sample.ID(1)].Registrations), 1)
	expect(t, "due", policy.ScanIsDue(s, in), true)
}

func TestAFailedSystemJobIsAskedAboutUntilItIsStopped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, a := newWorld(), sample.Allocation(sample.ID(1), "run", "failed", "dead")
		a.JobType = "system"
		w.containers, w.listed[a.ID] = nil, a
		expect(t, "calls", passes(t, w)("job"), "job")
	})
}

func TestOfferedVolumesCostNoSteadyRequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, path := newWorld(), "/volumes/"+string(sample.ID(7))
		w.containers, w.agent.StateDir, w.agent.HostVolumesDir = nil, "/state", "/volumes"
		w.hostVolumes, w.node = []inventory.HostVolume{{Path: path}}, inventory.Node{TakesWork: inventory.Yes, VolumePaths: []string{path}}
		hour := passes(t, w)
		expect(t, "offered", hour("record"), "record")
		w.agent.Started, w.node.VolumePaths = time.Now(), nil
		expect(t, "stranded by a restart", strings.Count(hour("record"), "record"), 60)
	})
}

func TestAPauseByMetadataOutlastsTheServers(t *testing.T) {
	w, o := newWorld(), &observe.Observer{Backoff: time.Hour}
	w.meta = map[string]string{observe.PauseKey: "true"}
	look(t, o, w, observe.Request{Inputs: inputs()})
	w.faults["list"], w.faults["state"], w.meta = errDown, errDown, nil
	expect(t, "paused", look(t, o, w, observe.Request{Inputs: inputs()}).Paused, inventory.Yes)
}
