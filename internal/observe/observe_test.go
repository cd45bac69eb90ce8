package observe_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"reaper/internal/inventory"
	"reaper/internal/inventory/sample"
	"reaper/internal/observe"
	"reaper/internal/policy"
)

var errDown = errors.New("down")

func expect[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func look(t *testing.T, o *observe.Observer, w *world, request observe.Request) *inventory.Snapshot {
	return o.Observe(t.Context(), w.sources(), request)
}

func once(t *testing.T, w *world) *inventory.Snapshot {
	return look(t, new(observe.Observer), w, observe.Request{Inputs: inputs()})
}

// outcome gives the failed sources, and the number of removals.
func outcome(s *inventory.Snapshot, r policy.Inputs) string {
	var failed []string
	for _, source := range s.Sources {
		if source.Error != "" {
			failed = append(failed, string(source.Name))
		}
	}
	return fmt.Sprint(failed, policy.Decide(s, r, s.Taken).Work())
}

func makeLive(w *world) {
	w.containers[0].State = inventory.StateRunning
	w.listed[sample.ID(1)] = sample.Allocation(sample.ID(1), "run", "running", "running")
}

func TestContainersThenServersThenClient(t *testing.T) {
	w := newWorld()
	expect(t, "outcome", outcome(once(t, w), inputs()), "[] 1")
	expect(t, "order", w.drain("docker", "node", "lookup", "state"), "docker node lookup state")
}

func TestEachFailureIsRecordedAndRemovesNothing(t *testing.T) {
	for call, want := range map[string]string{
		"docker": "[docker] 0", "inspect web@00000001": "[docker] 0", "cni": "[cni] 0", "agent": "[nomad] 0",
		"list": "[nomad] 0", "node": "[nomad] 0", "lookup": "[nomad] 0", "state": "[state] 0",
		// These have no bearing on an exited Docker task.
		"podman": "[podman] 1", "running": "[host] 1", "meta": "[] 1",
	} {
		w := newWorld()
		w.faults[call] = errDown
		expect(t, call, outcome(once(t, w), inputs()), want)
	}
}

func TestAStoppedContainerWithoutStorageFailsNoSource(t *testing.T) {
	for state, want := range map[inventory.State]string{inventory.StateExited: "[] 1", inventory.StateRunning: "[podman] 1"} {
		w, damaged := newWorld(), sample.Task(sample.ID(2), "web", inventory.Podman, state)
		w.containers, w.faults["inspect "+damaged.ID] = append(w.containers, damaged), inventory.ErrNoStorage
		expect(t, string(state), outcome(once(t, w), inputs()), want)
	}
}

func TestUnreadProcessesKeepAPauseContainer(t *testing.T) {
	w := newWorld()
	w.containers = append(w.containers, sample.Pause(sample.ID(1)))
	expect(t, "read", outcome(once(t, w), inputs()), "[] 2")
	w.faults["processes"] = errDown
	expect(t, "unread", outcome(once(t, w), inputs()), "[host] 1")
}

func TestMountsHoldARunningPlugin(t *testing.T) {
	w := newWorld()
	w.containers[0].State, w.containers[0].CSIRoots = inventory.StateRunning, []string{"/csi/node/x"}
	expect(t, "no volume", outcome(once(t, w), inputs()), "[] 1")
	w.mounts = []string{"/csi/node/x/staging/v"}
	expect(t, "a volume", outcome(once(t, w), inputs()), "[] 0")
}

func TestAHealthyHostCostsOnlyTheList(t *testing.T) {
	w := newWorld()
	makeLive(w)
	look(t, &observe.Observer{Backoff: time.Second}, w, observe.Request{Inputs: inputs()})
	expect(t, "calls", w.drain("list", "node", "lookup", "meta", "state", "inspect", "processes"), "list")
}

func TestAContainerThatVanishesIsDropped(t *testing.T) {
	w := newWorld()
	w.containers[0].Image = "vanishes"
	expect(t, "containers", len(once(t, w).Containers), 0)
}

func TestTwoSocketsToOneEngineCountOnce(t *testing.T) {
	w := newWorld()
	w.containers[0].Engine = inventory.Podman
	sources := w.sources()
	sources.Engines[0], sources.DockerDriver = engine{w, inventory.Podman, "docker.sock"}, "docker.sock"
	s := new(observe.Observer).Observe(t.Context(), sources, observe.Request{Inputs: inputs()})
	expect(t, "containers", len(s.Containers), 1)
	expect(t, "the Docker driver's socket", s.DockerIsPodman, "docker.sock")
}

func TestAnEngineThatRunsTasksIsExpected(t *testing.T) {
	w := newWorld()
	sources := w.sources()
	sources.Engines, sources.Absent = nil, map[inventory.Engine]string{inventory.Docker: "docker.sock"}
	expect(t, "unused", outcome(new(observe.Observer).Observe(t.Context(), sources, observe.Request{}), inputs()), "[] 0")
	makeLive(w)
	expect(t, "used", outcome(new(observe.Observer).Observe(t.Context(), sources, observe.Request{}), inputs()), "[docker] 0")
}

func TestPause(t *testing.T) {
	paused := map[string]string{observe.PauseKey: "true"}
	for name, test := range map[string]struct {
		arrange func(*world)
		want    inventory.Fact
	}{
		"neither":                      {func(*world) {}, inventory.No},
		"the file":                     {func(w *world) { w.pauseFile = inventory.Yes }, inventory.Yes},
		"the file unreadable":          {func(w *world) { w.pauseFile = inventory.Unknown }, inventory.Unknown},
		"the metadata":                 {func(w *world) { w.meta = paused }, inventory.Yes},
		"the metadata on disk":         {func(w *world) { w.meta, w.faults["meta"] = paused, errDown }, inventory.Yes},
		"the agent's word comes first": {func(w *world) { w.meta, w.faults["state"] = paused, errDown }, inventory.Yes},
		"a stopped agent's file is damaged": {func(w *world) {
			w.faults["meta"], w.faults["state"], w.agent.Running = errDown, errDown, inventory.No
		}, inventory.Unknown},
		"no way to tell":                 {func(w *world) { w.faults["meta"], w.faults["state"] = errDown, errDown }, inventory.Unknown},
		"a running agent's file is gone": {func(w *world) { w.faults["meta"], w.faults["state"] = errDown, fs.ErrNotExist }, inventory.Unknown},
		"a stopped agent's file is gone": {func(w *world) {
			w.faults["meta"], w.faults["state"], w.agent.Running = errDown, fs.ErrNotExist, inventory.No
		}, inventory.No},
	} {
		w := newWorld()
		test.arrange(w)
		expect(t, name, once(t, w).Paused, test.want)
	}
}

func TestTheDaemonFollowsThePauseWhileItRemembersItsSuspects(t *testing.T) {
	w, o := newWorld(), &observe.Observer{Backoff: time.Hour}
	for _, value := range []string{"true", "true", ""} {
		w.meta = map[string]string{observe.PauseKey: value}
		expect(t, "paused", look(t, o, w, observe.Request{Inputs: inputs()}).Paused, inventory.FactOf(value != ""))
	}
	w.meta = map[string]string{observe.PauseKey: "true"}
	expect(t, "before it acts", look(t, o, w, observe.Request{Inputs: inputs(), Fresh: true}).Paused, inventory.Yes)
}

func TestWithoutTheListNothingIsLookedUpEvenByForce(t *testing.T) {
	w := newWorld()
	w.faults["list"] = errDown
	r := inputs()
	r.Force, r.Only = true, []inventory.AllocID{sample.ID(1)}
	expect(t, "outcome", outcome(look(t, new(observe.Observer), w, observe.Request{Inputs: r}), r), "[nomad] 0")
	expect(t, "calls", w.drain("node", "lookup", "meta"), "")
}

func TestAMissingStateFileIsNoFaultOnlyBeforeTheAgent(t *testing.T) {
	for _, test := range []struct {
		prestart bool
		err      error
		want     string
	}{{true, fs.ErrNotExist, "[] 0"}, {true, errDown, "[state] 0"}, {false, fs.ErrNotExist, "[state] 0"}} {
		w, r := newWorld(), inputs()
		w.faults["state"], r.Prestart = test.err, test.prestart
		expect(t, fmt.Sprint(test), outcome(look(t, new(observe.Observer), w, observe.Request{Inputs: r}), r), test.want)
	}
}

func TestAFaultIsAskedAboutAgainWithinTwoMinutes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, o := newWorld(), &observe.Observer{Backoff: time.Minute}
		w.faults["state"] = errDown
		for range 20 {
			look(t, o, w, observe.Request{Inputs: inputs()})
			time.Sleep(time.Minute)
		}
		expect(t, "look-ups", strings.Count(w.drain("lookup"), "lookup"), 11)
	})
}

func TestForceStandsInForAWipedStateDirectory(t *testing.T) {
	w := newWorld()
	w.agent.NodeID, w.faults["agent"], w.faults["state"] = "", fs.ErrNotExist, fs.ErrNotExist
	r := inputs()
	r.Force, r.Only = true, []inventory.AllocID{sample.ID(1)}
	expect(t, "outcome", outcome(look(t, new(observe.Observer), w, observe.Request{Inputs: r}), r), "[] 1")
}

func TestAnUnchangedSuspectIsAskedAboutEverLessOften(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, o := newWorld(), &observe.Observer{Backoff: time.Minute}
		asked := func(request observe.Request) bool {
			request.Inputs = inputs()
			remembered := look(t, o, w, request).Witnesses[sample.ID(1)].Remembered
			calls := w.drain("node", "lookup", "state", "meta")
			expect(t, "remembered, with the calls "+calls, remembered, calls == "")
			return !remembered
		}
		var minutes []int
		for minute := range 40 {
			if asked(observe.Request{}) {
				minutes = append(minutes, minute)
			}
			time.Sleep(time.Minute)
		}
		expect(t, "minutes", fmt.Sprint(minutes), "[0 1 3 7 15 25 35]")

		expect(t, "fresh", asked(observe.Request{Fresh: true}), true)
		for name, change := range map[string]func(){
			"the container's state": func() { w.containers[0].State = inventory.StateCreated },
			"the node's list":       func() { w.listed[sample.ID(1)] = sample.Allocation(sample.ID(1), "stop", "complete", "dead") },
			"the agent's start":     func() { w.agent.Started = time.Now() },
			"the token":             func() { w.stamp = "new" },
		} {
			expect(t, "before "+name, asked(observe.Request{}), false)
			change()
			expect(t, "after "+name, asked(observe.Request{}), true)
		}
	})
}

func TestARememberedFailureIsStillAFailure(t *testing.T) {
	w, o := newWorld(), &observe.Observer{Backoff: time.Hour}
	w.faults["lookup"], w.faults["state"] = errDown, errDown
	for range 2 {
		expect(t, "outcome", outcome(look(t, o, w, observe.Request{Inputs: inputs()}), inputs()), "[nomad state] 0")
	}
	expect(t, "calls", w.drain("lookup"), "lookup")
}

func TestAHangSlowsOnlyTheFirstSnapshot(t *testing.T) {
	for _, call := range []string{"docker", "inspect web@00000001"} {
		synctest.Test(t, func(t *testing.T) {
			w, o := newWorld(), new(observe.Observer)
			timed := func() string {
				start := time.Now()
				result := outcome(look(t, o, w, observe.Request{Inputs: inputs()}), inputs())
				took := time.Since(start)
				time.Sleep(15 * time.Second)
				return fmt.Sprint(result, " in ", took)
			}
			w.setFault(call, context.DeadlineExceeded)
			expect(t, "first", timed(), "[docker] 0 in 10s")
			expect(t, "second", timed(), "[docker] 0 in 0s")
			w.setFault(call, nil)
			timed()
			expect(t, "recovered", timed(), "[] 1 in 0s")
		})
	}
}

func TestManyHungCallsCostOneOrTwoTimeouts(t *testing.T) {
	for _, call := range []string{"lookup", "inspect"} {
		synctest.Test(t, func(t *testing.T) {
			w := newWorld()
			for n := 2; n < 200; n++ {
				c := sample.Task(sample.ID(n), "web", inventory.Docker, inventory.StateExited)
				w.containers = append(w.containers, c)
				if call == "inspect" {
					w.faults["inspect "+c.ID] = context.DeadlineExceeded
				}
			}
			if call == "lookup" {
				w.faults[call] = context.DeadlineExceeded
			}
			once(t, w)
			if calls := strings.Count(w.drain(call), call); calls > 16 {
				t.Errorf("%d calls to %s", calls, call)
			}
		})
	}
}

func TestPatienceWaitsForAnEngineButNotForEver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, start := newWorld(), time.Now()
		w.faults["docker"], w.faults["podman"] = errDown, errDown
		time.AfterFunc(3*time.Second, func() { w.setFault("docker", nil) })
		s := look(t, new(observe.Observer), w, observe.Request{Inputs: inputs(), Patience: 10 * time.Second})
		expect(t, "outcome", outcome(s, inputs()), "[podman] 1")
		expect(t, "took", time.Since(start).Round(time.Second), 10*time.Second)
	})
}

func TestAMissingContainerIsConfirmedAfterTheClientHasReported(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, start := newWorld(), time.Now()
		makeLive(w)
		w.containers = nil
		s := once(t, w)
		expect(t, "finding", policy.Decide(s, inputs(), s.Taken).Findings[0].Code, policy.ContainerMissing)
		expect(t, "waited", time.Since(start), time.Second)
	})
}
