package host_test

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"

	"reaper/internal/testhost"
)

// repairPoints are where a repair can be held. At the first, the note is written and the old veth
// deleted. The last is the second look, which comes once the cache entry has been replaced.
var repairPoints = []string{"before-bridge-ADD", "before-portmap-ADD", "before-firewall-ADD", "after-firewall-ADD", "second-look"}

func TestInterruptedRepairs(t *testing.T) {
	h := boot(t, testhost.Options{Nomad: testhost.DefaultNomad})
	h.hookPlugins()
	var jobs []*api.Job
	for i, point := range repairPoints {
		job := testhost.Bridged(testhost.Job(point, testhost.Task("web", docker, "mkdir /www; cat /bin/busybox >/www/large; "+testhost.Serve)), 8000+i)
		job.TaskGroups[0].ReschedulePolicy = &api.ReschedulePolicy{Delay: new(5 * time.Second), DelayFunction: new("constant")}
		jobs = append(jobs, job)
	}
	allocs := h.startOnPorts(jobs...)
	veth := h.stallConnection(allocs[0])
	h.loseNetworksAndRules(allocs...)

	h.step("a stalled connection keeps the old namespace alive", func(h *host) { repairCutsTheOldVeth(h, allocs[0], veth) })
	h.step("a plugin fails halfway", func(h *host) { repairOutlastsAFailure(h, allocs[1]) })
	h.step("a new allocation starts meanwhile", func(h *host) { repairKeepsTheLease(h, allocs[3]) })
	h.step("the daemon backs off from a plugin that keeps failing", func(h *host) { repairBacksOff(h, allocs[2]) })
	h.step("reaper is killed at each point", func(h *host) { repairOutlastsAKill(h, allocs) })
	if calls := h.pluginCalls("reaper DEL"); calls > 0 {
		t.Errorf("reaper ran %d DELs while every allocation was wanted", calls)
	}
	h.step("the allocation is stopped at each point", func(h *host) {
		repairIsUndone(h, allocs)
		for i, a := range allocs {
			allocs[i].id = h.running(a.job)
			h.expectServing(a.port, allocs[i].id)
			allocs[i].made = h.traces(allocs[i].id)
		}
	})
	h.step("the agent restarts at each point", func(h *host) { repairMeetsTheAgent(h, allocs) })
}

// loseNetworksAndRules leaves every plugin something to do.
func (h *host) loseNetworksAndRules(allocs ...portAlloc) {
	h.t.Helper()
	h.shell("iptables -S CNI-FORWARD | sed -n '/ACCEPT$/s/^-A/iptables -D/p' | sh; iptables -t nat -F CNI-HOSTPORT-DNAT")
	h.loseNetworks(allocs...)
}

// stallConnection asks for more than it reads, and returns the host's end of the allocation's veth.
func (h *host) stallConnection(a portAlloc) (veth string) {
	h.t.Helper()
	conn, err := h.Dial(h.ctx, fmt.Sprint("127.0.0.1:", a.port))
	h.must(err)
	h.t.Cleanup(func() { _ = conn.Close() })
	_, err = fmt.Fprint(conn, "GET /large HTTP/1.0\r\n\r\n")
	h.must(err)
	_, err = conn.Read(make([]byte, 1))
	h.must(err)
	return h.shell(`grep -o 'veth[0-9a-f]*' ` + a.made.Cache[0] + ` | tail -n 1`)
}

func repairCutsTheOldVeth(h *host, a portAlloc, veth string) {
	h.run("ip", "link", "show", veth)
	h.repair(complete, a.id).expectRepair(repairEnded("repaired"), a.id)
	if links := h.run("ip", "-oneline", "link"); strings.Contains(links, veth) {
		h.t.Errorf("%s goes on answering for the address:\n%s", veth, links)
	}
	h.expectAsMade(a)
}

const outOfOrder = `echo '{"code": 999, "msg": "out of order"}'; exit 1`

func repairOutlastsAFailure(h *host, a portAlloc) {
	h.hookPlugin("before-firewall-ADD", a.id, outOfOrder)
	r := h.repair(incomplete, a.id)
	r.expectRepair(repairEnded("failed"), a.id)
	h.expectText("the error", r.repairs[0].Error, "out of order")
	r.lostNetwork(a.id)

	// The interface is there now, and must not pass for a sound network.
	h.inPauseNamespace(a.id, "ip link show eth0")
	h.expectText("the finding", h.sweep(complete, noRepairs, a.id).lostNetwork(a.id).Evidence, "begun and not finished")

	h.repair(complete, a.id).expectRepair(repairEnded("repaired"), a.id)
	h.expectAsMade(a)
	h.repair(complete, a.id).expectSound()
}

func repairBacksOff(h *host, a portAlloc) {
	h.hookPlugin("before-portmap-ADD", a.id, "cp $hook.reached $hook; "+outOfOrder)
	s := h.startService()
	h.undo("rm " + envFile) // A sweep would obey it too.
	s.awaitMetric(`reaper_items{action="keep",kind="repair",reason="retry-later"}`, 1)
	s.awaitMetric(`reaper_findings{code="network-lost"}`, 1)
	h.expectText("the audit log", h.audit(), "outcome=failed", "out of order")
}

func repairKeepsTheLease(h *host, a portAlloc) {
	open, hook := h.closeGate(), h.hookPlugin("before-bridge-ADD", a.id, waitAtGate)
	sweep := h.repairInBackground(h.ctx, a.id)
	h.awaitHeld(sweep, hook)
	// Without its bookmark, host-local gives out the lowest address that is free.
	h.shell("rm $(dirname " + a.made.Leases[0] + ")/last_reserved_ip.*")
	newcomer := h.startOnPorts(testhost.Web("newcomer", docker, 8080))[0]
	open()

	r := h.decodeRepairs(<-sweep)
	// On a busy machine the newcomer may take longer than reaper waits for a plugin.
	if slices.ContainsFunc(r.repairs, func(e entry) bool { return strings.Contains(e.Error, "did not finish") }) {
		r = h.repair(complete, a.id)
	}
	r.expectRepair(repairEnded("repaired"), a.id)
	if newcomer.made.Address() == a.made.Address() {
		h.t.Errorf("both have %s", a.made.Address())
	}
	h.expectAsMade(a, newcomer)
	h.must(h.StopJob(h.ctx, newcomer.job))
	h.awaitTornDown(newcomer.id)
}

// repairInBackground starts a sweep, which cancelling the context kills together with its plugins.
func (h *host) repairInBackground(ctx context.Context, args ...string) <-chan testhost.Result {
	ended := make(chan testhost.Result, 1)
	go func() {
		result, _ := h.Exec(ctx, append([]string{"reaper", "sweep", "--json", "--grace=0s"}, args...)...) // The result tells.
		ended <- result
	}()
	return ended
}

// awaitHeld is awaitHooks, but gives up if the sweep has ended.
func (h *host) awaitHeld(sweep <-chan testhost.Result, hooks ...pluginHook) {
	h.t.Helper()
	for _, hook := range hooks {
		h.await("the repair to reach "+string(hook), func() error {
			if len(sweep) > 0 {
				return testhost.GiveUp(fmt.Errorf("the sweep has ended: %+v", <-sweep))
			}
			return h.hookReached(hook)
		})
	}
}

// holdRepairs breaks the allocations' networks, starts one sweep, and holds the repair of each
// allocation at its own point. finish lets the sweep go on, and waits for it.
func (h *host) holdRepairs(ctx context.Context, allocs []portAlloc) (finish func() testhost.Result) {
	h.t.Helper()
	h.loseNetworksAndRules(allocs...)
	open, last := h.closeGate(), len(allocs)-1
	var hooks []pluginHook
	for i, a := range allocs[:last] {
		hooks = append(hooks, h.hookPlugin(repairPoints[i], a.id, waitAtGate))
	}
	added := h.hookPlugin("after-firewall-ADD", allocs[last].id, "")

	// A second look starts with Docker's listing.
	opened, openLook := context.WithCancel(h.ctx)
	looking, look := context.WithCancel(h.ctx)
	h.t.Cleanup(look)
	proxy, socket := h.EngineProxy(docker), "/opt/"+testhost.NewAllocID()[:8]+".sock"
	h.must(h.ServeSocket(socket, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if h.hookReached(added) == nil {
			look()
			<-opened.Done()
		}
		proxy.ServeHTTP(w, r)
	})))

	sweep := h.repairInBackground(ctx, append(portAllocIDs(allocs), "--docker-host=unix://"+socket)...)
	h.awaitHeld(sweep, hooks...)
	h.await("the second look", func() error { return unless(looking.Err() != nil, "it has not begun") })
	return func() testhost.Result {
		open()
		openLook()
		return <-sweep
	}
}

func repairOutlastsAKill(h *host, allocs []portAlloc) {
	ids := portAllocIDs(allocs)
	ctx, kill := context.WithCancel(h.ctx)
	defer kill()
	finish := h.holdRepairs(ctx, allocs)
	kill()
	h.await("reaper to die", func() error { return unless(h.shell("pidof reaper || true") == "", "it runs") })
	if result := finish(); result.ExitCode != -1 {
		h.t.Fatalf("it was not killed: %+v", result)
	}

	r := h.sweep(complete, append(ids, noRepairs)...)
	for _, id := range ids {
		h.expectText("the finding", r.lostNetwork(id).Evidence, "begun and not finished")
	}
	h.repair(complete, ids...).expectRepair(repairEnded("repaired"), ids...)
	h.expectAsMade(allocs...)
	h.repair(complete, ids...).expectSound()
}

// The repair takes back its own rules: no later pass is needed to free the replacement's port.
func repairIsUndone(h *host, allocs []portAlloc) {
	ids := portAllocIDs(allocs)
	finish := h.holdRepairs(h.ctx, allocs)
	for _, id := range ids {
		_, err := h.Server().Allocations().Stop(&api.Allocation{ID: id}, nil)
		h.must(err)
	}
	for _, id := range ids {
		h.awaitTornDown(id)
	}

	h.decodeRepairs(finish()).expectRepair(repairEnded("undone"), ids...)
	h.expectGone(ids...)
	if notes := h.run("ls", "-A", "/run/reaper/repairs"); notes != "" {
		h.t.Errorf("notes are left: %s", notes)
	}
	h.expectText("the audit log", h.audit(), "outcome=undone")
	for _, a := range allocs {
		if rules := h.forwardRules(a.made.Address()); len(rules) > 0 {
			h.t.Errorf("%s is still let through: %q", a.job, rules)
		}
	}
}

// An agent that starts checks each network against its cache entry. Where that has not been
// replaced yet, it removes the pause container, trips over the lease and fails the allocation, as it
// does with no repair at all.
func repairMeetsTheAgent(h *host, allocs []portAlloc) {
	ids, last := portAllocIDs(allocs), len(allocs)-1
	finish := h.holdRepairs(h.ctx, allocs)
	h.restartAgentInOrder()
	for _, id := range ids[:last] {
		h.must(h.AwaitAllocation(h.ctx, id, "the agent to fail it", func(a *api.Allocation) bool { return a.ClientStatus == "failed" }))
	}

	for _, e := range h.decodeRepairs(finish()).repairs {
		if e.AllocID != ids[last] && e.Outcome == "repaired" {
			h.t.Errorf("a failed allocation is called repaired: %+v", e)
		}
	}
	h.startService("REAPER_INTERVAL=1s")
	h.awaitCleared(ids[:last]...)
	for _, a := range allocs[:last] {
		h.expectServing(a.port, h.running(a.job))
	}
	h.restartTasks(ids[last])
	h.expectAsMade(allocs[last])
}
