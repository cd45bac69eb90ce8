package policy_test

import (
	"slices"
	"testing"
	"time"

	"reaper/internal/inventory"
	"reaper/internal/inventory/sample"
	"reaper/internal/policy"
)

// bare is an orphan with no container or network: a directory with secrets, of which all is known.
func bare(s *scene) {
	without("web", "pause", "network")(s)
	files(s)
}

func files(s *scene) {
	here(s)
	traces(func(t *inventory.Traces) {
		t.TasksRead, t.UsersRead, t.NamespaceFile = true, true, no
		t.Contents.Secrets, t.Contents.Created, t.Contents.Tasks = []string{"/d/web/secrets"}, sample.Ago(72*time.Hour), []string{"web"}
	})(s)
}

func noDirectory(s *scene) { traces(func(t *inventory.Traces) { t.Directory = "" })(s) }

func logmon(s *scene) {
	traces(func(t *inventory.Traces) {
		t.Helpers = append(t.Helpers, sample.Helper(inventory.Logmon, 60))
		t.Users = append(t.Users, inventory.User{PID: 60, Use: inventory.UsesFIFO, Who: "logmon"})
	})(s)
}

// rawExec adds the running task "job", with its executor and its logmon.
func rawExec(s *scene) {
	logmon(s)
	traces(func(t *inventory.Traces) {
		t.Tasks, t.Helpers = append(t.Tasks, sample.ProcessTask("job", 50)), append(t.Helpers, sample.Helper(inventory.Executor, 49))
		t.Users = append(t.Users, inventory.User{PID: 50, Use: inventory.UsesFIFO, Who: "the task"})
	})(s)
}

func processTask(change func(*inventory.ProcessTask)) step {
	return traces(func(t *inventory.Traces) { change(&t.Tasks[0]) })
}

func user(u inventory.User) step {
	u.Who = "someone uses it"
	return traces(func(t *inventory.Traces) { t.Users = append(t.Users, u) })
}

func dirsAfter(wait time.Duration) step {
	return inputs(func(r *policy.Inputs) { r.RemoveDirsAfter = &wait })
}

func switchedOn(s *scene) {
	s.inputs.StopProcesses, s.inputs.RemoveSecrets, s.inputs.RepairNetworks = true, true, true
	dirsAfter(0)(s)
}

func successor(status inventory.Status, keepsDisk bool) step {
	return func(s *scene) {
		next := sample.Allocation(sample.ID(2), "run", status, "pending")
		next.Previous, next.KeepsDisk = s.id, keepsDisk
		s.Listed[next.ID] = next
	}
}

const (
	filesGo   = "secrets:+forgotten directory:+forgotten"
	filesStay = "secrets:tasks-kept directory:tasks-kept"
)

func TestProcesses(t *testing.T) {
	const followers = " helper:tasks-kept " + filesStay
	empty := processTask(func(p *inventory.ProcessTask) { p.Members = nil })
	cases{
		"switched on":          {steps(bare, rawExec, switchedOn), "process:+forgotten helper:+forgotten " + filesGo},
		"switched off":         {steps(bare, rawExec), "process:switched-off" + followers},
		"live in the list":     {steps(bare, rawExec, switchedOn, wanted), ""},
		"without the list":     {steps(bare, rawExec, switchedOn, func(s *scene) { s.Listed = nil }), ""},
		"live on another node": {steps(bare, rawExec, switchedOn, servers("run", "running", "running")), "process:live helper:live secrets:live directory:live"},
		"hidden":               {steps(bare, rawExec, switchedOn, noDirectory, answer(inventory.Hidden)), "process:unverified helper:unverified"},
		"tracked":              {steps(bare, rawExec, switchedOn, tracked(yes)), "process:tracked helper:tracked secrets:tracked directory:tracked"},
		"kept by its name":     {steps(bare, rawExec, switchedOn, keeping("job")), "process:keep-pattern helper:tasks-kept secrets:keep-pattern directory:keep-pattern"},
		"young":                {steps(bare, rawExec, switchedOn, processTask(func(p *inventory.ProcessTask) { p.Started = sample.Now() })), "process:young" + followers},
		"sheltering the agent": {steps(bare, rawExec, switchedOn, processTask(func(p *inventory.ProcessTask) { p.Protected = "the agent" })), "process:in-use" + followers},
		"under the brake":      {steps(bare, rawExec, switchedOn, inputs(func(r *policy.Inputs) { r.MaxStops = 0 })), "process:brake" + followers},
		"not yet seen twice":   {steps(bare, rawExec, switchedOn, inputs(func(r *policy.Inputs) { r.Daemon = true })), "process:unconfirmed" + followers},
		"paused": {
			steps(bare, rawExec, switchedOn, func(s *scene) { s.Paused = yes }), "process:paused helper:paused secrets:paused directory:paused",
		},
		"a network that cannot go keeps them": {
			steps(without("web", "pause"), files, rawExec, switchedOn, network(func(n *inventory.Network) { n.Damage = "empty" })),
			"process:network-blocked network:network-blocked helper:network-blocked " + filesStay,
		},
		"switched off spares the brake": {
			steps(taskOnly, running, files, rawExec, inputs(func(r *policy.Inputs) { r.MaxStops = 1 })), "web:+forgotten process:switched-off" + followers,
		},
		"in the group's namespace": {
			steps(files, rawExec, switchedOn, process(inventory.Process{PID: 50, MountNS: 9, InNamespace: true})),
			"web:+forgotten pause:+forgotten process:+forgotten network:+forgotten helper:+forgotten " + filesGo,
		},
		"an empty cgroup":               {steps(bare, noDirectory, rawExec, empty, switchedOn, traces(func(t *inventory.Traces) { t.Users = nil })), "process:+forgotten helper:+forgotten"},
		"an empty cgroup, switched off": {steps(bare, noDirectory, rawExec, empty, traces(func(t *inventory.Traces) { t.Users = nil })), "helper:+forgotten helper:+forgotten"},
		"an empty cgroup with a young executor": {
			steps(bare, rawExec, empty, switchedOn, traces(func(t *inventory.Traces) { t.Users, t.Helpers[1].Started = nil, sample.Now() })),
			"process:young helper:+forgotten " + filesStay,
		},
		"an empty cgroup beside a task that stays": {
			steps(taskOnly, running, files, rawExec, empty, switchedOn, inputs(func(r *policy.Inputs) { r.MaxStops = 0 })),
			"web:brake process:tasks-kept" + followers,
		},
	}.check(t, (*scene).fates)
}

// A restart of Docker takes the namespace's name, and a process task goes on working in it.
func TestAProcessTaskKeepsANetworkWhoseNamespaceHasNoName(t *testing.T) {
	nameless := func(s *scene) {
		without("web", "pause")(s)
		files(s)
		s.Networks[0].Namespace = inventory.Namespace{Exists: no}
	}
	unread := traces(func(t *inventory.Traces) { t.TasksRead = false })
	renewed := network(func(n *inventory.Network) {
		n.Namespace = inventory.Namespace{Exists: inventory.Yes, Inode: 78, Wired: no}
	})
	cases{
		"a new namespace has the name": {steps(nameless, renewed, rawExec), "process:switched-off network:in-use helper:tasks-kept " + filesStay},
		"that, and tasks unread":       {steps(nameless, renewed, noDirectory, unread, fail(inventory.SourceHost)), "network:unverified"},
		"the task stays":               {steps(nameless, rawExec), "process:switched-off network:in-use helper:tasks-kept " + filesStay},
		"the task goes":                {steps(nameless, rawExec, switchedOn), "process:+forgotten network:+forgotten helper:+forgotten " + filesGo},
		"tasks unread":                 {steps(nameless, noDirectory, unread, fail(inventory.SourceHost)), "network:unverified"},
	}.check(t, (*scene).fates)
}

func TestHelpers(t *testing.T) {
	lone := func(s *scene) {
		bare(s)
		noDirectory(s)
		logmon(s)
	}
	withTask := func(s *scene) {
		taskOnly(s)
		running(s)
		files(s)
		noDirectory(s)
		logmon(s)
	}
	cases{
		"by default":                {steps(lone), "helper:+forgotten"},
		"young":                     {steps(lone, traces(func(t *inventory.Traces) { t.Helpers[0].Started = sample.Now() })), "helper:young"},
		"kept by its task's name":   {steps(lone, keeping("web")), "helper:keep-pattern"},
		"someone writes to a FIFO":  {steps(lone, user(inventory.User{PID: 70, Use: inventory.UsesFIFO})), "helper:in-use"},
		"someone reads the logs":    {steps(lone, user(inventory.User{PID: 70, Use: inventory.UsesFiles})), "helper:+forgotten"},
		"users unread":              {steps(lone, traces(func(t *inventory.Traces) { t.UsersRead = false })), "helper:unverified"},
		"an engine silent":          {steps(lone, fail(inventory.SourcePodman)), "helper:unverified"},
		"its container goes":        {steps(withTask, user(inventory.User{PID: 70, Container: "web@00000001", Use: inventory.UsesFIFO})), "web:+forgotten helper:+forgotten"},
		"its container stays":       {steps(withTask, web(func(c *inventory.Container) { c.KeepLabel = true })), "web:keep-label helper:tasks-kept"},
		"it ties a network to here": {steps(without("web"), files, noDirectory, logmon), "pause:+forgotten network:+forgotten helper:+forgotten"},
	}.check(t, (*scene).fates)
}

func TestSecretsAndDirectories(t *testing.T) {
	day := dirsAfter(24 * time.Hour)
	const retained, unverified = "secrets:retained directory:retained", "secrets:unverified directory:unverified"
	cases{
		"switched off":  {steps(bare), "secrets:switched-off directory:switched-off"},
		"switched on":   {steps(bare, switchedOn), filesGo},
		"secrets alone": {steps(bare, inputs(func(r *policy.Inputs) { r.RemoveSecrets = true })), "secrets:+forgotten directory:switched-off"},

		"finished but tracked":     {steps(bare, switchedOn, servers("stop", "complete", "dead"), tracked(yes)), "secrets:tracked directory:tracked"},
		"finished, client unknown": {steps(bare, switchedOn, servers("stop", "complete", "dead"), tracked(unknown)), unverified},
		"awaiting the client's GC": {steps(bare, switchedOn, servers("stop", "complete", "dead"), tracked(yes), listed), ""},
		"the servers not asked":    {steps(bare, switchedOn, answer(inventory.NoAnswer), witnesses(func(w *inventory.Witnesses) { w.ClientOnly = true })), unverified},
		"young":                    {steps(bare, switchedOn, contents(func(c *inventory.Contents) { c.Created = sample.Now() })), "secrets:young directory:young"},
		"kept by a task's name":    {steps(bare, switchedOn, keeping("web")), "secrets:keep-pattern directory:keep-pattern"},

		"no stamp":                         {steps(bare, day), retained},
		"an hour's stamp":                  {steps(bare, day, stamp(time.Hour)), retained},
		"a day's stamp":                    {steps(bare, day, stamp(25*time.Hour)), filesGo},
		"a stamp from the future":          {steps(bare, day, stamp(-25*time.Hour)), retained},
		"a stamp older than the directory": {steps(bare, day, stamp(100*time.Hour)), retained},
		"a stamp, but a helper runs":       {steps(bare, day, stamp(25*time.Hour), logmon), "helper:+forgotten " + retained},

		"a successor is pending":  {steps(bare, switchedOn, successor("pending", false)), "secrets:+forgotten directory:migrating"},
		"a successor has started": {steps(bare, switchedOn, successor("running", false)), filesGo},
		"a successor has ended":   {steps(bare, switchedOn, successor("complete", true)), filesGo},

		"a foreign mount":     {steps(bare, switchedOn, contents(func(c *inventory.Contents) { c.ForeignMounts = []string{"/d/nfs"} })), "secrets:+forgotten directory:foreign-mount"},
		"a link":              {steps(bare, switchedOn, contents(func(c *inventory.Contents) { c.Real, c.Secrets = no, nil })), "directory:foreign-mount"},
		"contents unread":     {steps(bare, switchedOn, contents(func(c *inventory.Contents) { c.Real = unknown })), unverified},
		"tasks unread":        {steps(bare, switchedOn, traces(func(t *inventory.Traces) { t.TasksRead = false })), unverified},
		"users unread":        {steps(bare, switchedOn, traces(func(t *inventory.Traces) { t.UsersRead = false })), unverified},
		"an engine silent":    {steps(bare, switchedOn, fail(inventory.SourceDocker)), unverified},
		"a log is open":       {steps(bare, switchedOn, user(inventory.User{PID: 70, Use: inventory.UsesFiles})), "secrets:+forgotten directory:in-use"},
		"a secret is open":    {steps(bare, switchedOn, user(inventory.User{PID: 70, Use: inventory.UsesSecrets})), "secrets:in-use directory:in-use"},
		"a process bears it":  {steps(bare, switchedOn, user(inventory.User{PID: 70, Use: inventory.BearsID})), "secrets:in-use directory:in-use"},
		"a stranger binds it": {steps(bare, switchedOn, user(inventory.User{Container: "stranger", Use: inventory.UsesFiles})), "secrets:+forgotten directory:in-use"},
		"its own task binds it": {
			steps(taskOnly, files, switchedOn, user(inventory.User{Container: "web@00000001", Use: inventory.UsesSecrets})), "web:+forgotten " + filesGo,
		},
		"a stopped container stays": {steps(taskOnly, files, switchedOn, web(func(c *inventory.Container) { c.KeepLabel = true })), "web:keep-label " + filesStay},
		"a helper stays":            {steps(bare, switchedOn, logmon, user(inventory.User{PID: 70, Use: inventory.UsesFIFO})), "helper:in-use " + filesStay},
		"a network stays": {
			steps(without("web", "pause"), files, switchedOn, process(inventory.Process{InNamespace: true})), "network:in-use secrets:+forgotten directory:network-kept",
		},
		"the namespaces unread": {
			steps(bare, switchedOn, traces(func(t *inventory.Traces) { t.NamespaceFile = inventory.Unknown })), "secrets:+forgotten directory:network-kept",
		},
		"the cache unread":    {steps(bare, switchedOn, fail(inventory.SourceCNI)), "secrets:+forgotten directory:network-kept"},
		"the firewall unread": {steps(bare, switchedOn, fail(inventory.SourceFirewall)), "secrets:+forgotten directory:network-kept"},
	}.check(t, (*scene).fates)
}

func TestTheWaitRunsOnlyWhileNothingDoes(t *testing.T) {
	cases{
		"idle":             {steps(bare), "yes"},
		"a helper runs":    {steps(bare, logmon), "no"},
		"a container runs": {steps(files, running), "no"},
		"tracked":          {steps(bare, tracked(yes)), "no"},
		"migrating":        {steps(bare, successor("pending", false)), "no"},
		"an engine silent": {steps(bare, fail(inventory.SourceDocker)), ""},
		"no answer":        {steps(bare, answer(inventory.NoAnswer)), ""},
	}.check(t, func(s *scene, _ *testing.T) string { return string(s.decide().Allocations[0].Idle) })
}

func staleRules(s *scene) {
	bare(s)
	noDirectory(s)
	traces(func(t *inventory.Traces) {
		t.Rules = []inventory.RuleSet{{Network: "nomad", Count: 3, AgentsNetwork: true, Ports: []int{80}, Addresses: []string{"172.26.64.2"}}}
	})(s)
}

func ruleSet(change func(*inventory.RuleSet)) step {
	return traces(func(t *inventory.Traces) { change(&t.Rules[0]) })
}

func TestStaleRules(t *testing.T) {
	ended := servers("stop", "complete", "dead")
	neighbour := func(ports []int, withNetwork bool) step {
		return func(s *scene) {
			live := sample.Allocation(sample.ID(2), "run", "pending", "pending")
			live.Ports = ports
			if s.Listed[live.ID] = live; withNetwork {
				s.Networks = append(s.Networks, sample.Network(live.ID))
			}
		}
	}
	cases{
		"known to the servers":     {steps(staleRules, ended), "rules:+finished"},
		"with a directory":         {steps(staleRules, here, traces(func(t *inventory.Traces) { t.Contents.Secrets = nil })), "rules:+forgotten directory:switched-off"},
		"remembered by the daemon": {steps(staleRules, func(s *scene) { s.inputs.Known = map[inventory.AllocID]bool{s.id: true} }), "rules:+forgotten"},
		"on a live port":           {steps(staleRules, neighbour([]int{80}, false)), "rules:+forgotten"},
		"on a live address":        {steps(staleRules, neighbour(nil, true)), "rules:+forgotten network:live"},
		"tied to nothing":          {steps(staleRules, neighbour([]int{81}, false)), "rules:maybe-foreign"},
		"vouched for":              {steps(staleRules, forced), "rules:+forgotten"},
		"they keep the directory": {
			steps(staleRules, files, switchedOn, ruleSet(func(r *inventory.RuleSet) { r.MissingPlugins = []string{"portmap"} })),
			"rules:unreleasable secrets:+forgotten directory:network-kept",
		},
		"those that name no network keep it too": {
			steps(staleRules, files, switchedOn, ruleSet(func(r *inventory.RuleSet) {
				r.MissingPlugins, r.Network, r.AgentsNetwork = []string{"portmap"}, "", false
			})),
			"rules:unreleasable secrets:+forgotten directory:network-kept",
		},
		"those of another network do not": {
			steps(staleRules, files, switchedOn, ruleSet(func(r *inventory.RuleSet) { r.AgentsNetwork = false })),
			"rules:maybe-foreign secrets:+forgotten directory:+forgotten",
		},
		"nor do they keep its namespace": {
			steps(staleRules, files, switchedOn, ruleSet(func(r *inventory.RuleSet) { r.AgentsNetwork = false }), traces(func(t *inventory.Traces) {
				t.NamespaceFile, t.BareNamespace = inventory.Yes, inventory.Namespace{Exists: inventory.Yes, Inode: 77}
			})),
			"rules:maybe-foreign namespace:+forgotten secrets:+forgotten directory:+forgotten",
		},
		"of another network":     {steps(staleRules, ended, ruleSet(func(r *inventory.RuleSet) { r.AgentsNetwork = false })), "rules:maybe-foreign"},
		"in native nftables":     {steps(staleRules, ended, ruleSet(func(r *inventory.RuleSet) { r.NativeTable, r.Network, r.AgentsNetwork = "cni_hostport", "", false })), "rules:+finished"},
		"plugins missing":        {steps(staleRules, ended, ruleSet(func(r *inventory.RuleSet) { r.MissingPlugins = []string{"portmap"} })), "rules:unreleasable"},
		"a process bears the ID": {steps(staleRules, ended, process(inventory.Process{PID: 9})), "rules:in-use"},
		"its namespace is there": {steps(staleRules, ended, traces(func(t *inventory.Traces) { t.NamespaceFile = yes })), "rules:in-use"},
		"namespaces unread":      {steps(staleRules, ended, traces(func(t *inventory.Traces) { t.NamespaceFile = unknown })), "rules:unverified"},
		"the cache unread":       {steps(staleRules, ended, fail(inventory.SourceCNI)), ""},
		"its pause stays": {
			steps(staleRules, ended, func(s *scene) {
				s.Containers = append(s.Containers, sample.Pause(s.id))
				s.Containers[0].KeepLabel = true
			}),
			"pause:keep-label rules:pause-kept",
		},
	}.check(t, (*scene).fates)
}

func TestFindingsRespectTheHolds(t *testing.T) {
	const stop = "reaper sweep --stop-processes ID"
	cases{
		"nothing holds them":    {steps(bare), "reaper sweep --remove-dirs-after 0 ID; reaper sweep --remove-secrets ID"},
		"a task still runs":     {steps(bare, rawExec), stop + "; " + stop + "; " + stop + "; " + stop},
		"kept on purpose":       {steps(files, running, keeping("shop")), ""},
		"a migration":           {steps(bare, successor("pending", true)), "reaper sweep --remove-secrets ID"},
		"about to go":           {steps(bare, rawExec, switchedOn), ""},
		"waiting to be sure":    {steps(bare, rawExec, switchedOn, inputs(func(r *policy.Inputs) { r.Daemon = true })), ""},
		"retained":              {steps(bare, dirsAfter(time.Hour)), "reaper sweep --remove-secrets ID"},
		"rules tied to nothing": {steps(staleRules), "reaper sweep --force ID"},
	}.check(t, (*scene).advice)
	cases{
		"a task still runs": {steps(bare, rawExec), "leftover-process leftover-helpers leftover-directory leftover-secrets"},
		"a foreign mount": {
			steps(bare, switchedOn, traces(func(t *inventory.Traces) { t.Contents.ForeignMounts = []string{"/d/nfs"} })), "foreign-mount",
		},
		"rules without their plugin": {steps(staleRules, forced, ruleSet(func(r *inventory.RuleSet) { r.MissingPlugins = []string{"portmap"} })), "unreleasable-rules"},
	}.check(t, (*scene).codes)
}

func TestALeftProcessIsNamedWithItsJobAndPorts(t *testing.T) {
	s := newScene(bare, rawExec, processTask(func(p *inventory.ProcessTask) { p.Job.Name, p.Ports = "api", []int{80, 443} }))
	f := s.decide().Findings[0]
	if want := "task job still runs, as process 50 (httpd), listening on 80, 443: --stop-processes is off"; f.Evidence != want || f.Job != "api" {
		t.Errorf("got %+v, want job api and %s", f, want)
	}
}

func TestCostlyEvidenceIsAwaitedOnlyByActions(t *testing.T) {
	cases{
		"an exited task":      {steps(taskOnly), ""},
		"a running task":      {steps(taskOnly, running), "links"},
		"a task that is kept": {steps(taskOnly, running, keeping("web")), ""},
		"a helper":            {steps(bare, logmon), "users"},
		"switched off":        {steps(bare), ""},
		"switched on":         {steps(bare, switchedOn), "users"},
	}.check(t, func(s *scene, _ *testing.T) string {
		traces(func(t *inventory.Traces) { t.UsersRead = false })(s)
		s.Containers = append(s.Containers, inventory.Container{ID: "unread", Engine: inventory.Docker, Socket: "docker", State: inventory.StateRunning})
		var words string
		for need := range policy.Needs(s.Snapshot, s.inputs, s.Taken) {
			words += map[policy.Evidence]string{policy.Links: "links", policy.Users: "users"}[need.Evidence]
		}
		return words
	})
}

func TestEveryReasonToKeepIsAVerdictOrAHold(t *testing.T) {
	verdicts := []policy.Reason{policy.Live, policy.Tracked, policy.NotNomad, policy.Mismatch, policy.OtherAgent}
	for _, rule := range policy.Catalogue() {
		isHold := slices.ContainsFunc(policy.Holds(), func(h policy.Hold) bool { return h.Reason == rule.Reason })
		if !rule.Acts && isHold == slices.Contains(verdicts, rule.Reason) {
			t.Errorf("%s must be either a verdict or a hold", rule.Reason)
		}
	}
}
