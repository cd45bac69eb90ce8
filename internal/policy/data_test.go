package policy_test

import (
	"cmp"
	"fmt"
	"strings"
	"testing"
	"time"

	"reaper/internal/inventory"
	"reaper/internal/inventory/sample"
	"reaper/internal/policy"
)

func contents(change func(*inventory.Contents)) step {
	return traces(func(t *inventory.Traces) { change(&t.Contents) })
}

func holding(files ...string) step {
	return contents(func(c *inventory.Contents) { c.DataFiles = files })
}

func note(change func(*inventory.Note)) step {
	return func(s *scene) {
		n := s.inputs.Notes.Allocations[s.id]
		change(&n)
		s.inputs.Notes.Allocations = map[inventory.AllocID]inventory.Note{s.id: n}
	}
}

// stamp notes since when the directory has been idle, by the calendar alone.
func stamp(ago time.Duration) step {
	return note(func(n *inventory.Note) { n.Idle.Date = sample.Ago(ago) })
}

// described notes the group as the servers gave it: the Docker task "web", with one template.
func described(sticky bool) step {
	return note(func(n *inventory.Note) {
		a := sample.Allocation(sample.ID(1), "run", "running", "running")
		a.KeepsDisk, a.Tasks["web"] = sticky, inventory.Task{Driver: "docker", Templates: []string{"web/local/env"}}
		*n = n.With(a)
	})
}

func saved(s *scene) {
	traces(func(t *inventory.Traces) { t.Directory = fmt.Sprint(sample.AllocDir, "/reaper-saved/", s.id) })(s)
}

func remade(s *scene) {
	delete(s.Listed, s.id)
	traces(func(t *inventory.Traces) { t.Remade = true })(s)
}

func discarding(s *scene) { forced(s); s.inputs.Discard = true }

func TestWhatKeepsData(t *testing.T) {
	const sticky, volume = "secrets:+forgotten directory:sticky-disk", "secrets:maybe-volume directory:maybe-volume"
	data, unlike := holding("alloc/data/db"), contents(func(c *inventory.Contents) { c.LikeAllocation = false })
	amongVolumes := func(s *scene) { s.Agent.VolumesInAllocDir = true }
	byRecord := steps(servers("stop", "lost", "running"), record(func(a *inventory.Allocation) { a.KeepsDisk = true }))
	onlyTemplates := holding(strings.Fields(strings.Repeat("web/local/env ", inventory.MaxDataFiles))...)
	all := cases{
		"sticky by its note":           {steps(described(true), data), sticky},
		"sticky by its record":         {append(byRecord, data), sticky},
		"sticky, in local":             {steps(described(true), holding("web/local/db")), sticky},
		"sticky, with a successor":     {steps(described(true), data, successor("running", true)), sticky},
		"sticky, but empty":            {steps(described(true)), filesGo},
		"sticky, with a template":      {steps(described(true), holding("web/local/env")), filesGo},
		"sticky, with unlisted data":   {steps(described(true), onlyTemplates), sticky},
		"sticky, and vouched for":      {steps(described(true), data, discarding), filesGo},
		"sticky, and its tasks forced": {steps(described(true), data, forced), sticky},
		"used, and vouched for":        {steps(note(func(n *inventory.Note) { n.Used = true }), discarding), filesGo},
		"sticky, with secrets to stay": {steps(described(true), data, inputs(func(in *policy.Inputs) { in.RemoveSecrets = false })), "secrets:switched-off directory:sticky-disk"},
		"not sticky":                   {steps(described(false), data), filesGo},
		"nothing says":                 {steps(data), sticky},
		"nothing says, in local":       {steps(holding("web/local/artifact")), filesGo},
		"its note may be lost":         {steps(holding("web/local/db"), inputs(func(in *policy.Inputs) { in.Notes.Lost = sample.Now() })), sticky},

		"unlike an allocation":       {steps(unlike), volume},
		"unlike one, but noted":      {steps(unlike, described(false)), filesGo},
		"half deleted":               {steps(unlike, note(func(n *inventory.Note) { n.Proved = true })), filesGo},
		"unlike one, but vouched":    {steps(unlike, discarding), filesGo},
		"among the volumes":          {steps(amongVolumes), volume},
		"among them, even by force":  {steps(amongVolumes, discarding), volume},
		"among them, and noted":      {steps(amongVolumes, described(false)), "secrets:+forgotten directory:maybe-volume"},
		"among them, noted, vouched": {steps(amongVolumes, described(false), discarding), filesGo},

		"--keep, and no job":      {steps(keeping("db")), "secrets:+forgotten directory:unknown-job"},
		"--keep, and another job": {steps(keeping("db"), described(false)), filesGo},
		"--keep, and that job":    {steps(keeping("shop"), described(false), forced), "secrets:keep-pattern directory:keep-pattern"},
		"--keep, and vouched for": {steps(keeping("db"), discarding), filesGo},
	}
	for name, test := range all {
		test.steps = append(steps(bare, switchedOn), test.steps...)
		all[name] = test
	}
	all.check(t, (*scene).fates)
}

func TestAStickyDiskIsAFindingWhateverTheSwitches(t *testing.T) {
	s := newScene(bare, described(true), holding("alloc/data/a/b", "alloc/data/c", "web/local/env", "web/local/db"))
	f := s.decide().Findings[0]
	if f.Code != policy.StickyDiskFound || f.Next != "ls -lAR /d/alloc/data /d/web/local" || !strings.Contains(f.Evidence, "may hold credentials") {
		t.Errorf("%+v", f)
	}
}

// remember takes the scene through a pass, and then lets time pass by the calendar and by the kernel's clock.
func (s *scene) remember(calendar, kernel time.Duration) {
	s.Uptime.Boot = cmp.Or(s.Uptime.Boot, "first")
	s.inputs.Notes, _ = policy.Remember(s.inputs.Notes, s.Snapshot, s.inputs, s.decide())
	s.Taken, s.Uptime.Elapsed = s.Taken.Add(calendar), s.Uptime.Elapsed+kernel
}

func after(calendar, kernel time.Duration) step {
	return func(s *scene) { s.remember(calendar, kernel) }
}

func TestNotesWithNothingNewAreWrittenOnlyIfUnsaved(t *testing.T) {
	s := newScene(bare, after(0, 0), after(0, 0))
	for _, unsaved := range []bool{false, true} {
		s.inputs.Notes.Unsaved = unsaved
		if _, changed := policy.Remember(s.inputs.Notes, s.Snapshot, s.inputs, s.decide()); changed != unsaved {
			t.Errorf("unsaved is %t, and changed is %t", unsaved, changed)
		}
	}
}

func TestTheWait(t *testing.T) {
	const day, goes, waits = 24 * time.Hour, "directory:+forgotten", "directory:retained"
	used, unused := user(inventory.User{Container: "stranger", Use: inventory.UsesFiles}), traces(func(t *inventory.Traces) { t.Users = nil })
	reboot := func(s *scene) { s.Uptime = inventory.Uptime{Boot: "second", Elapsed: time.Minute} }
	liveForAPass := func(s *scene) {
		s.Listed[s.id] = sample.Allocation(s.id, "run", "running", "running")
		s.remember(0, 0)
		delete(s.Listed, s.id)
	}
	all := cases{
		"it has passed":                    {steps(after(day, day)), goes},
		"the date has jumped":              {steps(after(day, time.Minute)), waits},
		"the date was set back":            {steps(after(time.Minute, day)), waits},
		"a migrated stamp, then a jump":    {steps(stamp(time.Hour), after(day, time.Minute)), waits},
		"a migrated stamp goes on":         {steps(stamp(time.Hour), after(day-time.Hour, day-time.Hour)), goes},
		"it goes on across a boot":         {steps(after(day/2, day/2), after(0, 0), reboot, after(day/2, day/2)), goes},
		"the time without power is missed": {steps(after(day, 0), reboot), waits},
		"it was used meanwhile":            {steps(after(day, day), used, after(time.Minute, time.Minute), unused), waits},
		"a whole wait after the use":       {steps(used, after(day, day), unused, after(day, day)), goes},
		"no wait, just after a use":        {steps(dirsAfter(0), used, after(time.Second, time.Second), unused, after(15*time.Second, 15*time.Second)), waits},
		"its users were not seen":          {steps(traces(func(t *inventory.Traces) { t.UsersRead = false }), after(day, day), files), waits},
		"it was live meanwhile":            {steps(after(day, day), liveForAPass), waits},
		"it was out of sight meanwhile":    {steps(after(day, day), func(s *scene) { clear(s.Traces) }, after(0, 0), files), waits},
		"it began in another alloc_dir":    {steps(after(day, day), func(s *scene) { s.Agent.AllocDirs = []string{"/other"} }), waits},
	}
	for name, test := range all {
		test.steps = append(steps(bare, dirsAfter(day)), test.steps...)
		all[name] = test
	}
	all.check(t, func(s *scene, t *testing.T) string { return strings.Fields(s.fates(t))[1] })
}

func TestANoteGoesOnlyAWeekAfterAllElse(t *testing.T) {
	const week = 7 * 24 * time.Hour
	for name, test := range map[string]struct {
		change step
		wait   time.Duration
		stays  bool
	}{
		"a week":               {func(*scene) {}, week, false},
		"less":                 {func(*scene) {}, week - time.Second, true},
		"alloc_dir is missing": {func(s *scene) { s.AllocDirRead = false }, week, true},
		"another agent":        {func(s *scene) { s.Agent.AllocDirs = []string{"/other"} }, week, true},
		"a narrowed pass":      {forced, week, true},
		"no list":              {func(s *scene) { s.Listed = nil }, week, true},
		"an engine silent":     {fail(inventory.SourceDocker), week, true},
	} {
		s := newScene(bare, described(true), after(0, 0), func(s *scene) { clear(s.Traces) }, test.change, after(test.wait, test.wait), after(0, 0))
		if stays := s.inputs.Notes.Allocations[s.id].KeepsDisk; stays != test.stays {
			t.Errorf("%s: it stays is %t", name, stays)
		}
	}
}

func TestNotesOfWhatHasGoneAreBounded(t *testing.T) {
	s := newScene(bare, described(true), func(s *scene) { clear(s.Traces) }, after(time.Hour, time.Hour))
	for n := 2; n < 3000; n++ {
		s.inputs.Notes.Allocations[sample.ID(n)] = inventory.Note{}
	}
	if s.remember(0, 0); len(s.inputs.Notes.Allocations) != 1001 || !s.inputs.Notes.Allocations[s.id].KeepsDisk {
		t.Error(len(s.inputs.Notes.Allocations))
	}
}

func TestWhenADiskIsSaved(t *testing.T) {
	lost := func(s *scene) {
		without("web", "pause", "network")(s)
		s.inputs.Prestart, s.inputs.Notes = true, sample.LoseState(s.Snapshot, s.id)
	}
	cases{
		"client-id is gone":     {steps(lost), "disk:+state-lost"},
		"only state.db is gone": {steps(lost, func(s *scene) { s.Agent.NodeID, s.StateMissing = sample.NodeID, true }), "disk:+state-lost"},
		"nothing is gone":       {steps(lost, func(s *scene) { s.Agent.NodeID = sample.NodeID }), ""},
		"none was ever seen":    {steps(lost, inputs(func(in *policy.Inputs) { in.Notes.NodeIDs = nil })), ""},
		"the agent runs":        {steps(lost, func(s *scene) { s.Agent.Running = yes }), ""},
		"it is only sticky":     {steps(lost, note(func(n *inventory.Note) { n.Migrates = false })), ""},
		"it is remade":          {steps(lost, remade), ""},
		"it is saved already":   {steps(lost, saved), ""},
	}.check(t, (*scene).fates)
}

func TestTheClientCollectsNoSavedDirectory(t *testing.T) {
	sticky := record(func(a *inventory.Allocation) { a.KeepsDisk = true })
	ended := func(s *scene) {
		for _, step := range steps(bare, switchedOn, servers("stop", "complete", "dead"), sticky, listed, tracked(yes)) {
			step(s)
		}
	}
	cases{
		"in its place":            {steps(ended), ""},
		"saved":                   {steps(ended, saved), "secrets:+finished directory:+finished"},
		"saved, with data":        {steps(ended, saved, holding("alloc/data/db")), "secrets:+finished directory:sticky-disk"},
		"remade":                  {steps(ended, tracked(no), remade), "secrets:+finished directory:sticky-disk"},
		"remade, and vouched for": {steps(ended, tracked(no), remade, discarding), "secrets:+finished directory:sticky-disk"},
		"saved, and at work":      {steps(ended, saved, servers("stop", "running", "running"), listed), "secrets:tracked directory:tracked"},
	}.check(t, (*scene).fates)
}

func TestAnotherAgentsAllocations(t *testing.T) {
	elsewhere := func(ready inventory.Fact) step {
		return func(s *scene) {
			servers("stop", "running", "pending")(s)
			witnesses(func(w *inventory.Witnesses) { w.Allocation.NodeID, w.NodeReady = "other", ready })(s)
			without("web", "network")(s)
		}
	}
	cases{
		"its node is ready":         {steps(elsewhere(yes)), "pause:other-agent"},
		"its node is down":          {steps(elsewhere(no)), "pause:+forgotten"},
		"its node is not known":     {steps(elsewhere(unknown)), "pause:unverified"},
		"its node was this agent's": {steps(elsewhere(yes), func(s *scene) { s.inputs.Notes.NodeIDs = map[string][]string{sample.AllocDir: {"other"}} }), "pause:+forgotten"},
		"its node was another's":    {steps(elsewhere(yes), func(s *scene) { s.inputs.Notes.NodeIDs = map[string][]string{"/other": {"other"}} }), "pause:other-agent"},
		"it has finished": {
			steps(elsewhere(yes), record(func(a *inventory.Allocation) { a.Status = "complete" }), task(func(t *inventory.Task) { t.State = "dead" })), "pause:+finished",
		},
	}.check(t, (*scene).fates)
}

func TestAContainerMustBeNamedAfterATaskOfAnEngine(t *testing.T) {
	worker := sibling("worker", inventory.Podman, inventory.StateRunning)
	driver := func(name string) step {
		return note(func(n *inventory.Note) { n.Tasks["worker"] = inventory.Task{Driver: name} })
	}
	cases{
		"no such task":        {steps(taskOnly, worker, described(false)), "web:+forgotten worker:mismatch"},
		"a raw_exec task":     {steps(taskOnly, worker, described(false), driver("raw_exec")), "web:+forgotten worker:mismatch"},
		"of the other engine": {steps(taskOnly, worker, described(false), driver("docker")), "web:+forgotten worker:+forgotten"},
		"a stranger keeps no secrets that it does not use": {
			steps(bare, switchedOn, described(false), sibling("worker", inventory.Podman, inventory.StateExited)), "worker:mismatch " + filesGo,
		},
	}.check(t, (*scene).fates)
}
