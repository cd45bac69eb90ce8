package report_test

import (
	"encoding/json"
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

// acted is a pass over one orphan of a job with a hostile name, and one container of somebody else.
func acted() sweep.Result {
	s := sample.Snapshot()
	sample.AddOrphan(s, sample.ID(1), inventory.StateExited)
	s.Containers[0].Job.Name = "a\tb\n\x1b[2J"
	s.Containers = append(s.Containers, inventory.Container{ID: "db", Name: "postgres", Engine: "podman", State: "running", Created: sample.Ago(72 * time.Hour)})
	s.Traces[sample.ID(1)] = inventory.Traces{Scanned: true, Directory: "/d"}
	s.Sources = []inventory.Source{{Name: "cni"}}
	r := sweep.Judge(s, policy.Rules{Grace: time.Minute, Keep: []string{"db-*"}})
	r.DryRun = false
	r.Outcomes = map[string]sweep.Outcome{
		"network@00000001": {Status: sweep.Released}, "pause@00000001": {Status: sweep.Removed}, "web@00000001": {Status: sweep.Failed, Error: "busy"},
	}
	return r
}

func TestTable(t *testing.T) {
	var plain, coloured strings.Builder
	if report.WriteTable(&plain, acted(), false) != nil || report.WriteTable(&coloured, acted(), true) != nil {
		t.Fatal("could not write")
	}
	const want = `Node 99999999. Rules: grace 1m, stuck-after 0s, max-stops 0, keep db-*.

ALLOC     JOB            TASK       ENGINE  STATE    AGE  ACTION   REASON     OUTCOME
00000001  a\tb\n\x1b[2J  web        docker  exited   60m  remove   forgotten  failed
00000001  a\tb\n\x1b[2J  (pause)    docker  running  60m  remove   forgotten  removed
00000001  a\tb\n\x1b[2J  (network)  cni     wired    60m  release  forgotten  released
          forgotten: the servers have no such allocation, and the client does not track it
-         -              postgres   podman  running  3d   keep     not-nomad  -
          not-nomad: its name is not of Nomad's making

ALLOC     FINDING             EVIDENCE
00000001  leftover-directory  no agent will delete /d
          next: du -shx /d

Removed 1 container and released 1 network; kept 1 container and 0 networks. 1 failed, 0 skipped. 1 finding. The pass was not complete.
`
	if diff := cmp.Diff(want, plain.String()); diff != "" {
		t.Error(diff)
	}
	stripped := strings.NewReplacer("\x1b[31m", "", "\x1b[33m", "", "\x1b[2m", "", "\x1b[0m", "").Replace(coloured.String())
	if stripped != want || coloured.String() == want {
		t.Errorf("colour changes the text, or is absent:\n%s", coloured.String())
	}
}

// Scripts rely on these names. A field may be added here, but none renamed or removed.
func TestTheJSONKeepsItsPromise(t *testing.T) {
	document := report.NewDocument("sweep", acted())
	document.Containers = document.Containers[1:2]
	got, err := json.Marshal(document)
	if err != nil {
		t.Fatal(err)
	}
	const entry = `"alloc_id":"ID","job":"a\tb\n\u001b[2J","namespace":"default","action":"ACTION","reason":"forgotten",` +
		`"evidence":"the servers have no such allocation, and the client does not track it","orphan":true,`
	want := `{"version":1,"command":"sweep","time":"2000-01-01T00:00:00Z","node_id":"` + sample.NodeID + `","dry_run":false,"paused":false,"complete":false,` +
		`"errors":["container web-ID: busy"],` +
		`"rules":{"grace_seconds":60,"stuck_after_seconds":0,"keep_exited_seconds":null,"keep":["db-*"],"max_stops":0},` +
		`"sources":[{"name":"cni","seconds":0,"ok":true}],` +
		`"containers":[{"id":"web@00000001","name":"web-ID","engine":"docker","socket":"docker","kind":"task","task":"web","image":"shop:1",` +
		`"state":"exited","created":"1999-12-31T23:00:00Z",` + strings.Replace(entry, "ACTION", "remove", 1) + `"outcome":"failed","error":"busy"}],` +
		`"networks":[{"network":"nomad","interface":"eth0","addresses":["172.26.64.2"],` + strings.Replace(entry, "ACTION", "release", 1) + `"outcome":"released"}],` +
		`"findings":[{"code":"leftover-directory","alloc_id":"ID","evidence":"no agent will delete /d","next":"du -shx /d"}],` +
		`"totals":{"containers":{"kept":1,"planned":2,"done":1,"failed":1,"skipped":0},` +
		`"networks":{"kept":0,"planned":1,"done":1,"failed":0,"skipped":0},"findings":1}}`
	if diff := cmp.Diff(want, strings.ReplaceAll(string(got), string(sample.ID(1)), "ID")); diff != "" {
		t.Error(diff)
	}
}

func TestAnEmptyHostHasEmptyListsRatherThanNulls(t *testing.T) {
	var out strings.Builder
	if err := report.NewDocument("sweep", sweep.Judge(sample.Snapshot(), policy.Rules{KeepExited: new(time.Hour)})).WriteJSON(&out); err != nil || strings.Contains(out.String(), "null") {
		t.Error(err, out.String())
	}
}

func TestProgressShowsOnlyDuringALongPass(t *testing.T) {
	for took, want := range map[time.Duration]string{
		100 * time.Millisecond: "",
		700 * time.Millisecond: "At allocation 00000001: 1 removed or released, 1 stopping (0s)\r\x1b[K",
	} {
		synctest.Test(t, func(t *testing.T) {
			var terminal strings.Builder
			var progress report.Progress
			erase := progress.Show(&terminal)
			progress.Record(sweep.Event{Step: sweep.Remove, Done: true})
			progress.Record(sweep.Event{Step: sweep.Stop, Allocation: policy.Allocation{ID: sample.ID(1)}})
			time.Sleep(took)
			if erase(); terminal.String() != want {
				t.Errorf("got %q, want %q", terminal.String(), want)
			}
		})
	}
}
