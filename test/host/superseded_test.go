package host_test

import (
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"

	"reaper/internal/testhost"
)

func TestSuperseded(t *testing.T) {
	t.Parallel()
	for _, version := range []string{testhost.DefaultNomad, oldNomad} {
		t.Run(version, func(t *testing.T) {
			disconnectedCopies(boot(t, testhost.Options{Nomad: version, ProcessDrivers: true}))
		})
	}
}

func disconnectedCopies(h *host) {
	node, err := h.NodeID(h.ctx)
	h.must(err)
	onlyOn := func(job *api.Job, nodes string) *api.Job {
		job.Datacenters = append(job.Datacenters, secondDatacenter)
		return job.Constrain(api.NewConstraint("${node.unique.id}", "regexp", nodes))
	}
	// The prestart task waits for a file, which only the old copy finds at once.
	const gate = "/opt/gate"
	h.write(gate, "")
	slow := testhost.Web("slow", docker, 8082)
	slow.TaskGroups[0].AddTask(withHook(testhost.ProcessTask("wait", testhost.RawExec, "until [ -e "+gate+" ]; do sleep 1; done"), "prestart", false))
	jobs := []*api.Job{
		testhost.Web("service", docker, 8080),
		testhost.Bridged(testhost.System("system", testhost.Task("web", docker, testhost.Serve)), 8081),
		slow,
		onlyOn(testhost.Web("missing", docker, 8083), node),
		onlyOn(deafJob("elsewhere", testhost.RawExec), node+"|"+secondNodeID),
		deafJob("process", testhost.RawExec),
	}
	for _, job := range jobs {
		h.awaitsReconnect(job)
	}
	old := h.start(jobs...)
	service, system, starting, missing, elsewhere, process := old[0], old[1], old[2], old[3], old[4], old[5]
	h.awaitSettled(elsewhere, process)
	h.run("rm", gate)
	h.must(h.LoseState(h.ctx))
	h.startSecondAgent()
	for i, job := range jobs {
		h.must(h.AwaitStatus(h.ctx, old[i], "run", "unknown"))
		// Nomad 1.5.6 does not try again by itself for a replacement that found no node at first.
		_, _, err := h.Server().Jobs().ForceEvaluate(*job.ID, nil)
		h.must(err)
	}
	replacements := map[string]string{}
	for i, job := range jobs {
		if old[i] != missing {
			replacements[old[i]] = h.successorOf(*job.ID, old[i])
			task := job.TaskGroups[0].Tasks[len(job.TaskGroups[0].Tasks)-1]
			h.awaitTask(replacements[old[i]], task.Name, "running")
		}
	}
	h.expectServing(8080, service)
	h.expectServing(8081, system)

	h.step("the replacements have not run for the grace", func(h *host) {
		h.changesNothing(func() { h.sweepEverything(complete, firstAgent, "--grace=1h").expectAllKept() })
	})
	h.step("those with a working replacement here go", func(h *host) {
		h.keepsRemains([]string{elsewhere, replacements[elsewhere]}, func() {
			h.removesOnly([]string{service, system}, func() {
				r := h.sweepEverything(complete, firstAgent)
				r.expect(removed("superseded"), service, system)
				r.expectIn(processEntries, stoppedAs("superseded"), process)
				r.expect(kept("live"), starting, missing)
				r.expectIn(processEntries, kept("live"), elsewhere)
				r.expectFindingSays("disconnected-copy", starting, replacements[starting][:8], "not all running")
				r.expectFindingSays("disconnected-copy", missing, "no replacement")
				r.expectFindingSays("disconnected-copy", elsewhere, "no replacement")
			})
		})
		h.expectNothingLeft(service, system, process)
		for port, alloc := range map[int]string{8080: replacements[service], 8081: replacements[system], 8082: starting, 8083: missing} {
			h.expectServing(port, alloc)
		}
		h.expectSignals(elsewhere, "")
		h.expectSignals(replacements[process], "")
	})
	h.step("the daemon waits for the prestart task", func(h *host) {
		s := h.startService("REAPER_NOMAD_CONFIG=/etc/nomad.d")
		s.awaitMetric(`reaper_findings{code="disconnected-copy"}`, 3)
		h.write(gate, "")
		h.awaitCleared(starting)
		h.expectServing(8082, replacements[starting])
		s.awaitMetric(`reaper_findings{code="disconnected-copy"}`, 2)
		h.expectServing(8083, missing)
	})
}

// awaitsReconnect makes the servers wait an hour for the job's allocations on a node that has gone.
func (h *host) awaitsReconnect(job *api.Job) {
	if group := job.TaskGroups[0]; h.Options().Nomad == oldNomad {
		group.MaxClientDisconnect = new(time.Hour) //nolint:staticcheck // It knows no other way.
	} else {
		group.Disconnect = &api.DisconnectStrategy{LostAfter: new(time.Hour)}
	}
}
