package policy_test

import (
	"testing"
	"time"

	"reaper/internal/inventory"
	"reaper/internal/inventory/sample"
	"reaper/internal/policy"
)

const (
	yes, no, unknown = inventory.Yes, inventory.No, inventory.Unknown

	allGo = "web:+forgotten pause:+forgotten network:+forgotten"
)

func TestVerdicts(t *testing.T) {
	recent := sample.Ago(30 * time.Second)
	cases{
		"gone and untracked":          {steps(), allGo},
		"running, gone and untracked": {steps(running), allGo},
		"gone but tracked":            {steps(tracked(yes)), "web:tracked pause:tracked network:tracked"},
		"gone, client unknown":        {steps(taskOnly, tracked(unknown)), "web:unverified"},
		"no answer":                   {steps(taskOnly, answer(inventory.NoAnswer)), "web:unverified"},
		"hidden":                      {steps(taskOnly, answer(inventory.Hidden)), "web:unverified"},
		"no node list":                {steps(taskOnly, func(s *scene) { s.Listed = nil }), "web:unverified"},

		"live and untracked":     {steps(running, servers("run", "running", "running")), "web:live pause:live network:live"},
		"pending":                {steps(taskOnly, servers("run", "pending", "pending")), "web:live"},
		"disconnected":           {steps(taskOnly, servers("run", "unknown", "running")), "web:live"},
		"live in the list alone": {steps(taskOnly, running, wanted, answer(inventory.Gone), tracked(no)), "web:live"},
		"ended in the list alone": {
			steps(taskOnly, servers("stop", "complete", "dead"), listed, answer(inventory.NoAnswer)), "web:unverified",
		},
		"a status never heard of": {steps(taskOnly, servers("run", "hibernating", "dead")), "web:unverified"},

		"lost and untracked":     {steps(taskOnly, running, servers("stop", "lost", "running")), "web:+forgotten"},
		"lost while wanted":      {steps(taskOnly, servers("run", "lost", "running")), "web:+forgotten"},
		"evicted and untracked":  {steps(taskOnly, running, servers("evict", "running", "running")), "web:+forgotten"},
		"lost and tracked":       {steps(taskOnly, running, servers("stop", "lost", "running"), tracked(yes)), "web:tracked"},
		"in its shutdown delay":  {steps(taskOnly, running, servers("stop", "pending", "pending"), tracked(yes)), "web:tracked"},
		"lost, every task dead":  {steps(taskOnly, servers("stop", "lost", "dead"), tracked(yes)), "web:tracked"},
		"finished and tracked":   {steps(servers("stop", "complete", "dead"), tracked(yes)), "web:+finished pause:+finished network:+finished"},
		"failed, client unknown": {steps(taskOnly, servers("run", "failed", "dead"), tracked(unknown)), "web:+finished"},
		"failed, a task still running with a finish time": {
			steps(taskOnly, running, servers("run", "failed", "running"), tracked(yes), task(func(t *inventory.Task) { t.Finished = sample.Ago(time.Hour) })),
			"web:tracked",
		},
		"failed with no task states": {
			steps(taskOnly, servers("run", "failed", "dead"), tracked(yes), record(func(a *inventory.Allocation) { a.Tasks = nil })), "web:tracked",
		},
		"finished at no known time": {
			steps(taskOnly, servers("run", "failed", "dead"), tracked(yes), record(func(a *inventory.Allocation) { a.Modified = time.Time{} })), "web:tracked",
		},
		"a task died within the grace": {
			steps(taskOnly, servers("stop", "complete", "dead"), tracked(yes), task(func(t *inventory.Task) { t.Finished = recent })), "web:tracked",
		},

		"forced, client unknown":     {steps(tracked(unknown), forced), allGo},
		"forced but tracked":         {steps(taskOnly, tracked(yes), here, forced), "web:tracked"},
		"forced past a stale key":    {steps(taskOnly, tracked(yes), forced), "web:+forgotten"},
		"forced, the agent just up":  {steps(taskOnly, tracked(yes), forced, func(s *scene) { s.Agent.Started = recent }), "web:tracked"},
		"forced, tracked and lost":   {steps(taskOnly, servers("stop", "lost", "running"), tracked(yes), forced), "web:tracked"},
		"forced, directories unread": {steps(taskOnly, tracked(yes), forced, fail(inventory.SourceHost)), "web:tracked"},
		"forced with no node ID":     {steps(taskOnly, forced, func(s *scene) { s.Listed, s.Agent.NodeID = nil, "" }), "web:+forgotten"},
		"forced with no list":        {steps(taskOnly, forced, func(s *scene) { s.Listed = nil }), "web:unverified"},
		"forced but live":            {steps(taskOnly, running, servers("run", "running", "running"), tracked(unknown), forced), "web:live"},
		"forced with no answer":      {steps(taskOnly, answer(inventory.NoAnswer), forced), "web:unverified"},
		"forced with no allocations": {steps(taskOnly, tracked(unknown), inputs(func(r *policy.Inputs) { r.Force = true })), "web:unverified"},
		"narrowed to another":        {steps(inputs(func(r *policy.Inputs) { r.Only = []inventory.AllocID{sample.ID(2)} })), ""},
	}.check(t, (*scene).containerFates)
}

func TestStuck(t *testing.T) {
	stopping := servers("stop", "running", "running")
	hook := func(name string, sidecar bool) step {
		return task(func(t *inventory.Task) { t.Hook, t.Sidecar = name, sidecar })
	}
	killing := task(func(t *inventory.Task) { t.Killing = true })
	kind := func(name string) step { return record(func(a *inventory.Allocation) { a.JobType = name }) }
	cases{
		"a wanted service":                {steps(wanted), "web:+stuck pause:live network:live"},
		"a system job":                    {steps(taskOnly, wanted, kind("system")), "web:+stuck"},
		"prestart beside a running agent": {steps(taskOnly, wanted, func(s *scene) { s.inputs.Prestart = true }), "web:live"},
		"a sidecar":                       {steps(taskOnly, wanted, hook("prestart", true)), "web:+stuck"},
		"stopping":                        {steps(stopping, tracked(yes)), "web:+stuck pause:tracked network:tracked"},
		"stopping and pending":            {steps(taskOnly, servers("stop", "pending", "pending"), tracked(yes)), "web:+stuck"},
		"a stopping batch":                {steps(taskOnly, stopping, tracked(yes), kind("batch"), killing), "web:+stuck"},
		"not before the client has heard": {steps(taskOnly, stopping, tracked(yes), kind("batch")), "web:tracked"},
		"not a wanted batch being killed": {steps(taskOnly, wanted, kind("batch"), killing), "web:live"},
		"despite keep-exited":             {steps(taskOnly, wanted, func(s *scene) { s.Agent.KeepsExited = []inventory.Engine{inventory.Docker} }), "web:+stuck"},
		"despite a blocked network":       {steps(wanted, network(func(n *inventory.Network) { n.Damage = "empty" })), "web:+stuck pause:live network:live"},
		"not while waiting to restart":    {steps(taskOnly, wanted, task(func(t *inventory.Task) { t.State = "pending" })), "web:live"},
		"not a task that Nomad saw end":   {steps(taskOnly, servers("stop", "running", "dead"), tracked(yes)), "web:tracked"},
		"not without the node's list":     {steps(taskOnly, wanted, func(s *scene) { s.Listed = nil }), "web:live"},
		"not for a wish never heard of":   {steps(taskOnly, servers("hibernate", "running", "running"), tracked(yes)), "web:unverified"},
		"not a wanted batch":              {steps(taskOnly, wanted, kind("batch")), "web:live"},
		"not a wanted sysbatch":           {steps(taskOnly, wanted, kind("sysbatch")), "web:live"},
		"not a prestart task":             {steps(taskOnly, wanted, hook("prestart", false)), "web:live"},
		"not a poststop task":             {steps(taskOnly, stopping, tracked(yes), hook("poststop", false), killing), "web:tracked"},
		"not a task the job lacks":        {steps(taskOnly, wanted, task(func(t *inventory.Task) { t.Driver = "" })), "web:live"},
		"not while cut off":               {steps(taskOnly, servers("stop", "lost", "running"), tracked(yes)), "web:tracked"},
		"not on another node":             {steps(taskOnly, wanted, record(func(a *inventory.Allocation) { a.NodeID = "other" })), "web:live"},
		"not unless tracked":              {steps(taskOnly, wanted, tracked(unknown)), "web:live"},
		"not on the list's word":          {steps(taskOnly, wanted, unasked), "web:live"},
		"not with the agent down":         {steps(taskOnly, wanted, func(s *scene) { s.Agent.Running = no }), "web:live"},
		"not with the agent just up":      {steps(taskOnly, wanted, func(s *scene) { s.Agent.Started = sample.Ago(time.Minute) }), "web:live"},
		"not with no agent start time":    {steps(taskOnly, wanted, func(s *scene) { s.Agent.Started = time.Time{} }), "web:live"},
		"not just after the exit":         {steps(taskOnly, wanted, web(func(c *inventory.Container) { c.Finished = sample.Ago(time.Minute) })), "web:live"},
		"not with no exit time":           {steps(taskOnly, wanted, web(func(c *inventory.Container) { c.Finished = time.Time{} })), "web:live"},
		"not one that runs again":         {steps(taskOnly, wanted, web(func(c *inventory.Container) { c.State = "running" })), "web:live"},
		"not one that is being started":   {steps(taskOnly, wanted, web(func(c *inventory.Container) { c.State = "created" })), "web:live"},
		"not one that is to be kept":      {steps(taskOnly, wanted, keeping("web")), "web:keep-pattern"},
	}.check(t, (*scene).containerFates)
}

func TestHolds(t *testing.T) {
	young := func(c *inventory.Container) { c.Created = sample.Ago(30 * time.Second) }
	label := func(c *inventory.Container) { c.KeepLabel = true }
	gcOff := func(s *scene) { s.Agent.KeepsExited = []inventory.Engine{inventory.Docker} }
	retain := func(d time.Duration) step { return inputs(func(r *policy.Inputs) { r.KeepExited = &d }) }
	csi := func(mounted inventory.Fact) step {
		return web(func(c *inventory.Container) { c.CSIRoots, c.CSIMounted = []string{"/csi/node/ebs"}, mounted })
	}
	budget := func(n int) step { return inputs(func(r *policy.Inputs) { r.MaxStops = n }) }
	seen := func(ago time.Duration) step {
		return inputs(func(r *policy.Inputs) {
			r.Daemon, r.Sightings = true, map[string]time.Time{"web@00000001": sample.Ago(ago)}
		})
	}
	joins := func(name, other string) step {
		return container(name, func(c *inventory.Container) { c.DependsOn = []string{other + "@00000001"} })
	}
	charged := func(key string) step {
		return inputs(func(r *policy.Inputs) { r.Charged = map[string]time.Time{key: sample.Now()} })
	}
	retryIn := func(wait time.Duration) step {
		return func(s *scene) {
			s.inputs.Failures = map[inventory.AllocID]policy.Failure{s.id: {RetryAt: s.Taken.Add(wait)}}
		}
	}
	nameless := func(s *scene) {
		taskOnly(s)
		s.Containers[0].Job = inventory.Job{}
	}
	const followers = " pause:tasks-kept network:tasks-kept"
	cases{
		"a young running task": {steps(running, web(young)), "web:young" + followers},
		"a young pause":        {steps(pause(young)), "web:network-kept pause:young network:pause-kept"},
		"no creation time":     {steps(taskOnly, web(func(c *inventory.Container) { c.Created = time.Time{} })), "web:unverified"},
		"an uninspected task":  {steps(web(func(c *inventory.Container) { c.Inspected = false })), "web:unverified" + followers},

		"a label on a running task": {steps(running, web(label)), "web:keep-label" + followers},
		"a label on an exited task": {steps(web(label)), "web:keep-label pause:+forgotten network:+forgotten"},
		"a container's name":        {steps(taskOnly, keeping("x", "web-0000*")), "web:keep-pattern"},
		"a task's name":             {steps(running, keeping("web")), "web:keep-pattern" + followers},
		"a forgotten job's name":    {steps(keeping("sh*")), "web:keep-pattern pause:keep-pattern network:keep-pattern"},
		"a periodic job's parent": {
			steps(taskOnly, keeping("backup"), web(func(c *inventory.Container) { c.Job.Name = "backup/periodic-1700000000" })), "web:keep-pattern",
		},
		"an allocation's short ID":          {steps(keeping("00000001")), "web:keep-pattern pause:keep-pattern network:keep-pattern"},
		"a container's short ID":            {steps(taskOnly, keeping("web@0000")), "web:keep-pattern"},
		"too short for an ID":               {steps(keeping("000")), allGo},
		"the shell's negation":              {steps(taskOnly, keeping("[!x]hop")), "web:keep-pattern"},
		"a job that the servers could name": {steps(nameless, keeping("shop"), fail(inventory.SourceNomad)), "web:unverified"},
		"a job that nobody can name":        {steps(nameless, keeping("shop")), "web:+forgotten"},
		"no name, and no pattern":           {steps(nameless, fail(inventory.SourcePodman)), "web:+forgotten"},
		"another job, an engine silent":     {steps(keeping("db"), fail(inventory.SourcePodman)), allGo},
		"live comes before any hold":        {steps(running, wanted, keeping("shop")), "web:live pause:live network:live"},
		"a pattern that does not match":     {steps(keeping("db*")), allGo},
		"a pattern that does not parse":     {steps(taskOnly, keeping("[")), "web:keep-pattern"},
		"a job that a silent engine could name": {
			steps(without("web"), keeping("shop"), fail(inventory.SourcePodman), traces(func(t *inventory.Traces) { t.Directory = "/d" })),
			"pause:unverified network:unverified",
		},

		"gc off":                    {steps(gcOff), "web:keep-exited pause:+forgotten network:+forgotten"},
		"gc off, the other engine":  {steps(taskOnly, gcOff, without("web"), sibling("db", inventory.Podman, "exited")), "db:+forgotten"},
		"gc off, a stopped pause":   {steps(gcOff, pause(func(c *inventory.Container) { c.State = "exited" })), "web:keep-exited pause:+forgotten network:+forgotten"},
		"gc off, still running":     {steps(gcOff, running), allGo},
		"gc off, overridden":        {steps(gcOff, retain(0)), allGo},
		"gc off, stopped by reaper": {steps(gcOff, inputs(func(r *policy.Inputs) { r.Stopped = map[string]bool{"web@00000001": true} })), allGo},
		"within keep-exited":        {steps(taskOnly, retain(45*time.Minute)), "web:keep-exited"},
		"past keep-exited":          {steps(taskOnly, retain(15*time.Minute)), "web:+forgotten"},

		"a plugin with volumes":   {steps(running, csi(yes)), "web:csi-mounted" + followers},
		"a plugin, mounts unread": {steps(running, csi(unknown)), "web:csi-mounted" + followers},
		"a plugin with none":      {steps(running, csi(no)), allGo},
		"an exited plugin":        {steps(csi(yes)), allGo},

		"the brake":               {steps(running, budget(0)), "web:brake" + followers},
		"the brake spares exited": {steps(budget(0)), allGo},
		"the brake takes all or none": {
			steps(taskOnly, running, sibling("db", inventory.Podman, "running"), sibling("init", inventory.Docker, "exited"), budget(1)),
			"db:brake init:+forgotten web:brake",
		},
		"the brake is shared": {
			steps(taskOnly, running, budget(1), func(s *scene) { sample.AddOrphan(s.Snapshot, sample.ID(2), "running") }),
			"web:+forgotten web:brake" + followers,
		},
		"only orphans are watched": {steps(taskOnly, running, tracked(yes), seen(0)), "web:tracked"},
		"never seen before":        {steps(running, inputs(func(r *policy.Inputs) { r.Daemon, r.Sightings = true, map[string]time.Time{} })), "web:unconfirmed" + followers},
		"seen for half the grace":  {steps(running, seen(30*time.Second)), "web:unconfirmed" + followers},
		"seen for the grace":       {steps(running, seen(61*time.Second)), allGo},
		"exited needs no watch":    {steps(seen(0)), allGo},

		"paused":                       {steps(func(s *scene) { s.Paused = yes }), "web:paused pause:paused network:paused"},
		"paused, with nothing to hold": {steps(taskOnly, tracked(yes), func(s *scene) { s.Paused = yes }), "web:tracked"},
		"pause unknown":                {steps(taskOnly, func(s *scene) { s.Paused = unknown }), "web:unverified"},

		"a chain of dependants": {
			steps(taskOnly, running, sibling("a", inventory.Docker, "running"), sibling("z", inventory.Docker, "running"),
				joins("z", "web"), joins("web", "a"), container("z", label)),
			"a:in-use web:in-use z:keep-label",
		},
		"a dependant that the brake holds": {
			steps(taskOnly, sibling("z", inventory.Docker, "running"), joins("z", "web"), budget(0)), "web:in-use z:brake",
		},
		"a task held for its dependant keeps its network": {
			steps(without("web"), sibling("a", inventory.Podman, "running"), sibling("z", inventory.Podman, "exited"), joins("z", "a"), container("z", label)),
			"a:in-use z:keep-label" + followers,
		},
		"a stranger has joined the task":  {steps(running, stranger("web", "running")), "stranger:not-nomad web:in-use" + followers},
		"a stranger has joined the pause": {steps(here, stranger("pause", "running")), "stranger:not-nomad web:+forgotten pause:in-use network:pause-kept"},
		"a stranger that has stopped":     {steps(running, stranger("web", "exited")), "stranger:not-nomad " + allGo},
		"a stranger that may have joined": {
			steps(running, stranger("none", "running"), container("stranger", func(c *inventory.Container) { c.LinksRead = false })),
			"stranger:not-nomad web:unverified pause:unverified network:tasks-kept",
		},
		"another allocation has joined it": {
			steps(taskOnly, running, func(s *scene) {
				other := sample.Task(sample.ID(2), "web", inventory.Docker, "running")
				other.DependsOn = []string{"web@00000001"}
				s.Containers, s.Listed[sample.ID(2)] = append(s.Containers, other), sample.Allocation(sample.ID(2), "run", "running", "running")
			}),
			"web:in-use web:live",
		},
		"the brake counts earlier stops": {steps(taskOnly, running, budget(1), charged("other")), "web:brake"},
		"another try at a stop is free":  {steps(taskOnly, running, budget(1), charged("web@00000001")), "web:+forgotten"},
		"the brake goes first to a port's shadow": {
			steps(taskOnly, running, budget(1), func(s *scene) {
				sample.AddOrphan(s.Snapshot, sample.ID(2), "running")
				live := sample.Allocation(sample.ID(3), "run", "pending", "pending")
				live.Ports, s.Networks[0].Ports = []int{80}, []int{80}
				s.Listed[live.ID] = live
			}),
			"web:brake " + allGo,
		},
		"another pass is at it":     {steps(inputs(func(r *policy.Inputs) { r.Busy = map[inventory.AllocID]bool{sample.ID(1): true} })), "web:busy pause:busy network:busy"},
		"backing off":               {steps(retryIn(time.Second)), "web:retry-later pause:retry-later network:retry-later"},
		"due for another try":       {steps(retryIn(-time.Second)), allGo},
		"a dependant that goes too": {steps(taskOnly, sibling("z", inventory.Docker, "running"), joins("z", "web")), "web:+forgotten z:+forgotten"},
		"a stopped dependant on Docker": {
			steps(taskOnly, sibling("z", inventory.Docker, "exited"), joins("z", "web"), container("z", label)), "web:+forgotten z:keep-label",
		},
		"a stopped dependant on Podman": {
			steps(taskOnly, without("web"), sibling("a", inventory.Podman, "exited"), sibling("z", inventory.Podman, "exited"), joins("z", "a"), container("z", label)),
			"a:in-use z:keep-label",
		},
		"an uninspected sibling": {
			steps(taskOnly, sibling("z", inventory.Docker, "running"), container("z", func(c *inventory.Container) { c.Inspected = false })),
			"web:in-use z:unverified",
		},
	}.check(t, (*scene).containerFates)
}

func TestNetworking(t *testing.T) {
	unwired := func(s *scene) {
		s.Networks[0].Namespace = inventory.Namespace{Exists: no}
		pause(func(c *inventory.Container) { c.Namespace.Wired = no })(s)
	}
	const inUse = "web:+forgotten pause:in-use network:in-use"
	const unverified = "web:+forgotten pause:unverified network:unverified"
	const blocked = "web:network-blocked pause:network-blocked network:network-blocked"
	cases{
		"only its own processes":         {steps(running, process(inventory.Process{MountNS: 1, InNamespace: true}), process(inventory.Process{MountNS: 2, InNamespace: true})), allGo},
		"an exec task in the namespace":  {steps(here, process(inventory.Process{MountNS: 9, InNamespace: true})), inUse},
		"a process of unknown container": {steps(here, process(inventory.Process{InNamespace: true})), inUse},
		"a sandbox inside its task":      {steps(running, process(inventory.Process{MountNS: 9, Container: "web@00000001", InNamespace: true})), allGo},
		"Docker may have its pause": {
			steps(without("web", "pause"), here, fail(inventory.SourceDocker), network(func(n *inventory.Network) { n.NamespacePath = "/run/docker/netns/1" })),
			"network:unverified",
		},
		"lone, and an engine silent":   {steps(without("web"), unwired, fail(inventory.SourcePodman)), "pause:unverified network:unverified"},
		"a group that has no pause":    {steps(without("web", "pause"), here, fail(inventory.SourceDocker)), "network:+forgotten"},
		"a bearer elsewhere":           {steps(process(inventory.Process{MountNS: 9})), allGo},
		"a bearer, an engine silent":   {steps(here, process(inventory.Process{MountNS: 9}), fail(inventory.SourcePodman)), inUse},
		"an engine silent":             {steps(fail(inventory.SourcePodman)), allGo},
		"processes unread":             {steps(here, traces(func(t *inventory.Traces) { t.Scanned = false })), unverified},
		"the namespace's path unknown": {steps(here, network(func(n *inventory.Network) { n.Namespace = inventory.Namespace{} })), unverified},
		"the pause's process unseen":   {steps(here, pause(func(c *inventory.Container) { c.Namespace = inventory.Namespace{} })), unverified},

		"in use, with no directory": {
			steps(running, process(inventory.Process{MountNS: 9, InNamespace: true})), "web:network-kept pause:in-use network:in-use",
		},
		"what cannot go leaves the brake to others": {
			steps(running, network(func(n *inventory.Network) { n.Damage = "empty" }), inputs(func(r *policy.Inputs) { r.MaxStops = 1 }),
				func(s *scene) { sample.AddOrphan(s.Snapshot, sample.ID(2), "running") }),
			blocked + " " + allGo,
		},

		"lone and wired":            {steps(without("web")), "pause:maybe-foreign network:maybe-foreign"},
		"a lone wired network":      {steps(without("web", "pause")), "network:maybe-foreign"},
		"lone, wiring unknown":      {steps(without("web", "network"), pause(func(c *inventory.Container) { c.Namespace.Wired = unknown })), "pause:maybe-foreign"},
		"lone and unwired":          {steps(without("web"), unwired), "pause:+forgotten network:+forgotten"},
		"lone with a directory":     {steps(without("web"), traces(func(t *inventory.Traces) { t.Directory = "/d" })), "pause:+forgotten network:+forgotten"},
		"lone but known to servers": {steps(without("web"), servers("stop", "lost", "running")), "pause:+forgotten network:+forgotten"},
		"lone and vouched for":      {steps(without("web"), forced), "pause:+forgotten network:+forgotten"},
		"another agent's task": {
			steps(unwired, web(func(c *inventory.Container) { c.AllocBinds[0] = "/other" + c.AllocBinds[0] })),
			"web:other-agent pause:tasks-kept network:tasks-kept",
		},
		"a pause that is a near miss": {steps(here, pause(func(c *inventory.Container) { c.NetworkMode = "host" })), "web:+forgotten pause:mismatch network:pause-kept"},

		"an unwired network that stays": {steps(unwired, pause(func(c *inventory.Container) { c.KeepLabel = true })), "web:+forgotten pause:keep-label network:pause-kept"},
		"a look-alike pause's process": {
			steps(here, without("network"), process(inventory.Process{MountNS: 9, InNamespace: true}), func(s *scene) {
				fake := sample.Pause(s.id)
				fake.ID, fake.Engine, fake.MountNS, fake.Inspected = "z@", inventory.Podman, 9, false
				s.Containers = append(s.Containers, fake)
			}),
			"web:+forgotten pause:in-use z:unverified",
		},
		"a whole network is never young": {steps(network(func(n *inventory.Network) { n.Created = sample.Now() })), allGo},
		"half made":                      {steps(network(func(n *inventory.Network) { n.HalfMade = true })), allGo},
		"being made": {
			steps(here, network(func(n *inventory.Network) { n.HalfMade, n.Created = true, sample.Now() })), "web:network-kept pause:network-kept network:young",
		},
		"plugins missing":      {steps(running, network(func(n *inventory.Network) { n.MissingPlugins = []string{"portmap"} })), blocked},
		"a damaged entry":      {steps(network(func(n *inventory.Network) { n.Damage, n.Namespace = "empty", inventory.Namespace{} })), blocked},
		"the cache unreadable": {steps(without("network"), fail(inventory.SourceCNI)), "web:unverified pause:unverified"},
	}.check(t, (*scene).containerFates)
}

func TestPrestart(t *testing.T) {
	const nothing = "web:tracked pause:tracked network:tracked"
	justMade := pause(func(c *inventory.Container) { c.Created = sample.Ago(30 * time.Second) })
	booted := func(ago time.Duration) step { return func(s *scene) { s.Booted = sample.Ago(ago) } }
	cases{
		"made just before the boot": {steps(rebooted, justMade, booted(10*time.Second)), "web:tracked pause:+unwired network:+unwired"},
		"made just after the boot":  {steps(rebooted, justMade, booted(50*time.Second)), "web:tracked pause:young network:pause-kept"},
		"made just before the boot, and the agent runs": {
			steps(rebooted, justMade, booted(10*time.Second), func(s *scene) { s.Agent.Running = yes }), "web:tracked pause:young network:tracked",
		},
		"a task made just before the boot": {
			steps(rebooted, tracked(no), web(func(c *inventory.Container) { c.Created = sample.Ago(30 * time.Second) }), booted(10*time.Second)),
			"web:young pause:+unwired network:+unwired",
		},

		"after a reboot":      {steps(rebooted), "web:tracked pause:+unwired network:+unwired"},
		"a stopped pause":     {steps(rebooted, pause(func(c *inventory.Container) { c.State, c.Namespace = "exited", inventory.Namespace{} })), "web:tracked pause:+unwired network:+unwired"},
		"a Podman group":      {steps(rebooted, without("pause"), traces(func(t *inventory.Traces) { t.Processes = nil })), "web:tracked network:+no-namespace"},
		"untracked":           {steps(rebooted, tracked(no)), "web:+untracked pause:+unwired network:+unwired"},
		"no state file":       {steps(rebooted, tracked(unknown)), "web:unverified pause:+unwired network:+unwired"},
		"live by the servers": {steps(rebooted, func(s *scene) { s.Listed = sample.Snapshot().Listed }, wanted), "web:live pause:+unwired network:+unwired"},

		"the servers' verdict comes first": {
			steps(rebooted, func(s *scene) { s.Listed = sample.Snapshot().Listed }, answer(inventory.Gone), tracked(no)), allGo,
		},
		"an exited task's process lingers": {steps(rebooted, web(func(c *inventory.Container) { c.MountNS = 2 }), process(inventory.Process{MountNS: 2})), nothing},
		"a task runs":                      {steps(rebooted, running), nothing},
		"an untracked task runs":           {steps(rebooted, running, tracked(no)), "web:unverified pause:unverified network:unverified"},
		"an exec task runs":                {steps(rebooted, process(inventory.Process{MountNS: 9})), nothing},
		"processes unread":                 {steps(rebooted, traces(func(t *inventory.Traces) { t.Scanned = false })), nothing},
		"an engine is silent":              {steps(rebooted, fail(inventory.SourcePodman)), nothing},
		"the agent runs":                   {steps(rebooted, func(s *scene) { s.Agent.Running = yes }), nothing},
		"the agent may run":                {steps(rebooted, func(s *scene) { s.Agent.Running = unknown }), nothing},
		"the pause is wired":               {steps(rebooted, pause(func(c *inventory.Container) { c.Namespace.Wired = yes })), "web:tracked pause:tracked network:pause-kept"},
		"its wiring is unknown":            {steps(rebooted, pause(func(c *inventory.Container) { c.Namespace.Wired = unknown })), "web:tracked pause:tracked network:pause-kept"},
		"the namespace is there":           {steps(rebooted, without("pause"), traces(func(t *inventory.Traces) { t.Processes = nil }), network(func(n *inventory.Network) { n.Namespace = sample.Wired() })), "web:tracked network:tracked"},
		"not in an ordinary pass":          {steps(rebooted, inputs(func(r *policy.Inputs) { r.Prestart = false })), "web:unverified pause:unverified network:unverified"},
		"the lease cannot be released": {
			steps(rebooted, network(func(n *inventory.Network) { n.MissingPlugins = []string{"bridge"} })),
			"web:tracked pause:network-blocked network:network-blocked",
		},
	}.check(t, (*scene).containerFates)
}

func TestTheEvidenceNamesAnotherNode(t *testing.T) {
	s := newScene(running, servers("run", "running", "running"), record(func(a *inventory.Allocation) { a.NodeID = "11111111-x" }))
	if got, want := s.decide().Allocations[0].Items[0].Evidence, "the servers say run/running on node 11111111, although this is node 99999999"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestADateInTheFutureNamesTheClock(t *testing.T) {
	s := newScene(web(func(c *inventory.Container) { c.Created = sample.Ago(-time.Hour) }))
	if got, want := s.decide().Allocations[0].Items[0].Evidence, "it is dated 1h0m0s in the future; check this host's clock"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestRecheckIsWhenAHoldRunsOut(t *testing.T) {
	recent := sample.Ago(20 * time.Second)
	cases{
		"nothing waits":                {steps(), "never"},
		"stuck, and not to be removed": {steps(wanted, record(func(a *inventory.Allocation) { a.JobType = "batch" })), "never"},
		"young":                        {steps(web(func(c *inventory.Container) { c.Created = recent })), "40s"},
		"just finished":                {steps(servers("stop", "complete", "dead"), tracked(yes), task(func(t *inventory.Task) { t.Finished = recent })), "40s"},
		"just exited":                  {steps(wanted, web(func(c *inventory.Container) { c.Finished = recent })), "1m40s"},
		"just seen":                    {steps(running, inputs(func(r *policy.Inputs) { r.Daemon, r.Sightings = true, map[string]time.Time{"web@00000001": recent} })), "40s"},
	}.check(t, func(s *scene, _ *testing.T) string {
		if at := s.decide().Recheck(); !at.IsZero() {
			return at.Sub(s.Taken).String()
		}
		return "never"
	})
}
