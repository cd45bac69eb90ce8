package policy_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"reaper/internal/inventory"
	"reaper/internal/inventory/sample"
	"reaper/internal/policy"
)

const adminChain = "iptables NOMAD-ADMIN"

func lacking(parts ...inventory.Part) step {
	return network(func(n *inventory.Network) {
		n.Leased, n.Path = yes, inventory.Path{Read: true, AdminChains: []string{adminChain}}
		n.HostPorts = []inventory.HostPort{{Protocol: "tcp", Port: 8080, Address: "192.0.2.1"}}
		for _, part := range parts {
			n.Path.Gaps = append(n.Path.Gaps, inventory.Gap{Part: part, What: string(part) + " is gone"})
		}
	})
}

// reloaded is a healthy allocation after a reload of the firewall.
func reloaded(s *scene) {
	healthy(s)
	s.inputs.RepairNetworks = true
	lacking(inventory.PartPorts, inventory.PartForward)(s)
}

// ownNamespace makes it a group of one process task, with no pause container.
func ownNamespace(s *scene) {
	without("web", "pause")(s)
	task(func(t *inventory.Task) { t.Driver = "exec" })(s)
	listed(s)
	process(inventory.Process{PID: 9, MountNS: 9, InNamespace: true})(s)
}

func beforeTheAgent(s *scene) {
	s.inputs.Prestart, s.Agent.Running, s.Listed = true, no, nil
	s.Witnesses[s.id] = inventory.Witnesses{Tracked: yes}
}

func guardNoted(s *scene) {
	s.inputs.Notes.Firewall.AdminRules = map[string][]string{adminChain: {"-A NOMAD-ADMIN -j DROP"}}
}

func twoGuardsNoted(s *scene) {
	s.inputs.Notes.Firewall.AdminRules = map[string][]string{adminChain: {"-A NOMAD-ADMIN -j DROP", "-A NOMAD-ADMIN -j REJECT"}}
}

func shadowedBy(owner inventory.AllocID) step {
	return network(func(n *inventory.Network) {
		n.Path.Gaps = []inventory.Gap{{Part: inventory.PartFirst, What: "another's rule is first", Owner: owner}}
	})
}

func guardThere(s *scene) {
	s.Firewall.AdminRules = map[string][]string{adminChain: {"-A NOMAD-ADMIN -j DROP"}}
}

// rival adds another allocation's attachment, of which nothing else is known.
func rival(port inventory.HostPort) step {
	return func(s *scene) {
		n := sample.Network(sample.ID(2))
		n.HostPorts = []inventory.HostPort{port}
		s.Networks = append(s.Networks, n)
	}
}

// mends writes the repair as its reason or, if it acts, as its parts. The findings follow.
func (s *scene) mends(t *testing.T) string {
	var words []string
	a, _ := s.decide().Find(s.id)
	for _, it := range a.Items {
		if r, ok := it.Subject.(policy.Repair); ok && !it.Acts() {
			words = append(words, string(it.Reason))
		} else if ok {
			words = append(words, fmt.Sprint(r.Parts)+map[bool]string{true: "first"}[r.JumpFirst]+strings.Join(r.Guarded, ""))
		}
	}
	return strings.TrimSpace(strings.Join(words, " ") + " " + s.codes(t))
}

func TestPath(t *testing.T) {
	const found = " path-broken"
	const acts, never, unsure = "[ports forward]" + found, "unrepairable" + found, "unverified"
	samePort := rival(inventory.HostPort{Protocol: "tcp", Port: 8080})
	ofRival := func(w inventory.Witnesses, directory string) step {
		return func(s *scene) {
			s.Witnesses[sample.ID(2)], s.Traces[sample.ID(2)] = w, inventory.Traces{Directory: directory}
		}
	}
	repaired := func(count int, ago time.Duration) step {
		return func(s *scene) {
			s.inputs.Repaired = map[inventory.AllocID][]time.Time{s.id: slices.Repeat([]time.Time{sample.Ago(ago)}, count)}
		}
	}
	taskEnded := web(func(c *inventory.Container) { c.State, c.Finished = inventory.StateExited, sample.Now() })
	cases{
		"after a reload":           {steps(reloaded), acts},
		"in Nomad's own namespace": {steps(reloaded, ownNamespace), acts},
		"with Docker away":         {steps(reloaded, ownNamespace, fail(inventory.SourceDocker)), acts},
		"kept":                     {steps(reloaded, keeping("shop")), acts},
		"the pause just started":   {steps(reloaded, pause(func(c *inventory.Container) { c.Started = sample.Now() })), acts},
		"switched off":             {steps(reloaded, inputs(func(in *policy.Inputs) { in.RepairNetworks = false })), "switched-off" + found},
		"paused":                   {steps(reloaded, func(s *scene) { s.Paused = yes }), "paused" + found},
		"the agent just started":   {steps(reloaded, func(s *scene) { s.Agent.Started = sample.Now() }), "young" + found},
		"with the interface too":   {steps(restarted, lacking(inventory.PartInterface, inventory.PartPorts)), "[interface ports] network-lost"},

		"being torn down":          {steps(reloaded, taskEnded), ""},
		"only the pause is in it":  {steps(reloaded, taskEnded, process(inventory.Process{PID: 7, MountNS: 1, InNamespace: true})), ""},
		"told to stop":             {steps(reloaded, record(func(a *inventory.Allocation) { a.Desired = "stop" }), listed), "not-stopped"},
		"stopped since the list":   {steps(reloaded, record(func(a *inventory.Allocation) { a.Desired = "stop" })), unsure},
		"untracked":                {steps(reloaded, tracked(no)), unsure},
		"with no servers":          {steps(reloaded, answer(inventory.NoAnswer), func(s *scene) { s.Listed = nil }), unsure + found},
		"before the agent":         {steps(reloaded, beforeTheAgent), acts},
		"and untracked":            {steps(reloaded, beforeTheAgent, tracked(no)), ""},
		"and the client unknown":   {steps(reloaded, beforeTheAgent, tracked(unknown)), unsure},
		"but the agent runs":       {steps(reloaded, beforeTheAgent, func(s *scene) { s.Agent.Running = yes }), unsure + found},
		"its lease unknown":        {steps(reloaded, network(func(n *inventory.Network) { n.Leased = unknown })), never},
		"its veth is gone":         {steps(reloaded, ownNamespace, lacking(inventory.PartInterface, inventory.PartPorts)), never},
		"the pause is elsewhere":   {steps(reloaded, network(func(n *inventory.Network) { n.Namespace.Inode++ })), never},
		"only an orphan's rule":    {steps(reloaded, shadowedBy(sample.ID(2))), ""},
		"its own other network's":  {steps(reloaded, shadowedBy(sample.ID(1))), ""},
		"a live allocation's":      {steps(reloaded, shadowedBy(sample.ID(2)), func(s *scene) { s.Listed[sample.ID(2)] = sample.Allocation(sample.ID(2), "run", "running", "running") }), never},
		"a rule of no allocation":  {steps(reloaded, shadowedBy("")), never},
		"only a hidden table":      {steps(reloaded, lacking(inventory.PartVisible)), never},
		"which may hide a loss":    {steps(reloaded, guardNoted, lacking(inventory.PartPorts, inventory.PartVisible)), "unguarded" + found},
		"half of the rules back":   {steps(reloaded, twoGuardsNoted, guardThere), "unguarded" + found},
		"all back, and --force":    {steps(reloaded, guardNoted, guardThere, forced), "[ports forward]" + adminChain + found},
		"only forwarding":          {steps(reloaded, lacking(inventory.PartRouting)), never},
		"forwarding too":           {steps(reloaded, lacking(inventory.PartPorts, inventory.PartRouting)), "[ports]" + found},
		"a drop of everything":     {steps(reloaded, lacking(inventory.PartReached)), never},
		"which --force overrules":  {steps(reloaded, lacking(inventory.PartReached), forced), "[reached]first" + found},
		"but not with rules lost":  {steps(reloaded, guardNoted, lacking(inventory.PartForward, inventory.PartReached), forced), "[forward]" + found},
		"the operator's rules":     {steps(reloaded, guardNoted, guardThere), "[ports forward]" + adminChain + found},
		"have gone too":            {steps(reloaded, guardNoted), "unguarded" + found},
		"and --force does without": {steps(reloaded, guardNoted, forced), acts},
		"have gone by themselves":  {steps(reloaded, guardNoted, lacking(inventory.PartPorts)), "[ports]" + found},

		"another may have the port": {steps(reloaded, samePort), "[forward]" + found},
		"for another protocol":      {steps(reloaded, rival(inventory.HostPort{Protocol: "udp", Port: 8080})), acts},
		"on another address":        {steps(reloaded, rival(inventory.HostPort{Protocol: "tcp", Port: 8080, Address: "192.0.2.9"})), acts},
		"but is an orphan":          {steps(reloaded, samePort, ofRival(inventory.Witnesses{Tracked: no}, "/e")), acts},
		"or another cluster's":      {steps(reloaded, samePort, ofRival(inventory.Witnesses{Servers: inventory.Gone, Tracked: no}, "")), "[forward]" + found},
		"but is told to stop":       {steps(reloaded, samePort, func(s *scene) { s.Listed[sample.ID(2)] = sample.Allocation(sample.ID(2), "stop", "running", "running") }), acts},

		"repaired four times": {steps(reloaded, repaired(4, 0)), acts},
		"and a fifth":         {steps(reloaded, repaired(5, 0)), "retry-later" + found},
		"a while ago":         {steps(reloaded, repaired(5, time.Minute)), acts},
	}.check(t, (*scene).mends)
}

func TestANarrowedPassAsksAboutARivalForThePort(t *testing.T) {
	s := newScene(reloaded, rival(inventory.HostPort{Protocol: "tcp", Port: 8080}), forced, unasked)
	if suspects := policy.Suspects(s.Snapshot, s.inputs, s.Taken, false); len(suspects) != 2 || suspects[1].ID != sample.ID(2) {
		t.Error(suspects)
	}
}

func TestTheAdviceForABrokenPath(t *testing.T) {
	cases{
		"a repair":     {steps(reloaded), "reaper sweep --repair-networks ID"},
		"unguarded":    {steps(reloaded, guardNoted), "reaper sweep --repair-networks --force ID"},
		"a dead veth":  {steps(reloaded, ownNamespace, lacking(inventory.PartInterface)), "nomad alloc stop ID / alloc-lifecycle"},
		"a drop ahead": {steps(reloaded, lacking(inventory.PartPorts, inventory.PartReached)), "reaper sweep --repair-networks --force ID"},
	}.check(t, (*scene).advice)
}

func TestWhatIsNotedOfTheFirewall(t *testing.T) {
	emptied := func(s *scene) { s.Firewall.AdminRules = map[string][]string{adminChain: nil} }
	native := func(fact inventory.Fact) step {
		return network(func(n *inventory.Network) { n.Path.NativeMasquerade = fact })
	}
	nativeNoted := func(s *scene) { s.inputs.Notes.Firewall.NativeMasquerade = map[string]inventory.Fact{"nomad": yes} }
	cases{
		"rules that are there":    {steps(healthy, guardThere), "1 map[]"},
		"wiped with the rest":     {steps(reloaded, guardNoted, emptied), "1 map[]"},
		"half of them back":       {steps(reloaded, twoGuardsNoted, guardThere), "2 map[]"},
		"one deleted on purpose":  {steps(healthy, twoGuardsNoted, guardThere), "1 map[]"},
		"taken away on purpose":   {steps(healthy, guardNoted, emptied), "0 map[]"},
		"not read":                {steps(healthy, guardNoted), "1 map[]"},
		"a back end that is seen": {steps(healthy, nativeNoted, native(no)), "0 map[nomad:no]"},
		"one that is flushed":     {steps(reloaded, nativeNoted), "0 map[nomad:yes]"},
	}.check(t, func(s *scene, _ *testing.T) string {
		notes, _ := policy.Remember(s.inputs.Notes, s.Snapshot, s.inputs, s.decide())
		return fmt.Sprint(len(notes.Firewall.AdminRules[adminChain]), notes.Firewall.NativeMasquerade)
	})
}

func TestPrestartTakesAYoungPauseContainerThatHasLostItsNetwork(t *testing.T) {
	deployed := func(s *scene) {
		rebooted(s)
		without("web")(s)
		s.Containers[0].Created, s.Networks[0].Created = sample.Ago(5*time.Second), sample.Ago(4*time.Second)
	}
	cases{
		"after a restart of Docker": {steps(deployed), "pause:+unwired network:+unwired"},
		"newer than that network":   {steps(deployed, network(func(n *inventory.Network) { n.Created = sample.Ago(time.Hour) })), "pause:young network:pause-kept"},
		"with none yet":             {steps(deployed, without("network")), "pause:young"},
	}.check(t, (*scene).containerFates)
}

func TestTheAdviceListsRulesWithTheProgramThatShowsThem(t *testing.T) {
	native := ruleSet(func(r *inventory.RuleSet) { r.NativeTable = "cni_hostport" })
	anothers := ruleSet(func(r *inventory.RuleSet) { r.AgentsNetwork = false })
	cases{
		"iptables": {steps(staleRules, anothers), "iptables-save -t nat | grep ID"},
		"nftables": {steps(staleRules, anothers, native), "nft list ruleset | grep ID"},
	}.check(t, (*scene).advice)
}
