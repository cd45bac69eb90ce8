package runtime_test

import (
	"fmt"
	"net"
	"net/http"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"reaper/internal/inventory"
	"reaper/internal/runtime"
)

// fake is an engine that gives scripted replies, each as "STATUS BODY". The last one repeats.
type fake struct {
	headers map[string]string
	replies map[string][]string

	mu       sync.Mutex
	requests []string
}

func docker(version, api string) map[string]string {
	return map[string]string{"Server": "Docker/" + version + " (linux)", "Api-Version": api}
}

func podman(version string) map[string]string {
	return map[string]string{"Libpod-Api-Version": version, "Api-Version": "1.40"}
}

var prefix = regexp.MustCompile(`^/v[0-9.]+(/libpod)?`)

func (f *fake) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	for name, value := range f.headers {
		w.Header().Set(name, value)
	}
	if strings.HasSuffix(r.URL.Path, "/_ping") {
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.requests = append(f.requests, r.Method+" "+r.URL.RequestURI())
	key := r.Method + " " + prefix.ReplaceAllString(r.URL.Path, "")
	reply := `404 {"message": "no such container"}`
	if script := f.replies[key]; len(script) > 0 {
		reply, f.replies[key] = script[0], script[min(1, len(script)-1):]
	}
	var status int
	_, _ = fmt.Sscan(reply, &status)
	w.WriteHeader(status)
	_, _ = fmt.Fprint(w, reply[3:])
}

func (f *fake) start(t *testing.T) *runtime.Engine {
	t.Helper()
	path := filepath.Join(t.TempDir(), "s")
	listener, err := net.Listen("unix", path)
	if err != nil {
		t.Fatal(err)
	}
	server := &http.Server{Handler: f}
	go func() { _ = server.Serve(listener) }()
	engine := runtime.New(runtime.Endpoint{Engine: inventory.Docker, Address: "unix://" + path})
	t.Cleanup(func() { engine.Close(); _ = server.Close() })
	return engine
}

func described(state string) string {
	return fmt.Sprintf(`200 {"Id": "c", "State": {"Status": %q, "ExitCode": 137}, "Config": {}, "HostConfig": {}}`, state)
}

func TestTheAPIIsChosenByWhatAnswers(t *testing.T) {
	for _, test := range []struct {
		headers map[string]string
		want    string
	}{
		{docker("20.10.24", "1.41"), "docker GET /v1.41/containers/json?all=1"},
		{docker("29.1.0", "1.52"), "docker GET /v1.51/containers/json?all=1"},
		{podman("3.4.4"), "podman GET /v1.40/containers/json?all=1"},
		{podman("4.3.1"), "podman GET /v4.9.5/libpod/containers/json?all=true"},
		{podman("6.0.0-dev"), "podman GET /v4.9.5/libpod/containers/json?all=true"},
		{docker("19.03.15", "1.40"), "version 19.03.15 is too old; reaper needs 20.10 or later"},
		{podman("2.2.1"), "version 2.2.1 is too old; reaper needs 3.0 or later"},
		{nil, "what answers there is neither Docker nor Podman"},
	} {
		f := &fake{headers: test.headers, replies: map[string][]string{"GET /containers/json": {`200 [{"Id": "c"}]`}}}
		containers, err := f.start(t).List(t.Context())
		got := fmt.Sprint(err)
		if err == nil {
			got = fmt.Sprintf("%s %s", containers[0].Engine, f.requests[0])
		}
		if !strings.HasPrefix(got, test.want) {
			t.Errorf("got %s, want %s", got, test.want)
		}
	}
}

func TestAFailedListingIsNeverAnEmptyOne(t *testing.T) {
	for _, headers := range []map[string]string{docker("28.0.0", "1.48"), podman("5.0.0")} {
		for _, reply := range []string{`404 {}`, `500 {"message": "locked"}`, `200 [{"Id": "c"`} {
			f := &fake{headers: headers, replies: map[string][]string{"GET /containers/json": {reply}}}
			if _, err := f.start(t).List(t.Context()); err == nil {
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
	f := &fake{headers: docker("24.0.0", "1.43"), replies: map[string][]string{"GET /containers/json": {`200 [{"Id": "c", "Names": ["/app/db", "/db"]}]`}}}
	if got, err := f.start(t).List(t.Context()); err != nil || got[0].Name != "db" {
		t.Error(got, err)
	}
}

func TestPodmanFivesShapesDecode(t *testing.T) {
	f := &fake{headers: podman("5.0.3"), replies: map[string][]string{"GET /containers/c/json": {
		`200 {"Id": "c", "Dependencies": ["d"], "State": {"Status": "exited"}, "Config": {"StopSignal": "SIGTERM", "Entrypoint": ["sh"], "Env": ["NOMAD_JOB_NAME=shop"]}}`,
	}}}
	if got, found, err := f.start(t).Inspect(t.Context(), "c"); !found || got.Job.Name != "shop" || len(got.DependsOn) != 1 {
		t.Error(got, err)
	}
}

func TestAContainerNamedLikeTheIDIsNotIt(t *testing.T) {
	f := &fake{headers: docker("24.0.0", "1.43"), replies: map[string][]string{"GET /containers/d/json": {described("exited")}}}
	if _, found, err := f.start(t).Inspect(t.Context(), "d"); found || err != nil {
		t.Error(found, err)
	}
}

func TestRemoveNeverForcesAndKeepsVolumes(t *testing.T) {
	var got []string
	for _, headers := range []map[string]string{docker("24.0.0", "1.43"), podman("4.3.1")} {
		f := &fake{headers: headers}
		engine := f.start(t)
		for _, volumes := range []bool{false, true} {
			if err := engine.Remove(t.Context(), "c", volumes); err != nil {
				t.Errorf("a container that is gone: %v", err)
			}
		}
		got = append(got, f.requests...)
	}
	if diff := cmp.Diff([]string{
		"DELETE /v1.43/containers/c", "DELETE /v1.43/containers/c?v=1",
		"DELETE /v4.9.5/libpod/containers/c?v=false&volumes=false", "DELETE /v4.9.5/libpod/containers/c?v=true&volumes=true",
	}, got); diff != "" {
		t.Error(diff)
	}
}

func TestARefusedRemovalSucceedsOnlyOnceTheContainerIsGone(t *testing.T) {
	for _, test := range []struct {
		states  []string
		success bool
	}{{[]string{described("removing"), "404 {}"}, true}, {[]string{described("running")}, false}, {[]string{described("removing"), described("dead")}, false}} {
		f := &fake{headers: docker("24.0.0", "1.43"), replies: map[string][]string{
			"DELETE /containers/c": {`409 {"message": "conflict"}`}, "GET /containers/c/json": test.states,
		}}
		if err := f.start(t).Remove(t.Context(), "c", false); (err == nil) != test.success {
			t.Errorf("%v: %v", test.states, err)
		}
	}
}

func TestAStopSucceedsOnlyOnceTheContainerIsSeenStopped(t *testing.T) {
	for _, test := range []struct {
		reply  string
		states []string
		want   string
	}{
		{"204 ", []string{described("exited")}, "137 <nil>"},
		{"304 ", []string{described("stopping"), described("exited")}, "137 <nil>"},
		{`500 {"message": "improper"}`, []string{described("exited")}, "137 <nil>"},
		{"204 ", []string{described("running")}, "0 it is still running"},
		{`500 {"message": "busy"}`, []string{described("running")}, "0 500 busy"},
	} {
		f := &fake{headers: podman("4.3.1"), replies: map[string][]string{"POST /containers/c/stop": {test.reply}, "GET /containers/c/json": test.states}}
		stopped, err := f.start(t).Stop(t.Context(), inventory.Container{ID: "c", State: inventory.StatePaused}, 1500*time.Millisecond)
		if got := fmt.Sprint(stopped.ExitCode, err); got != test.want {
			t.Errorf("got %s, want %s", got, test.want)
		}
		if diff := cmp.Diff([]string{"POST /v4.9.5/libpod/containers/c/unpause", "POST /v4.9.5/libpod/containers/c/stop?timeout=2"}, f.requests[:2]); diff != "" {
			t.Error(diff)
		}
	}
}
