package policy_test

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"reaper/internal/inventory"
	"reaper/internal/inventory/sample"
	"reaper/internal/policy"
)

// The tests here are of the two rules that touch an allocation which the servers still want.

// oldCopy is a running allocation that the servers await on an old node ID, with a replacement here.
func oldCopy(s *scene) {
	taskOnly(s)
	running(s)
	servers("run", "unknown", "running")(s)
	record(func(a *inventory.Allocation) { a.NodeID, a.Name, a.CreateIndex = "old", "shop.web[0]", 10 })(s)
	newer := sample.Allocation(sample.ID(2), "run", "running", "running")
	newer.Name, newer.CreateIndex = "shop.web[0]", 20
	s.Listed[newer.ID] = newer
	s.Containers = append(s.Containers, sample.Task(newer.ID, "web", inventory.Docker, "running"))
}

func replacement(change func(*inventory.Allocation)) step {
	return func(s *scene) {
		a := s.Listed[sample.ID(2)]
		change(&a)
		s.Listed[a.ID] = a
	}
}

func TestSuperseded(t *testing.T) {
	withTask := func(name string, task inventory.Task) step {
		return replacement(func(a *inventory.Allocation) { a.Tasks[name] = task })
	}
	execTask := inventory.Task{Driver: "exec", State: "running", Started: sample.Ago(time.Hour)}
	pending := func(jobType string, nodeReady inventory.Fact) step {
		return witnesses(func(w *inventory.Witnesses) {
			w.Allocation.Status, w.Allocation.JobType, w.NodeReady = "pending", jobType, nodeReady
		})
	}
	const goes, stays, reported = "web:+superseded", "web:live", "web:live disconnected-copy"
	cases{
		"replaced here":               {steps(oldCopy), goes},
		"a prestart task has ended":   {steps(oldCopy, withTask("init", inventory.Task{Hook: "prestart", State: "dead"})), goes},
		"no replacement here":         {steps(oldCopy, func(s *scene) { clear(s.Listed) }), reported},
		"another index":               {steps(oldCopy, replacement(func(a *inventory.Allocation) { a.Name = "shop.web[1]" })), reported},
		"another job":                 {steps(oldCopy, replacement(func(a *inventory.Allocation) { a.Job.ID = "other" })), reported},
		"another namespace":           {steps(oldCopy, replacement(func(a *inventory.Allocation) { a.Job.Namespace = "other" })), reported},
		"an older one":                {steps(oldCopy, replacement(func(a *inventory.Allocation) { a.CreateIndex = 5 })), reported},
		"one on another node":         {steps(oldCopy, replacement(func(a *inventory.Allocation) { a.NodeID = "other" })), reported},
		"one that is told to stop":    {steps(oldCopy, replacement(func(a *inventory.Allocation) { a.Desired = "stop" })), reported},
		"one that is cut off":         {steps(oldCopy, replacement(func(a *inventory.Allocation) { a.Status = "unknown" })), reported},
		"a main task is yet to start": {steps(oldCopy, withTask("db", inventory.Task{State: "pending"})), reported},
		"only a prestart task":        {steps(oldCopy, withTask("web", inventory.Task{Hook: "prestart", State: "running", Started: sample.Ago(time.Hour)})), reported},
		"started within the grace":    {steps(oldCopy, withTask("web", inventory.Task{State: "running", Started: sample.Ago(time.Second)})), stays},
		"its container has exited":    {steps(oldCopy, func(s *scene) { s.Containers[1].State = inventory.StateExited }), reported},
		"its container is missing":    {steps(oldCopy, func(s *scene) { s.Containers = s.Containers[:1] }), reported},
		"its task needs no container": {steps(oldCopy, func(s *scene) { s.Containers = s.Containers[:1] }, withTask("web", execTask)), goes},
		"no names":                    {steps(oldCopy, record(func(a *inventory.Allocation) { a.Name = "" }), replacement(func(a *inventory.Allocation) { a.Name = "" })), reported},
		"a system job's, pending":     {steps(oldCopy, pending("system", no)), goes},
		"on a node not yet missed":    {steps(oldCopy, pending("system", yes)), reported},
		"on a node not asked about":   {steps(oldCopy, pending("system", unknown)), reported},
		"a service's, pending":        {steps(oldCopy, pending("service", no)), reported},
		"running on the old node":     {steps(oldCopy, record(func(a *inventory.Allocation) { a.Status = "running" })), stays},
		"unknown on this node":        {steps(oldCopy, record(func(a *inventory.Allocation) { a.NodeID = sample.NodeID })), stays},
		"tracked":                     {steps(oldCopy, tracked(yes)), stays},
		"client unknown":              {steps(oldCopy, tracked(unknown)), stays},
		"an engine silent":            {steps(oldCopy, fail(inventory.SourcePodman)), stays},
		"a task not proved ours":      {steps(oldCopy, sibling("z", inventory.Docker, "running"), container("z", func(c *inventory.Container) { c.AllocBinds = nil })), stays},
	}.check(t, func(s *scene, t *testing.T) string {
		return strings.TrimSpace(strings.Fields(s.fates(t))[0] + " " + s.codes(t))
	})
}

// onPort gives the allocation and its replacement one port, which the old one's network forwards.
func onPort(s *scene) {
	record(func(a *inventory.Allocation) { a.Ports = []int{8080} })(s)
	replacement(func(a *inventory.Allocation) { a.Ports = []int{8080} })(s)
	s.Networks = newScene(network(func(n *inventory.Network) { n.Ports, n.HasRules = []int{8080}, true })).Networks
}

func TestOldCopiesThatStayAreReported(t *testing.T) {
	says := func(desired inventory.Desired, status inventory.Status) step {
		return record(func(a *inventory.Allocation) { a.Desired, a.Status = desired, status })
	}
	onThisNode := record(func(a *inventory.Allocation) { a.NodeID = sample.NodeID })
	justChanged := record(func(a *inventory.Allocation) { a.Modified = sample.Now() })
	exited := web(func(c *inventory.Container) { c.State, c.Finished = inventory.StateExited, sample.Now() })
	bridged := record(func(a *inventory.Allocation) { a.Attached = true })
	unlisted := record(func(a *inventory.Allocation) { a.Ports = nil })
	poststop := task(func(t *inventory.Task) { t.Hook = "poststop" })
	asProcess := func(ports ...int) step {
		return func(s *scene) {
			without("network")(s)
			s.Containers = s.Containers[1:]
			record(func(a *inventory.Allocation) { a.Tasks["web"] = inventory.Task{Driver: "raw_exec", State: "running"} })(s)
			traces(func(t *inventory.Traces) {
				t.Tasks = []inventory.ProcessTask{{Name: "web", Members: []inventory.Member{{Main: true}}, Ports: ports}}
			})(s)
		}
	}
	newerIsPending := func(started time.Time) step {
		return replacement(func(a *inventory.Allocation) {
			a.Status, a.Tasks["web"] = "pending", inventory.Task{State: "pending", Started: started}
		})
	}
	stranded := func(more ...step) []step { return append(steps(oldCopy, says("run", "pending")), more...) }
	unstopped := func(more ...step) []step {
		return append(steps(oldCopy, onPort, onThisNode, says("stop", "running"), tracked(yes)), more...)
	}
	cases{
		"pending on the old node":            {stranded(), "disconnected-copy"},
		"pending, with only its port":        {stranded(onPort, exited), "port-held disconnected-copy"},
		"pending, with a port it never took": {stranded(onPort, exited, without("network")), "disconnected-copy"},
		"pending, with nothing in the way":   {stranded(exited), "disconnected-copy"},
		"pending, and yet to be missed":      {stranded(func(s *scene) { s.Agent.Started = sample.Now() }), ""},
		"pending on this node":               {stranded(onThisNode), ""},
		"pending and tracked":                {stranded(tracked(yes)), ""},
		"not stopped":                        {unstopped(), "port-held"},
		"not stopped, on the host's ports":   {unstopped(without("network")), "port-held"},
		"lost, and not stopped":              {unstopped(says("stop", "lost")), "port-held"},
		"just told to stop":                  {unstopped(justChanged), ""},
		"still wanted":                       {unstopped(says("run", "running")), ""},
		"wanted by the node's list":          {unstopped(func(s *scene) { s.Listed[s.id] = sample.Allocation(s.id, "run", "running", "running") }), ""},
		"not tracked, until it has gone":     {unstopped(tracked(no)), "port-held"},
		"of a client that cannot be read":    {unstopped(tracked(unknown)), "port-held"},
		"its tasks have ended":               {unstopped(exited), "port-held"},
		"a reboot has taken its rules":       {unstopped(exited, network(func(n *inventory.Network) { n.HasRules = false })), "not-stopped"},
		"the newer one has another port":     {unstopped(replacement(func(a *inventory.Allocation) { a.Ports = []int{9090} })), "not-stopped"},
		"the newer one waits for it":         {unstopped(newerIsPending(time.Time{})), "not-stopped"},
		"the newer one fails on the port":    {unstopped(newerIsPending(sample.Now())), "port-held"},
		"a port that only its network has":   {unstopped(bridged, unlisted), "port-held"},
		"its network is released":            {unstopped(bridged, without("network")), "not-stopped"},
		"a poststop task":                    {unstopped(poststop, without("network")), ""},
		"a poststop task in its network":     {unstopped(poststop, bridged), "port-held"},
		"a process that was given the port":  {unstopped(asProcess()), "port-held"},
		"a poststop process":                 {unstopped(asProcess(), poststop), ""},
		"a process that listens":             {unstopped(asProcess(8080), unlisted), "port-held"},
		"one that listens in its network":    {unstopped(asProcess(8080), bridged), "not-stopped"},
		"the newer one is told to stop too":  {unstopped(replacement(func(a *inventory.Allocation) { a.Desired = "stop" })), "not-stopped"},
	}.check(t, (*scene).codes)
}

// restarted is a healthy allocation a minute after a restart of Docker.
func restarted(s *scene) {
	healthy(s)
	s.Booted, s.inputs.RepairNetworks = sample.Ago(48*time.Hour), true
	pause(func(c *inventory.Container) { c.Namespace.Wired, c.Started = no, sample.Ago(time.Minute) })(s)
	network(func(n *inventory.Network) { n.Namespace, n.Leased = inventory.Namespace{Exists: no}, yes })(s)
}

func begun(s *scene) {
	pause(func(c *inventory.Container) { c.Namespace.Wired = yes })(s)
	network(func(n *inventory.Network) { n.RepairBegun, n.Namespace, n.Created = true, sample.Wired(), sample.Now() })(s)
}

func TestRepair(t *testing.T) {
	second := func(leased inventory.Fact) step {
		return func(s *scene) {
			n := s.Networks[0]
			n.File, n.Interface, n.Leased, n.RepairBegun, n.Namespace = "second", "eth1", leased, false, inventory.Namespace{Exists: no}
			n.Created = sample.Ago(time.Hour)
			s.Networks = append(s.Networks, n)
		}
	}
	const acts, never = "+lost-interface", "unrepairable"
	cases{
		"after a restart":           {steps(restarted), acts},
		"the task is yet to return": {steps(restarted, without("web"), record(func(a *inventory.Allocation) { a.Status = "pending" })), acts},
		"a task on the host's":      {steps(restarted, web(func(c *inventory.Container) { c.NetworkMode, c.Namespace.Inode = "host", 1 })), acts},
		"cut short":                 {steps(restarted, begun), acts},
		"cut short between two":     {steps(restarted, begun, second(yes)), acts + " " + acts},
		"healthy":                   {steps(healthy, switchedOn), ""},
		"being set up":              {steps(restarted, network(func(n *inventory.Network) { n.HalfMade = true })), ""},
		"being torn down":           {steps(restarted, record(func(a *inventory.Allocation) { a.Desired = "stop" }), listed), ""},
		"before the agent":          {steps(restarted, inputs(func(r *policy.Inputs) { r.Prestart = true })), ""},
		"switched off":              {steps(restarted, inputs(func(r *policy.Inputs) { r.RepairNetworks = false })), "switched-off"},
		"kept by job":               {steps(restarted, keeping("shop")), acts},
		"kept by task":              {steps(restarted, keeping("web")), acts},
		"kept by label":             {steps(restarted, web(func(c *inventory.Container) { c.KeepLabel = true })), acts},
		"the firewall unread":       {steps(restarted, fail(inventory.SourceFirewall)), "unverified"},
		"forwarding is off":         {steps(restarted, lacking(inventory.PartRouting)), never},
		"its lease unknown":         {steps(restarted, network(func(n *inventory.Network) { n.Leased = unknown })), never},
		"paused":                    {steps(restarted, func(s *scene) { s.Paused = yes }), "paused"},
		"stopped since the list":    {steps(restarted, record(func(a *inventory.Allocation) { a.Desired = "stop" })), "unverified"},
		"on another node":           {steps(restarted, record(func(a *inventory.Allocation) { a.NodeID = "other" })), "unverified"},
		"untracked":                 {steps(restarted, tracked(no)), "unverified"},
		"on the list's word":        {steps(restarted, unasked), "unverified"},
		"processes unread":          {steps(restarted, traces(func(t *inventory.Traces) { t.Scanned = false })), "unverified"},
		"the pause just started":    {steps(restarted, pause(func(c *inventory.Container) { c.Started = sample.Ago(9 * time.Second) })), "young"},
		"the agent just started":    {steps(restarted, func(s *scene) { s.Agent.Started = sample.Ago(9 * time.Second) }), "young"},
		"the agent is stopped":      {steps(restarted, func(s *scene) { s.Agent.Running = no }), "young"},
		"from before the boot":      {steps(restarted, func(s *scene) { s.Booted = sample.Ago(2 * time.Minute) }), never},
		"its namespace is there":    {steps(restarted, network(func(n *inventory.Network) { n.Namespace = sample.Wired() })), never},
		"newer than the pause":      {steps(restarted, network(func(n *inventory.Network) { n.Created = sample.Ago(30 * time.Second) })), acts},
		"the boot's time unknown":   {steps(restarted, func(s *scene) { s.Booted = time.Time{} }), never},
		"a damaged entry":           {steps(restarted, network(func(n *inventory.Network) { n.Damage = "empty" })), never},
		"the pause unseen":          {steps(restarted, without("web"), pause(func(c *inventory.Container) { c.Namespace.Inode = 0 })), never},
		"no lease":                  {steps(restarted, network(func(n *inventory.Network) { n.Leased = no })), never},
		"one of two has no lease":   {steps(restarted, second(no)), never + " " + never},
		"a plugin is missing":       {steps(restarted, network(func(n *inventory.Network) { n.MissingForRepair = []string{"static"} })), never},
		"a task in the old one":     {steps(restarted, web(func(c *inventory.Container) { c.Namespace.Inode++ })), never},
		"an exec task in the old":   {steps(restarted, process(inventory.Process{PID: 9, MountNS: 9})), never},
		"an engine silent":          {steps(restarted, fail(inventory.SourcePodman)), never},
	}.check(t, func(s *scene, t *testing.T) string {
		var repairs []string
		for fate := range strings.FieldsSeq(s.fates(t)) {
			if reason, ok := strings.CutPrefix(fate, "repair:"); ok {
				repairs = append(repairs, reason)
			}
		}
		return strings.Join(repairs, " ")
	})
}

// The node's list may be older than the stop that has already taken the containers.
func TestARepairThatHasBegunIsAlwaysAskedAbout(t *testing.T) {
	cases{
		"its containers are gone": {steps(restarted, begun, func(s *scene) { s.Containers = nil }, record(func(a *inventory.Allocation) { a.Tasks = nil }), listed), "1"},
	}.check(t, func(s *scene, _ *testing.T) string {
		clear(s.Witnesses)
		return strconv.Itoa(len(policy.Suspects(s.Snapshot, s.inputs, s.Taken, false)))
	})
}

func TestARepairIsAdvisedWhereItWouldWork(t *testing.T) {
	off := inputs(func(r *policy.Inputs) { r.RepairNetworks = false })
	const repair, stop = "reaper sweep --repair-networks ID", "nomad alloc stop ID / alloc-lifecycle"
	cases{
		"switched off": {steps(restarted, off), repair},
		"cut short":    {steps(restarted, off, begun), repair},
		"no lease":     {steps(restarted, off, network(func(n *inventory.Network) { n.Leased = no })), stop},
		"kept":         {steps(restarted, off, keeping("shop")), repair},
	}.check(t, (*scene).advice)
}
