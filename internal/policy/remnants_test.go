package policy_test

import (
	"strings"
	"testing"

	"reaper/internal/inventory"
	"reaper/internal/inventory/sample"
	"reaper/internal/policy"
)

func fatesAndCodes(s *scene, t *testing.T) string {
	return strings.TrimSpace(s.fates(t) + " " + s.codes(t))
}

func TestWhatNamesNoAgentGoesOnlyIfSomethingTiesItHere(t *testing.T) {
	nothingElse := without("web", "pause", "network")
	bare := traces(func(t *inventory.Traces) { t.BareNamespace = inventory.Namespace{Exists: inventory.Yes, Inode: 77} })
	cgroup := func(s *scene) {
		s.inputs.StopProcesses = true
		traces(func(t *inventory.Traces) {
			t.Tasks = []inventory.ProcessTask{{Name: "job", Cgroup: "/nomad/job", Untied: true}}
		})(s)
	}
	noted := func(allocDir string) step {
		return func(s *scene) {
			s.inputs.Notes.Allocations = map[inventory.AllocID]inventory.Note{s.id: {AllocDir: allocDir, Proved: true}}
		}
	}
	ruled := traces(func(t *inventory.Traces) {
		t.NamespaceFile, t.Rules = inventory.Yes, []inventory.RuleSet{{Network: "nomad", Count: 3, AgentsNetwork: true}}
	})
	unwired := traces(func(t *inventory.Traces) { t.BareNamespace.Wired = inventory.No })
	unmounted := traces(func(t *inventory.Traces) { t.BareNamespace.Exists = inventory.No })
	anothers := func(s *scene) { s.Agent.AllocDirs = []string{"/opt/first"} }
	user := process(inventory.Process{PID: 9, MountNS: 9, InNamespace: true})
	cases{
		"a namespace":                  {steps(nothingElse, bare), "namespace:maybe-foreign maybe-foreign"},
		"one that is noted":            {steps(nothingElse, bare, noted(sample.AllocDir)), "namespace:+forgotten"},
		"one noted for another agent":  {steps(nothingElse, bare, noted("/opt/second")), "namespace:maybe-foreign maybe-foreign"},
		"one that is forced":           {steps(nothingElse, bare, forced), "namespace:+forgotten"},
		"one that the client tracks":   {steps(nothingElse, bare, noted(sample.AllocDir), tracked(inventory.Yes)), "namespace:tracked stale-client-state"},
		"one with a process":           {steps(nothingElse, bare, noted(sample.AllocDir), user), "namespace:in-use"},
		"one that rules may lead to":   {steps(nothingElse, bare, noted(sample.AllocDir), ruled), "rules:+forgotten namespace:+forgotten"},
		"the same with a process":      {steps(nothingElse, bare, noted(sample.AllocDir), ruled, user), "rules:in-use namespace:in-use leftover-firewall"},
		"the same with no note":        {steps(nothingElse, bare, ruled), "rules:maybe-foreign namespace:maybe-foreign leftover-firewall maybe-foreign"},
		"one that they cannot lead to": {steps(nothingElse, bare, noted(sample.AllocDir), ruled, unwired), "rules:+forgotten namespace:+forgotten"},
		"a mere file behind rules":     {steps(nothingElse, unmounted, noted(sample.AllocDir), ruled), "rules:+forgotten namespace:+forgotten"},
		"an unwired one keeps no rules, even if it is no item": {
			steps(nothingElse, bare, noted(sample.AllocDir), ruled, unwired, fail(inventory.SourceFirewall)), "rules:+forgotten",
		},
		"one with a network":           {steps(bare), "web:+forgotten pause:+forgotten network:+forgotten"},
		"with the firewall unread":     {steps(nothingElse, bare, noted(sample.AllocDir), fail(inventory.SourceFirewall)), ""},
		"an empty cgroup":              {steps(nothingElse, cgroup), "process:maybe-foreign maybe-foreign"},
		"that of another agent's task": {steps(taskOnly, anothers, cgroup), "web:other-agent"},
		"a cgroup that is noted":       {steps(nothingElse, cgroup, noted(sample.AllocDir)), "process:+forgotten"},
		"a cgroup ties no network":     {steps(without("web"), cgroup), "pause:maybe-foreign process:maybe-foreign network:maybe-foreign maybe-foreign"},
		"a network that is noted":      {steps(without("web"), noted(sample.AllocDir)), "pause:+forgotten network:+forgotten"},
	}.check(t, fatesAndCodes)
}

// Nomad can be stopped while it sets an allocation up, and later delete the directory but not the namespace.
func TestWhatTiedAnAllocationHereIsRemembered(t *testing.T) {
	halfMade := traces(func(t *inventory.Traces) { t.Directory, t.Contents.Real = "/d", inventory.Yes })
	remembered := after(0, 0)
	onlyNamespace := func(s *scene) {
		without("network")(s)
		tracked(inventory.No)(s)
		traces(func(t *inventory.Traces) {
			*t = inventory.Traces{Scanned: true, BareNamespace: inventory.Namespace{Exists: inventory.Yes, Inode: 77}}
		})(s)
	}
	deadNetwork := func(s *scene) {
		without("web", "pause")(s)
		network(func(n *inventory.Network) { n.Namespace = inventory.Namespace{Exists: inventory.No} })(s)
	}
	beforeStart := func(s *scene) { s.inputs.Prestart, s.Agent.Running = true, inventory.No }
	started := func(s *scene) { s.inputs.Prestart, s.Agent.Running = false, inventory.Yes }
	anothers := func(s *scene) { s.Agent.AllocDirs = []string{"/opt/second"} }
	collected := traces(func(t *inventory.Traces) { t.Directory = "" })
	unlisted := func(s *scene) { s.Listed = nil }
	relisted := func(s *scene) { s.Listed = map[inventory.AllocID]inventory.Allocation{} }
	cases{
		"a half-made directory": {steps(deadNetwork, halfMade, remembered, onlyNamespace), "namespace:+forgotten"},
		"the client's state":    {steps(deadNetwork, tracked(inventory.Yes), beforeStart, remembered, started, onlyNamespace), "namespace:+forgotten"},
		"in a pass that judges nothing of it": {
			steps(without("web", "pause", "network"), halfMade, unlisted, remembered, relisted, onlyNamespace), "namespace:+forgotten",
		},
		"through a later pass":  {steps(deadNetwork, halfMade, remembered, collected, remembered, onlyNamespace), "namespace:+forgotten"},
		"not a mere network":    {steps(deadNetwork, remembered, onlyNamespace), "namespace:maybe-foreign maybe-foreign"},
		"not for another agent": {steps(deadNetwork, halfMade, remembered, collected, anothers, remembered, onlyNamespace), "namespace:maybe-foreign maybe-foreign"},
	}.check(t, fatesAndCodes)

	if s := newScene(deadNetwork, halfMade, remembered); s.inputs.Notes.Allocations[s.id].Proved {
		t.Error("a half-made directory counts as proved to be an allocation's, and could be deleted")
	}
}

func TestBesideAnotherClientOnlyWhatIsProvedToBeThisAgentsGoes(t *testing.T) {
	beside := func(s *scene) {
		without("web", "pause")(s)
		traces(func(t *inventory.Traces) { t.MaybeNeighbours = true })(s)
	}
	unwired := network(func(n *inventory.Network) { n.Namespace = inventory.Namespace{Exists: inventory.No} })
	on := func(node string, status inventory.Status, task inventory.TaskState) step {
		return func(s *scene) {
			servers("stop", status, task)(s)
			witnesses(func(w *inventory.Witnesses) { w.Allocation.NodeID, w.NodeReady = node, inventory.No })(s)
		}
	}
	cases{
		"lost on a node that is down":  {steps(beside, on("other", "lost", "running")), "network:maybe-foreign maybe-foreign"},
		"lost on this agent's node":    {steps(beside, on(sample.NodeID, "lost", "running")), "network:+forgotten"},
		"finished on another node":     {steps(beside, on("other", "complete", "dead")), "network:+finished"},
		"forgotten and unwired":        {steps(beside, unwired), "network:maybe-foreign maybe-foreign"},
		"the same with no other agent": {steps(without("web", "pause"), unwired), "network:+forgotten"},
	}.check(t, fatesAndCodes)
}

func TestPrestartLeavesADeadNetworkThatMayBeAnotherAgents(t *testing.T) {
	untracked := tracked(inventory.No)
	noted := func(s *scene) {
		s.inputs.Notes.Allocations = map[inventory.AllocID]inventory.Note{s.id: {AllocDir: sample.AllocDir, Proved: true}}
	}
	cases{
		"tracked":      {steps(rebooted, without("web")), "pause:+unwired network:+unwired"},
		"noted":        {steps(rebooted, without("web"), untracked, noted), "pause:+unwired network:+unwired"},
		"with a task":  {steps(rebooted, untracked), "web:+untracked pause:+unwired network:+unwired"},
		"with no sign": {steps(rebooted, without("web"), untracked), "pause:unverified network:unverified"},
	}.check(t, (*scene).fates)
}

func TestFlowsToAnAddressCountOnlyOnALivePort(t *testing.T) {
	flows := func(port int) step {
		return func(s *scene) {
			a := sample.Allocation(sample.ID(2), "run", "running", "running")
			a.Ports, a.Tasks = []int{53}, nil
			s.Listed[a.ID] = a
			s.Firewall.Unleased = []inventory.Unleased{{Network: "nomad", Address: "172.26.64.9", Ports: []int{port}}}
		}
	}
	gone := without("web", "pause", "network")
	cases{
		"a live port":  {steps(gone, flows(53)), string(policy.KindAddress) + ":+unleased"},
		"another port": {steps(gone, flows(54)), ""},
	}.check(t, fatesAndCodes)
}
