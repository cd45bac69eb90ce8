package runtime_test

import (
	"fmt"
	"strings"
	"testing"

	"reaper/internal/inventory"
	"reaper/internal/runtime"
	"reaper/internal/runtime/enginetest"
)

func TestTheAPIIsChosenByWhatAnswers(t *testing.T) {
	for _, test := range []struct {
		headers map[string]string
		want    string
	}{
		{enginetest.Docker("20.10.24", "1.41"), "docker GET /v1.41/containers/json?all=1"},
		{enginetest.Docker("29.1.0", "1.52"), "docker GET /v1.51/containers/json?all=1"},
		{enginetest.Podman("3.4.4"), "podman GET /v1.40/containers/json?all=1"},
		{enginetest.Podman("4.3.1"), "podman GET /v4.9.5/libpod/containers/json?all=true"},
		{enginetest.Podman("6.0.0-dev"), "podman GET /v4.9.5/libpod/containers/json?all=true"},
		{enginetest.Docker("19.03.15", "1.40"), "version 19.03.15 is too old; reaper needs 20.10 or later"},
		{enginetest.Podman("2.2.1"), "version 2.2.1 is too old; reaper needs 3.0 or later"},
		{nil, "what answers there is neither Docker nor Podman"},
	} {
		f := &enginetest.Fake{Headers: test.headers, Replies: map[string][]string{"GET /containers/json": {`200 [{"Id": "c"}]`}}}
		containers, err := f.Start(t).List(t.Context())
		got := fmt.Sprint(err)
		if err == nil {
			got = fmt.Sprintf("%s %s", containers[0].Engine, f.Requests[0])
		}
		if !strings.HasPrefix(got, test.want) {
			t.Errorf("got %s, want %s", got, test.want)
		}
	}
}

func TestAFailedListingIsNeverAnEmptyOne(t *testing.T) {
	for _, headers := range []map[string]string{enginetest.Docker("28.0.0", "1.48"), enginetest.Podman("5.0.0")} {
		for _, reply := range []string{`404 {}`, `500 {"message": "locked"}`, `200 [{"Id": "c"`} {
			f := &enginetest.Fake{Headers: headers, Replies: map[string][]string{"GET /containers/json": {reply}}}
			if _, err := f.Start(t).List(t.Context()); err == nil {
				t.Errorf("%v: %s passes for a listing", headers, reply)
			}
		}
	}
	_, err := runtime.New(runtime.Endpoint{Engine: inventory.Podman, Address: "unix://" + t.TempDir() + "/s"}).List(t.Context())
	if want := "connect: no such file or directory; check the engine, or set --podman-socket"; fmt.Sprint(err) != want {
		t.Errorf("got %v, want %s", err, want)
	}
}

func TestLinksAddNamesThatAreNotTheContainers(t *testing.T) {
	f := &enginetest.Fake{Headers: enginetest.Docker("24.0.0", "1.43"), Replies: map[string][]string{"GET /containers/json": {`200 [{"Id": "c", "Names": ["/app/db", "/db"]}]`}}}
	if got, err := f.Start(t).List(t.Context()); err != nil || got[0].Name != "db" {
		t.Error(got, err)
	}
}

func TestPodmanFivesShapesDecode(t *testing.T) {
	f := &enginetest.Fake{Headers: enginetest.Podman("5.0.3"), Replies: map[string][]string{"GET /containers/c/json": {
		`200 {"Id": "c", "Dependencies": ["d"], "State": {"Status": "exited"}, "Config": {"StopSignal": "SIGTERM", "Entrypoint": ["sh"], "Env": ["NOMAD_JOB_NAME=shop"]}}`,
	}}}
	if got, found, err := f.Start(t).Inspect(t.Context(), "c"); !found || got.Job.Name != "shop" || len(got.DependsOn) != 1 {
		t.Error(got, err)
	}
}

func TestAContainerNamedLikeTheIDIsNotIt(t *testing.T) {
	f := &enginetest.Fake{Headers: enginetest.Docker("24.0.0", "1.43"), Replies: map[string][]string{"GET /containers/d/json": {enginetest.Described("exited")}}}
	if _, found, err := f.Start(t).Inspect(t.Context(), "d"); found || err != nil {
		t.Error(found, err)
	}
}
