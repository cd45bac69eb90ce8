package runtime_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"reaper/internal/inventory"
	"reaper/internal/inventory/sample"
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
		`200 {"Id": "c", "Dependencies": ["d"], "Rootfs": "/srv", "State": {"Status": "exited"}, "Config": {"StopSignal": "SIGTERM", "Entrypoint": ["sh"], "Env": ["NOMAD_JOB_NAME=shop"]}}`,
	}}}
	if got, found, err := f.Start(t).Inspect(t.Context(), "c"); !found || got.Job.Name != "shop" || len(got.DependsOn) != 1 || len(got.Binds) != 1 {
		t.Error(got, err)
	}
}

func TestOnlyLostStorageIsToldApartFromOtherErrors(t *testing.T) {
	for cause, want := range map[string]bool{"container not known": true, "layer not known": true, "database is locked": false} {
		f := &enginetest.Fake{Headers: enginetest.Podman("4.3.1"), Replies: map[string][]string{"GET /containers/c/json": {`500 {"cause": "` + cause + `"}`}}}
		if _, _, err := f.Start(t).Inspect(t.Context(), "c"); err == nil || errors.Is(err, inventory.ErrNoStorage) != want {
			t.Errorf("%s: %v", cause, err)
		}
	}
}

func TestAContainerNamedLikeTheIDIsNotIt(t *testing.T) {
	f := &enginetest.Fake{Headers: enginetest.Docker("24.0.0", "1.43"), Replies: map[string][]string{"GET /containers/d/json": {enginetest.Described("exited")}}}
	if _, found, err := f.Start(t).Inspect(t.Context(), "d"); found || err != nil {
		t.Error(found, err)
	}
}

func TestDockersListingGivesBindsAndItsDescriptionTheStart(t *testing.T) {
	f := &enginetest.Fake{Headers: enginetest.Docker("24.0.0", "1.43"), Replies: map[string][]string{
		"GET /containers/json":   {`200 [{"Id": "c", "Mounts": [{"Type": "bind", "Source": "/srv"}, {"Type": "volume", "Source": "/v"}]}]`},
		"GET /containers/c/json": {`200 {"Id": "c", "State": {"StartedAt": "2000-01-01T00:00:00Z"}, "Config": {}, "HostConfig": {}}`},
	}}
	if got, err := f.Start(t).List(t.Context()); err != nil || fmt.Sprint(got[0].Binds) != "[/srv]" || got[0].LinksKnown() {
		t.Error(got, err)
	}
	for _, f.Headers = range []map[string]string{f.Headers, enginetest.Podman("4.3.1")} {
		if got, _, err := f.Start(t).Inspect(t.Context(), "c"); err != nil || !got.Started.Equal(sample.Now()) {
			t.Error(got, err)
		}
	}
}

func TestStorageRecordsAreThoseNamedAsNomadDoes(t *testing.T) {
	name := "web-" + string(sample.ID(1))
	listing := fmt.Sprintf(`200 [{"Id": "a", "Names": [%[1]q], "State": "storage"}, {"Id": "b", "Names": [%[1]q], "State": "exited"},
		{"Id": "c", "Names": ["alpine-working-container"], "State": "storage"}]`, name)
	for want, headers := range map[string]map[string]string{
		"a filtered": enginetest.Podman("4.3.1"), "a ": enginetest.Podman("5.8.2"), "": enginetest.Docker("24.0.0", "1.43"),
	} {
		f := &enginetest.Fake{Headers: headers, Replies: map[string][]string{"GET /containers/json": {listing}}}
		records, err := f.Start(t).StorageRecords(t.Context())
		var got string
		for _, record := range records {
			got += record.ID + " "
		}
		if strings.Contains(fmt.Sprint(f.Requests), "filters=") {
			got += "filtered"
		}
		if got != want || err != nil {
			t.Errorf("got %q and %v, want %q", got, err, want)
		}
	}
}

func TestLocksAreCountedWherePodmanDoesNotTell(t *testing.T) {
	for host, want := range map[string]string{`{"freeLocks": 0}`: "{0 2 false}", `{}`: "{2040 2 true}"} {
		f := &enginetest.Fake{Headers: enginetest.Podman("4.3.1"), Replies: map[string][]string{
			"GET /info":         {`200 {"host": ` + host + `, "store": {"containerStore": {"number": 5}}}`},
			"GET /volumes/json": {`200 [{}, {}]`}, "GET /pods/json": {`200 [{}]`},
		}}
		if got, known, err := f.Start(t).Locks(t.Context()); fmt.Sprint(got) != want || !known || err != nil {
			t.Errorf("got %v and %v, want %s", got, err, want)
		}
	}
}

const removedMeanwhile = `500 {"cause": "no such container", "message": "no container with ID c found in DB: no such container"}`

func TestAContainerThatIsRemovedDuringItsInspectionIsGone(t *testing.T) {
	for _, headers := range []map[string]string{enginetest.Podman("3.4.4"), enginetest.Podman("4.3.1")} {
		for listing, gone := range map[string]bool{`200 [{"Id": "d"}]`: true, `200 [{"Id": "c"}]`: false, `500 {"message": "locked"}`: false} {
			f := &enginetest.Fake{Headers: headers, Replies: map[string][]string{"GET /containers/c/json": {removedMeanwhile}, "GET /containers/json": {listing}}}
			if _, found, err := f.Start(t).Inspect(t.Context(), "c"); found || (err == nil) != gone {
				t.Errorf("%v, with the listing %s: found=%t, %v", headers, listing, found, err)
			}
		}
	}
}

func TestAListingThatMeetsARemovalIsRepeated(t *testing.T) {
	f := &enginetest.Fake{Headers: enginetest.Podman("4.3.1"), Replies: map[string][]string{
		"GET /containers/json": {removedMeanwhile, `200 [{"Id": "d"}]`, removedMeanwhile},
	}}
	engine := f.Start(t)
	if got, err := engine.List(t.Context()); len(got) != 1 || err != nil {
		t.Error(got, err)
	}
	if got, err := engine.List(t.Context()); err == nil {
		t.Errorf("a listing that always fails gave %v", got)
	}
}

func TestVolumesSayWhatTheyMount(t *testing.T) {
	const volumes = `[{"Name": "v", "Options": {"device": "/srv", "o": "bind"}}]`
	for _, headers := range []map[string]string{enginetest.Docker("24.0.0", "1.43"), enginetest.Podman("4.3.1")} {
		engine := (&enginetest.Fake{Headers: headers, Replies: map[string][]string{
			"GET /volumes": {`200 {"Volumes": ` + volumes + `}`, "404 {}"}, "GET /volumes/json": {"200 " + volumes, "404 {}"},
		}}).Start(t)
		if got, err := engine.Volumes(t.Context()); fmt.Sprint(got) != "[{v /srv bind}]" || err != nil {
			t.Error(got, err)
		}
		if _, err := engine.Volumes(t.Context()); err == nil {
			t.Errorf("%v: a 404 passes for a listing", headers)
		}
	}
}
