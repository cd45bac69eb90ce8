package policy_test

import (
	"strings"
	"testing"
	"time"

	"reaper/internal/inventory"
	"reaper/internal/inventory/sample"
	"reaper/internal/policy"
)

func registered(s *scene) {
	note(func(n *inventory.Note) { n.Services.Declared = true })(s)
	traces(func(t *inventory.Traces) {
		t.TasksRead, t.RegistrationsRead, t.Registrations = true, true, []inventory.Registration{sample.Registration(s.id)}
	})(s)
}

func nothing(s *scene) { without("web", "pause", "network")(s) }

func TestRegistrations(t *testing.T) {
	deregistering := inputs(func(in *policy.Inputs) { in.DeregisterServices = true })
	unread := traces(func(t *inventory.Traces) { t.RegistrationsRead, t.Registrations = false, nil })
	samePort := func(s *scene) {
		record(func(a *inventory.Allocation) { a.Ports = []int{8080} })(s)
		replacement(func(a *inventory.Allocation) { a.Ports, a.Created = []int{8080}, sample.Now() })(s)
	}
	cases{
		"by default":               {steps(nothing, registered), "registration:switched-off stale-registration"},
		"switched on":              {steps(nothing, registered, deregistering), "registration:+forgotten stale-registration"},
		"kept, but dead":           {steps(nothing, registered, deregistering, described(false), keeping("shop")), "registration:keep-pattern stale-registration"},
		"tracked":                  {steps(nothing, registered, deregistering, tracked(yes), here), "directory:tracked registration:tracked"},
		"a stuck task's":           {steps(taskOnly, wanted, registered, deregistering), "web:+stuck"},
		"its task goes":            {steps(taskOnly, running, registered), "web:+forgotten registration:switched-off stale-registration"},
		"its task stays":           {steps(taskOnly, running, registered, deregistering, inputs(func(in *policy.Inputs) { in.MaxStops = 0 })), "web:brake registration:tasks-kept"},
		"a task may be unseen":     {steps(nothing, registered, deregistering, fail(inventory.SourceDocker)), "registration:tasks-kept stale-registration"},
		"a copy":                   {steps(oldCopy, registered), "web:registered registration:switched-off web:live registered-copy"},
		"a copy, switched on":      {steps(oldCopy, registered, deregistering), "web:+superseded registration:+superseded web:live"},
		"a copy on a live port":    {steps(oldCopy, registered, samePort), "web:+superseded registration:switched-off web:live stale-registration"},
		"a copy, with rows unread": {steps(oldCopy, registered, unread), "web:unverified web:live"},
		"a copy that has ended": {steps(oldCopy, registered, nothing, func(s *scene) {
			clear(s.Listed)
			s.inputs.Notes.NodeIDs = map[string][]string{sample.AllocDir: {"old"}}
		}), "registration:live stale-registration"},
		"a copy with no row": {steps(oldCopy, registered, traces(func(t *inventory.Traces) { t.Registrations = nil })), "web:+superseded web:live"},
	}.check(t, func(s *scene, t *testing.T) string { return strings.TrimSpace(s.fates(t) + " " + s.codes(t)) })
}

func TestWhateverHoldsALivePortIsNamedWithWhatLiftsIt(t *testing.T) {
	inTheWay := func(s *scene) {
		running(s)
		network(func(n *inventory.Network) { n.Ports, n.HasRules = []int{8080}, true })(s)
		newer := sample.Allocation(sample.ID(2), "run", "running", "running")
		newer.Ports, newer.Created = []int{8080}, sample.Ago(time.Hour)
		s.Listed[newer.ID] = newer
	}
	fresh := replacement(func(a *inventory.Allocation) { a.Created = sample.Now() })
	failedBefore := func(s *scene) {
		earlier := sample.Allocation(sample.ID(3), "stop", "failed", "dead")
		earlier.Ports = []int{8080}
		s.Listed[earlier.ID] = earlier
	}
	process := func(s *scene) {
		bare(s)
		noDirectory(s)
		rawExec(s)
		traces(func(t *inventory.Traces) { t.Helpers = nil })(s)
	}
	cases{
		"the brake":     {steps(inTheWay, inputs(func(in *policy.Inputs) { in.MaxStops = 0 })), "reaper sweep --max-stops 1 ID"},
		"--keep":        {steps(inTheWay, keeping("shop")), "reaper sweep --ignore-keep ID"},
		"the label":     {steps(inTheWay, web(func(c *inventory.Container) { c.KeepLabel = true })), "reaper sweep --ignore-keep ID"},
		"maybe foreign": {steps(inTheWay, without("web")), "reaper sweep --force ID; reaper sweep --force ID"},
		"a switch":      {steps(inTheWay, process), "reaper sweep --stop-processes ID; reaper sweep --stop-processes ID"},
		"tracked": {
			steps(inTheWay, tracked(yes), here, servers("stop", "running", "running")), "nomad alloc stop -detach -no-shutdown-delay ID / alloc-lifecycle",
		},
		"tracked and forgotten":   {steps(inTheWay, tracked(yes), here), "journalctl -u nomad --grep ID"},
		"nothing but the dry run": {steps(inTheWay), "reaper sweep ID"},
		"not for long yet":        {steps(inTheWay, keeping("shop"), fresh), ""},
		"each new one soon fails": {steps(inTheWay, keeping("shop"), fresh, failedBefore), "reaper sweep --ignore-keep ID"},
		"the last one has failed": {steps(inTheWay, keeping("shop"), replacement(func(a *inventory.Allocation) { a.Status = "failed" })), "reaper sweep --ignore-keep ID"},
	}.check(t, (*scene).advice)
	ignoring := inputs(func(in *policy.Inputs) { in.IgnoreKeep = true })
	labelled := web(func(c *inventory.Container) { c.KeepLabel = true })
	cases{
		"named":     {steps(taskOnly, labelled, keeping("shop"), ignoring, forced), "web:+forgotten"},
		"not named": {steps(taskOnly, keeping("shop"), ignoring), "web:keep-pattern"},
	}.check(t, (*scene).fates)
}

func TestAdviceForADisconnectedCopy(t *testing.T) {
	alone := func(s *scene) { oldCopy(s); clear(s.Listed) }
	version := func(v string) step { return func(s *scene) { s.Sources[2].Version = v } }
	const stop = "nomad alloc stop -detach ID / alloc-lifecycle"
	cases{
		"before 1.11.2": {steps(alone, version("1.11.1")), stop},
		"from 1.11.2":   {steps(alone, version("1.11.2")), "nomad operator api -X POST /v1/node/old/purge / node write"},
		"a system job":  {steps(alone, version("1.11.2"), record(func(a *inventory.Allocation) { a.JobType = "system" })), stop},
	}.check(t, (*scene).advice)
}

func TestWorkThatIsDownOrUnmanaged(t *testing.T) {
	failedSystem := func(s *scene) {
		nothing(s)
		a := sample.Allocation(s.id, "run", "failed", "dead")
		a.JobType, a.Name, a.JobVersion = "system", "shop.web[0]", inventory.JobVersion{Version: 3}
		s.Listed[s.id], s.Node.TakesWork = a, yes
		traces(func(t *inventory.Traces) { t.Job = inventory.JobState{Wanted: yes, Version: a.JobVersion} })(s)
	}
	follower := func(s *scene) {
		a := sample.Allocation(sample.ID(2), "stop", "complete", "dead")
		a.Name, a.CreateIndex = "shop.web[0]", 9
		s.Listed[a.ID] = a
	}
	collected := func(s *scene) { s.remember(0, 0); clear(s.Listed) }
	job := func(state inventory.JobState) step { return traces(func(t *inventory.Traces) { t.Job = state }) }
	waiting := func(s *scene) {
		nothing(s)
		servers("stop", "running", "running")(s)
		record(func(a *inventory.Allocation) { a.NodeID = "old" })(s)
		s.inputs.Notes.NodeIDs = map[string][]string{sample.AllocDir: {"old"}}
		s.Listed[sample.ID(2)] = inventory.Allocation{ID: sample.ID(2), Desired: "run", Status: "pending", Previous: s.id, Created: sample.Ago(time.Hour)}
	}
	helped := func(programs ...inventory.Program) step {
		return func(s *scene) {
			healthy(s)
			s.LiveHelpersRead = true
			traces(func(t *inventory.Traces) {
				for _, program := range programs {
					t.LogPipes, t.LiveHelpers = []string{"web"}, append(t.LiveHelpers, sample.Helper(program, 60))
				}
			})(s)
		}
	}
	const logmon, logger, executor = inventory.Logmon, inventory.DockerLogger, inventory.Executor
	justStarted := func(s *scene) { s.Agent.Started = sample.Now() }
	cases{
		"a system job has failed":         {steps(failedSystem), "system-job-down"},
		"and has been collected":          {steps(failedSystem, collected, after(30*24*time.Hour, 30*24*time.Hour), after(0, 0)), "system-job-down"},
		"another has followed":            {steps(failedSystem, follower), ""},
		"both have been collected":        {steps(failedSystem, follower, collected), ""},
		"its job is stopped":              {steps(failedSystem, job(inventory.JobState{Wanted: no})), ""},
		"its job has changed":             {steps(failedSystem, job(inventory.JobState{Wanted: yes, Version: inventory.JobVersion{Version: 4}})), ""},
		"its job was purged and run":      {steps(failedSystem, job(inventory.JobState{Wanted: yes, Version: inventory.JobVersion{CreateIndex: 9, Version: 3}})), ""},
		"the node took no work":           {steps(failedSystem, func(s *scene) { s.Node.TakesWork = no; s.remember(0, 0); s.Node.TakesWork = yes }), ""},
		"the node takes no work":          {steps(failedSystem, func(s *scene) { s.Node.TakesWork = no }), ""},
		"the agent has just started":      {steps(failedSystem, justStarted), ""},
		"a replacement waits":             {steps(waiting), "replacement-waits"},
		"behind another host's":           {steps(waiting, inputs(func(in *policy.Inputs) { in.Notes.NodeIDs = nil })), ""},
		"behind a namesake that is ready": {steps(waiting, namesake(yes), stillRunning), ""},
		"behind a namesake's":             {steps(waiting, namesake(no)), "replacement-waits"},
		"behind one that has ended":       {steps(waiting, record(func(a *inventory.Allocation) { a.Status = "lost" })), ""},
		"not for long":                    {steps(waiting, justStarted), ""},
		"every helper":                    {steps(helped(logmon, logger)), ""},
		"logs are disabled":               {steps(helped()), ""},
		"no logmon":                       {steps(helped(logger)), "logs-lost"},
		"no docker_logger":                {steps(helped(logmon)), "logs-lost"},
		"another driver needs none":       {steps(helped(logmon, executor), task(func(t *inventory.Task) { t.Driver = "exec" })), ""},
		"the helpers were not read":       {steps(helped(logmon), func(s *scene) { s.LiveHelpersRead = false }), ""},
		"the task has just restarted":     {steps(helped(logmon), task(func(t *inventory.Task) { t.Started = sample.Now() })), ""},
		"received again":                  {steps(helped(), task(func(t *inventory.Task) { t.Readopted = true })), "unmanaged-task"},
		"its disk is saved":               {steps(helped(), saved), "unmanaged-task"},
		"two executors":                   {steps(helped(logmon, logger, executor, executor)), "unmanaged-task"},
	}.check(t, (*scene).codes)

	found := newScene(waiting, namesake(no)).decide().Findings
	if len(found) != 1 || !strings.Contains(found[0].Caveat, "first check that node old was this host") {
		t.Errorf("the advice to purge a namesake has no warning: %+v", found)
	}
}

func filledTo(percent int64) step {
	return func(s *scene) {
		s.Agent.DiskThreshold, s.Disk = 80, inventory.Disk{Used: percent << 30, Available: (100 - percent) << 30}
	}
}

func TestStorage(t *testing.T) {
	mounted := traces(func(t *inventory.Traces) { t.VolumeMounts = []string{"/csi/node/p/per-alloc/a/v"} })
	staged := web(func(c *inventory.Container) {
		c.CSIRoots, c.CSIMounted, c.CSIMounts = []string{"/csi/node/p"}, yes, []string{"/csi/node/p/staging/v"}
	})
	livePlugin := func(s *scene) {
		sample.AddLive(s.Snapshot, sample.ID(2))
		s.Containers[1].CSIRoots = s.Containers[0].CSIRoots
	}
	volume := func(offered ...string) step {
		return func(s *scene) {
			nothing(s)
			s.HostVolumes = []inventory.HostVolume{{Path: "/volumes/" + string(sample.ID(7)), Created: sample.Ago(time.Hour)}}
			s.Node = inventory.Node{TakesWork: yes, VolumePaths: offered}
		}
	}
	waits := func(s *scene) {
		bare(s)
		dirsAfter(time.Hour)(s)
		contents(func(c *inventory.Contents) { c.Secrets = nil })(s)
	}
	cases{
		"a dead allocation's mount":   {steps(nothing, mounted), "stranded-volume"},
		"Nomad is unmounting it":      {steps(nothing, mounted, here, tracked(yes)), ""},
		"its task still runs":         {steps(taskOnly, running, mounted, keeping("shop")), ""},
		"staged for nobody":           {steps(taskOnly, running, staged), "stranded-volume"},
		"staged by a live plugin":     {steps(taskOnly, running, staged, livePlugin), ""},
		"a host volume":               {steps(volume()), "stranded-volume"},
		"one that is offered":         {steps(volume("/volumes/" + string(sample.ID(7)) + "/data")), ""},
		"one that has just been made": {steps(volume(), func(s *scene) { s.HostVolumes[0].Created = sample.Now() }), ""},
		"the node was not read":       {steps(volume(), func(s *scene) { s.Node = inventory.Node{} }), ""},
		"the disk is filling":         {steps(waits, filledTo(81)), "disk-filling"},
		"below the threshold":         {steps(waits, filledTo(79)), ""},
		"nothing to free":             {steps(nothing, filledTo(81)), ""},
		"only wanted data to free":    {steps(waits, holding("alloc/data/db"), filledTo(81)), "sticky-disk"},
		"full, with no threshold":     {steps(nothing, filledTo(100), func(s *scene) { s.Agent.DiskThreshold = 100 }), "disk-full"},
		"out of inodes":               {steps(nothing, filledTo(10), func(s *scene) { s.Disk.Inodes = 1000 }), "disk-full"},
		"full, with nothing to free":  {steps(nothing, filledTo(100)), "disk-full"},
	}.check(t, (*scene).codes)
	above := inputs(func(in *policy.Inputs) { in.RemoveDirsAbove = 90 })
	cases{
		"fuller than that":   {steps(waits, above, filledTo(91)), "directory:+forgotten"},
		"with no other flag": {steps(bare, above, filledTo(91)), filesGo},
		"not that full":      {steps(waits, above, filledTo(89)), "directory:retained"},
		"a sticky disk":      {steps(waits, above, filledTo(91), holding("alloc/data/db")), "directory:sticky-disk"},
		"it has had use":     {steps(waits, above, filledTo(91), stamp(10*time.Minute), note(func(n *inventory.Note) { n.Used = true })), "directory:retained"},
	}.check(t, (*scene).fates)
}

func TestWhatRemainsOnAHostThatRetires(t *testing.T) {
	retiring := inputs(func(in *policy.Inputs) { in.Retiring = true })
	cases{
		"nothing":             {steps(nothing, retiring), ""},
		"a live allocation":   {steps(healthy, retiring), "nomad node drain -self -enable -yes / node write"},
		"one that has ended":  {steps(bare, servers("stop", "complete", "dead"), listed, unasked, retiring), "nomad operator api -X PUT /v1/client/gc / node write"},
		"a kept container":    {steps(taskOnly, keeping("shop"), retiring), "reaper sweep --ignore-keep ID"},
		"a waiting directory": {steps(bare, switchedOn, dirsAfter(time.Hour), retiring), "reaper sweep --remove-dirs-after 0 ID"},
	}.check(t, (*scene).advice)
}

func TestAFindingEndsOnceTheSourcesThatAnswerShowThat(t *testing.T) {
	had := func(code policy.Code) step {
		return func(s *scene) {
			nothing(s)
			s.inputs.Findings = []policy.Finding{{Code: code, Alloc: s.id, Evidence: "e", Next: "n"}}
		}
	}
	podman, nomad := fail(inventory.SourcePodman), fail(inventory.SourceNomad)
	cases{
		"the disk has room":        {steps(had(policy.DiskFull), podman), ""},
		"the disk was not read":    {steps(had(policy.DiskFull), nomad), "disk-full"},
		"the directory has gone":   {steps(had(policy.StickyDiskFound), podman), ""},
		"the allocation has ended": {steps(had(policy.NetworkLost), podman), ""},
		"the allocation is live":   {steps(had(policy.NetworkLost), podman, wanted), "network-lost"},
		"a task may be unseen":     {steps(had(policy.PortHeld), podman), "port-held"},
	}.check(t, (*scene).codes)
}
