package change_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"reaper/internal/change"
	"reaper/internal/inventory"
	"reaper/internal/runtime/enginetest"
)

func TestRemoveNeverForcesAndKeepsVolumes(t *testing.T) {
	var got []string
	for _, headers := range []map[string]string{enginetest.Docker("24.0.0", "1.43"), enginetest.Podman("4.3.1")} {
		f := &enginetest.Fake{Headers: headers}
		engine := change.NewEngine(f.Start(t))
		for _, volumes := range []bool{false, true} {
			if err := engine.Remove(t.Context(), inventory.Container{ID: "c"}, volumes); err != nil {
				t.Errorf("a container that is gone: %v", err)
			}
		}
		got = append(got, f.Requests...)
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
	}{{[]string{enginetest.Described("removing"), "404 {}"}, true}, {[]string{enginetest.Described("running")}, false}, {[]string{enginetest.Described("removing"), enginetest.Described("dead")}, false}} {
		f := &enginetest.Fake{Headers: enginetest.Docker("24.0.0", "1.43"), Replies: map[string][]string{
			"DELETE /containers/c": {`409 {"message": "conflict"}`}, "GET /containers/c/json": test.states,
		}}
		if err := change.NewEngine(f.Start(t)).Remove(t.Context(), inventory.Container{ID: "c"}, false); (err == nil) != test.success {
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
		{"204 ", []string{enginetest.Described("exited")}, "137 <nil>"},
		{"304 ", []string{enginetest.Described("stopping"), enginetest.Described("exited")}, "137 <nil>"},
		{`500 {"message": "improper"}`, []string{enginetest.Described("exited")}, "137 <nil>"},
		{"204 ", []string{enginetest.Described("running")}, "0 it is still running"},
		{`500 {"message": "busy"}`, []string{enginetest.Described("running")}, "0 500 busy"},
	} {
		f := &enginetest.Fake{Headers: enginetest.Podman("4.3.1"), Replies: map[string][]string{"POST /containers/c/stop": {test.reply}, "GET /containers/c/json": test.states}}
		engine := change.NewEngine(f.Start(t))
		engine.HasProcess = func(inventory.Container) (bool, error) { return true, nil }
		stopped, err := engine.Stop(t.Context(), inventory.Container{ID: "c", State: inventory.StatePaused}, "", 1500*time.Millisecond)
		if got := fmt.Sprint(stopped.ExitCode, err); got != test.want {
			t.Errorf("got %s, want %s", got, test.want)
		}
		if diff := cmp.Diff([]string{"POST /v4.9.5/libpod/containers/c/unpause", "POST /v4.9.5/libpod/containers/c/stop?timeout=2"}, f.Requests[:2]); diff != "" {
			t.Error(diff)
		}
	}
}

func TestOnlyAStoppingPodmanContainerWithoutAProcessIsForced(t *testing.T) {
	podman := enginetest.Podman("4.3.1")
	for name, test := range map[string]struct {
		headers map[string]string
		state   string
		exists  bool
		err     error
		forced  bool
	}{
		"stalled":           {podman, "stopping", false, nil, true},
		"with a process":    {podman, "stopping", true, nil, false},
		"that may have one": {podman, "stopping", false, errors.New("unreadable"), false},
		"started again":     {podman, "running", false, nil, false},
		"on Docker":         {enginetest.Docker("24.0.0", "1.43"), "stopping", false, nil, false},
	} {
		f := &enginetest.Fake{Headers: test.headers, Replies: map[string][]string{
			"DELETE /containers/c": {`500 {"message": "improper"}`, "200 []"}, "GET /containers/c/json": {enginetest.Described(test.state)},
		}}
		engine := change.NewEngine(f.Start(t))
		engine.HasProcess = func(inventory.Container) (bool, error) { return test.exists, test.err }
		// The plan's copy says "stopping" in every case. Only the fresh one may count.
		err := engine.Remove(t.Context(), inventory.Container{ID: "c", Engine: inventory.Podman, State: inventory.StateStopping}, false)
		if forced := strings.Contains(fmt.Sprint(f.Requests), "force="); forced != test.forced || (err == nil) != test.forced {
			t.Errorf("%s: %v after %v", name, err, f.Requests)
		}
	}
}

func TestAStalledContainerIsNotWaitedFor(t *testing.T) {
	f := &enginetest.Fake{Headers: enginetest.Podman("4.3.1"), Replies: map[string][]string{
		"POST /containers/c/stop": {"304 "}, "GET /containers/c/json": {enginetest.Described("stopping")},
	}}
	engine := change.NewEngine(f.Start(t))
	engine.HasProcess = func(inventory.Container) (bool, error) { return false, nil }
	stopped, err := engine.Stop(t.Context(), inventory.Container{ID: "c", State: inventory.StateStopping}, "", time.Second)
	if err != nil || stopped.State.Running() || len(f.Requests) > 2 {
		t.Errorf("%s and %v after %v", stopped.State, err, f.Requests)
	}
}

func TestAContainerGetsTheJobsSignalAndThenItsTime(t *testing.T) {
	const timeout, kill, stop = 300 * time.Millisecond, "POST /v1.41/containers/c/kill?signal=SIGUSR1", "POST /v1.41/containers/c/stop?t=0"
	for name, test := range map[string]struct {
		reply, state string
		want         []string
		waits, fails bool
	}{
		"it ends":              {"204 ", "exited", []string{kill, stop}, false, false},
		"it had ended":         {`409 {"message": "not running"}`, "exited", []string{kill, stop}, false, false},
		"it takes no notice":   {"204 ", "running", []string{kill, "POST /v1.41/containers/c/kill?signal=SIGKILL", stop}, true, true},
		"it could not be sent": {`400 {"message": "invalid signal"}`, "running", []string{kill}, false, true},
	} {
		f := &enginetest.Fake{Headers: enginetest.Docker("20.10.24", "1.41"), Replies: map[string][]string{
			"POST /containers/c/kill": {test.reply}, "GET /containers/c/json": {enginetest.Described(test.state)},
		}}
		start := time.Now()
		_, err := change.NewEngine(f.Start(t)).Stop(t.Context(), inventory.Container{ID: "c"}, "SIGUSR1", timeout)
		changes := slices.DeleteFunc(f.Requests, func(request string) bool { return strings.HasPrefix(request, "GET") })
		if !slices.Equal(changes, test.want) || (err != nil) != test.fails || test.waits && time.Since(start) < timeout {
			t.Errorf("%s: %v after %v and %s", name, err, changes, time.Since(start))
		}
	}
}
