package policy_test

import (
	"strings"
	"testing"
	"time"

	"reaper/internal/inventory"
	"reaper/internal/inventory/sample"
	"reaper/internal/policy"
)

// healthy is a bridged service in good order.
func healthy(s *scene) {
	running(s)
	wanted(s)
	record(func(a *inventory.Allocation) { a.Attached = true })(s)
	listed(s)
	web(func(c *inventory.Container) {
		c.NetworkMode, c.DependsOn = "container:pause@00000001", []string{"pause@00000001"}
	})(s)
	traces(func(t *inventory.Traces) {
		t.Directory, t.SecretsMounts, t.FirewallRules = "/d", []string{"/d/secrets"}, 3
	})(s)
}

func loopbackOnly(s *scene) { pause(func(c *inventory.Container) { c.Namespace.Wired = no })(s) }

func leftovers(s *scene) {
	without("web", "pause", "network")(s)
	traces(func(t *inventory.Traces) {
		t.Directory, t.SecretsMounts, t.FirewallRules = "/d", []string{"/d/secrets"}, 3
	})(s)
}

func TestFindings(t *testing.T) {
	elsewhere := web(func(c *inventory.Container) { c.Namespace.Inode++ })
	state := func(state inventory.TaskState) step { return task(func(t *inventory.Task) { t.State = state }) }
	stopping := record(func(a *inventory.Allocation) { a.Desired = "stop" })
	cases{
		"healthy": {steps(healthy), ""},

		"only loopback":            {steps(healthy, loopbackOnly), "network-lost"},
		"a stopped pause":          {steps(healthy, pause(func(c *inventory.Container) { c.State = "exited" })), "network-lost"},
		"network mode none":        {steps(healthy, loopbackOnly, record(func(a *inventory.Allocation) { a.Attached = false })), ""},
		"a network being set up":   {steps(healthy, loopbackOnly, pause(func(c *inventory.Container) { c.Created = sample.Now() })), ""},
		"a network being taken up": {steps(healthy, loopbackOnly, stopping), ""},
		"a task outside":           {steps(healthy, elsewhere), "task-outside-network"},
		"a task on the host's":     {steps(healthy, elsewhere, web(func(c *inventory.Container) { c.NetworkMode = "host" })), ""},

		"no container":                {steps(healthy, without("web")), "container-missing"},
		"long stopping":               {steps(healthy, without("web"), stopping, state("pending")), "container-missing"},
		"just told to stop":           {steps(healthy, without("web"), stopping, state("pending"), record(func(a *inventory.Allocation) { a.Modified = sample.Now() })), ""},
		"a poststop task to come":     {steps(healthy, without("web"), stopping, state("pending"), task(func(t *inventory.Task) { t.Hook = "poststop" })), ""},
		"stopped while pulling":       {steps(healthy, without("web"), stopping, state("pending"), task(func(t *inventory.Task) { t.Started = time.Time{} })), ""},
		"pulling, or to restart":      {steps(healthy, without("web"), state("pending")), ""},
		"failed before it had one":    {steps(without("web", "pause", "network"), servers("run", "failed", "dead"), tracked(yes)), ""},
		"another driver":              {steps(healthy, without("web"), task(func(t *inventory.Task) { t.Driver = "exec" })), ""},
		"started after the listing":   {steps(healthy, without("web"), task(func(t *inventory.Task) { t.Started = sample.Now() })), ""},
		"the agent is restoring":      {steps(healthy, without("web"), func(s *scene) { s.Agent.Started = sample.Now() }), ""},
		"an engine is silent":         {steps(healthy, without("web"), fail(inventory.SourcePodman)), ""},
		"on the list's word alone":    {steps(healthy, without("web"), unasked), ""},
		"a batch that must not rerun": {steps(wanted, record(func(a *inventory.Allocation) { a.JobType = "batch" })), "stuck-task"},
		"a service that may":          {steps(wanted), ""},

		"hidden":                 {steps(answer(inventory.Hidden)), "unreadable-allocation"},
		"Podman as Docker":       {steps(func(s *scene) { s.DockerIsPodman = "unix:///run/docker.sock" }), "docker-is-podman"},
		"plugins missing":        {steps(network(func(n *inventory.Network) { n.MissingPlugins = []string{"bridge"} })), "cni-plugin-missing"},
		"a damaged entry":        {steps(network(func(n *inventory.Network) { n.Damage = "empty" })), "cni-cache-damaged"},
		"an entry being written": {steps(healthy, network(func(n *inventory.Network) { n.Damage = "empty" })), ""},

		"leftovers":                {steps(leftovers), "leftover-directory leftover-secrets leftover-firewall"},
		"leftovers of the tracked": {steps(leftovers, tracked(yes)), ""},
		"awaiting the client's GC": {steps(leftovers, servers("stop", "complete", "dead"), tracked(yes)), "leftover-firewall"},
		"rules with their network": {steps(traces(func(t *inventory.Traces) { t.FirewallRules = 3 })), ""},
	}.check(t, func(s *scene, t *testing.T) string {
		var codes []string
		for _, f := range s.decide().Findings {
			if f.Evidence == "" || f.Next == "" {
				t.Errorf("incomplete: %+v", f)
			}
			codes = append(codes, string(f.Code))
		}
		return strings.Join(codes, " ")
	})
}

func TestNextCommandsAreSafeToPaste(t *testing.T) {
	s := newScene(healthy, loopbackOnly, record(func(a *inventory.Allocation) { a.Job.Namespace = "a; reboot" }))
	if got, want := s.decide().Findings[0].Next, "nomad alloc stop -namespace 'a; reboot' "+string(s.id); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestSuspects(t *testing.T) {
	young := func(c *inventory.Container) { c.Created = sample.Now() }
	watching := rules(func(r *policy.Rules) { r.Sightings = map[string]time.Time{} })
	cases{
		"an orphan":              {steps(), "asked"},
		"healthy":                {steps(healthy), ""},
		"stuck":                  {steps(wanted), "asked"},
		"stuck but kept":         {steps(wanted, keeping("shop")), ""},
		"a broken network":       {steps(healthy, loopbackOnly), "asked"},
		"a missing container":    {steps(healthy, without("web")), "asked"},
		"leftovers":              {steps(leftovers), "asked"},
		"a directory until GC":   {steps(leftovers, traces(func(t *inventory.Traces) { t.FirewallRules = 0 }), servers("stop", "complete", "dead"), listed), ""},
		"kept by job":            {steps(keeping("shop")), ""},
		"kept by a task's label": {steps(running, web(func(c *inventory.Container) { c.KeepLabel = true })), ""},
		"kept as exited":         {steps(taskOnly, func(s *scene) { s.Agent.KeepsExited = []inventory.Engine{inventory.Docker} }), ""},
		"young":                  {steps(running, web(young), pause(young)), ""},
		"young under the daemon": {steps(running, web(young), pause(young), watching), "asked"},
		"another agent's":        {steps(web(func(c *inventory.Container) { c.AllocBinds[0] = "/other" + c.AllocBinds[0] })), ""},
		"live, before the agent": {steps(healthy, rules(func(r *policy.Rules) { r.Prestart = true })), "asked"},
	}.check(t, func(s *scene, _ *testing.T) string {
		unasked(s)
		return strings.Repeat("asked", len(policy.Suspects(s.Snapshot, s.rules, s.Taken)))
	})
}

func TestOnlyAllocationsInGoodOrderGoUninspected(t *testing.T) {
	onPodman := func(s *scene) {
		web(func(c *inventory.Container) { c.Engine = inventory.Podman })(s)
		task(func(t *inventory.Task) { t.Driver = "podman" })(s)
	}
	cases{
		"healthy":                   {steps(healthy), ""},
		"healthy on Podman":         {steps(healthy, onPodman), ""},
		"not live":                  {steps(), "inspected"},
		"a task has exited":         {steps(healthy, web(func(c *inventory.Container) { c.State = "exited" })), "inspected"},
		"a task that the job lacks": {steps(healthy, sibling("debug", inventory.Docker, "running")), "inspected"},
		"the namespace is gone":     {steps(healthy, network(func(n *inventory.Network) { n.Namespace = inventory.Namespace{Exists: no} })), "inspected"},
		"joined to an older pause":  {steps(healthy, web(func(c *inventory.Container) { c.DependsOn = []string{"old"} })), "inspected"},
		"in another namespace":      {steps(healthy, onPodman, web(func(c *inventory.Container) { c.Namespace.Inode++ })), "inspected"},
	}.check(t, func(s *scene, _ *testing.T) string {
		for i := range s.Containers {
			s.Containers[i].Inspected = false
		}
		return map[bool]string{true: "inspected"}[policy.Uninspected(s.Snapshot, s.rules, false)["web@00000001"]]
	})
}
