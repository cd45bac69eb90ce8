package host_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/hashicorp/nomad/api"

	"reaper/internal/testhost"
)

const (
	noRepairs   = "--repair-networks=false"
	repairsDone = `reaper_item_outcomes_total{kind="repair",outcome="repaired"}`
)

func repairEnded(outcome string) decision { return decision{"repair", "lost-interface", outcome} }

// repairReport is a report with its repairs.
type repairReport struct {
	*report
	repairs []entry
}

// repair is sweep, for a test that looks at the repairs too.
func (h *host) repair(exit int, args ...string) repairReport {
	h.t.Helper()
	return h.decodeRepairs(h.reaper(exit, append([]string{"sweep", "--json", "--grace=0s"}, args...)...))
}

func (h *host) decodeRepairs(result testhost.Result) repairReport {
	h.t.Helper()
	r := h.decode(result)
	var more struct{ Repairs []entry }
	h.must(json.Unmarshal([]byte(result.Stdout), &more))
	return repairReport{r, more.Repairs}
}

func (r repairReport) expectRepair(want decision, allocs ...string) {
	r.t.Helper()
	for _, alloc := range allocs {
		r.check("repair", alloc, want, r.repairs, func(e entry) bool { return e.AllocID == alloc })
	}
}

// expectSound checks that the report has no repair and no finding.
func (r repairReport) expectSound() {
	r.t.Helper()
	if len(r.repairs)+len(r.Findings) > 0 {
		r.t.Errorf("want no repairs and no findings: %+v, %+v", r.repairs, r.Findings)
	}
}

// lostNetwork returns the allocation's network-lost finding.
func (r *report) lostNetwork(alloc string) finding {
	r.t.Helper()
	i := slices.IndexFunc(r.Findings, func(f finding) bool { return f.Code == "network-lost" && f.AllocID == alloc })
	if i < 0 {
		r.t.Fatalf("no finding network-lost for %s among %+v", alloc, r.Findings)
	}
	return r.Findings[i]
}

// portAlloc is a live allocation that answers on a port, with what its network had at the start.
type portAlloc struct {
	id, job string
	port    int
	made    testhost.Traces
}

// startOnPorts runs jobs that each have one static port, and waits until they answer.
func (h *host) startOnPorts(jobs ...*api.Job) []portAlloc {
	h.t.Helper()
	var allocs []portAlloc
	for i, id := range h.start(jobs...) {
		port := jobs[i].TaskGroups[0].Networks[0].ReservedPorts[0].Value
		h.expectServing(port, id)
		allocs = append(allocs, portAlloc{id, *jobs[i].ID, port, h.traces(id)})
	}
	return allocs
}

func portAllocIDs(allocs []portAlloc) []string {
	var ids []string
	for _, a := range allocs {
		ids = append(ids, a.id)
	}
	return ids
}

// loseNetworks restarts Docker, and checks that the neighbour no longer reaches the allocations.
func (h *host) loseNetworks(allocs ...portAlloc) {
	h.t.Helper()
	h.must(h.RestartDocker(h.ctx, portAllocIDs(allocs)...))
	h.expectUnreachable(allocs...)
}

// expectUnreachable calls the ports side by side, since each call has to time out.
func (h *host) expectUnreachable(allocs ...portAlloc) {
	h.t.Helper()
	answers := make(chan string)
	for _, a := range allocs {
		go func() {
			page, _ := h.Get(h.ctx, testhost.Neighbour, a.port) // It is meant to fail.
			answers <- page
		}()
	}
	for range allocs {
		if page := <-answers; page != "" {
			h.t.Errorf("the port should be dead, but %s answers", page)
		}
	}
}

// expectAsMade checks that the allocations answer at their first addresses, with the same leases and
// rules and none doubled, and that no repair of theirs is unfinished.
func (h *host) expectAsMade(allocs ...portAlloc) {
	h.t.Helper()
	for _, a := range allocs {
		h.expectServing(a.port, a.id)
		h.awaitNoRepairNote(a.id)
		if diff := cmp.Diff(a.made, h.traces(a.id)); diff != "" {
			h.t.Errorf("the network of %s (-at first +now):\n%s", a.job, diff)
		}
		if address := a.made.Address(); address != "" {
			h.expectText("the addresses of "+a.job, h.inPauseNamespace(a.id, "ip -brief address"), " "+address+"/")
		}
	}
}

func (h *host) awaitNoRepairNote(alloc string) {
	h.t.Helper()
	h.await("the repair's note to go", func() error {
		notes := h.shell("find /run/reaper/repairs -name '*" + alloc + "*' 2>/dev/null || true")
		return unless(notes == "", notes+" is there")
	})
}

// inPauseNamespace runs a script in the network namespace of the allocation's pause container.
func (h *host) inPauseNamespace(alloc, script string) string {
	h.t.Helper()
	return h.run("nsenter", "--net="+h.pauseNamespace(alloc), "sh", "-ec", script)
}

func (h *host) pauseNamespace(alloc string) string {
	h.t.Helper()
	return h.run("docker", "inspect", "--format={{.NetworkSettings.SandboxKey}}", testhost.PauseName(alloc))
}

// restartTasks has Nomad restart the allocations' tasks. An agent that has just started does so
// only after its own check of their networks.
func (h *host) restartTasks(allocs ...string) {
	h.t.Helper()
	began := time.Now()
	for _, id := range allocs {
		h.await("the agent to restart "+id, func() error {
			_, err := h.Agent().Raw().Write("/v1/client/allocation/"+id+"/restart", api.AllocationRestartRequest{}, nil, nil)
			return err
		})
	}
	h.must(h.AwaitRestarted(h.ctx, began, allocs...))
}

func (h *host) restartAgentInOrder() {
	h.t.Helper()
	h.must(h.StopAgent(h.ctx))
	h.must(h.StartAgent(h.ctx))
}

// stopAndAwaitNothingLeft stops the jobs while the daemon runs. Nomad remembers the old namespaces,
// so it leaves the masquerade rules to reaper.
func (h *host) stopAndAwaitNothingLeft(allocs ...portAlloc) {
	h.t.Helper()
	for _, a := range allocs {
		h.must(h.StopJob(h.ctx, a.job))
	}
	h.awaitCleared(portAllocIDs(allocs)...)
	h.await("the interfaces, the leases and the rules by address to go", func() error {
		left := h.shell(`ip -oneline link show type veth | grep -v uplink || true
			find /opt/cni/ipam -type f -name '[0-9]*' 2>/dev/null || true
			{ iptables-save; ip6tables-save; } | grep -e '^-A CNI-FORWARD -[sd] ' -e ' id: ' || true`)
		return unless(left == "", "left:\n"+left)
	})
}

// defineNetworks gives the agent CNI networks, by name. Each has one plugin of its own, given as
// JSON, ahead of firewall and portmap.
func (h *host) defineNetworks(plugins map[string]string) {
	h.t.Helper()
	for name, plugin := range plugins {
		h.write("/opt/cni/config/"+name+".conflist", fmt.Sprintf(`{"cniVersion": "0.4.0", "name": %q, "plugins": [%s,
			{"type": "firewall", "backend": "iptables"}, {"type": "portmap", "capabilities": {"portMappings": true}}]}`, name, plugin))
	}
	h.restartAgentInOrder()
}

// webOnNetwork is a Web job on one of the networks given to defineNetworks.
func webOnNetwork(id, network string, port int) *api.Job {
	job := testhost.Web(id, docker, port)
	job.TaskGroups[0].Networks[0].Mode = "cni/" + network
	return job
}

// serveUntilKilled is Serve, except that SIGTERM is a failure, as it must be for a batch task to run again.
var serveUntilKilled = strings.Replace(testhost.Serve, "exit 0", "exit 143", 1)
