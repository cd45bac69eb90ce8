package policy_test

import (
	"testing"
	"time"

	"reaper/internal/inventory"
	"reaper/internal/inventory/sample"
)

func TestWhatTheClientDoesNotStopIsReported(t *testing.T) {
	stoppedAgo := func(ago time.Duration) step {
		return func(s *scene) {
			running(s)
			servers("stop", "running", "running")(s)
			tracked(yes)(s)
			record(func(a *inventory.Allocation) { a.Modified = sample.Ago(ago) })(s)
		}
	}
	stopped := stoppedAgo(time.Hour)
	forgottenAgo := func(ago time.Duration) step {
		return func(s *scene) {
			running(s)
			s.Witnesses[s.id] = inventory.Witnesses{Servers: inventory.Gone, Tracked: yes}
			here(s)
			s.remember(ago/2, ago/2)
			s.remember(ago/2, ago/2)
		}
	}
	poststop := task(func(t *inventory.Task) { t.Hook = "poststop" })
	failed := record(func(a *inventory.Allocation) { a.Desired, a.Status = "run", "failed" })
	delayed := task(func(t *inventory.Task) { t.ShutdownDelay = 2 * time.Hour })
	awaitsPoststop := record(func(a *inventory.Allocation) {
		a.Tasks = map[string]inventory.Task{"web": {Driver: "docker", State: "dead"}, "flush": {Driver: "docker", Hook: "poststop", State: "pending"}}
	})
	exited := web(func(c *inventory.Container) { c.State, c.Finished = inventory.StateExited, sample.Ago(time.Hour) })
	cases{
		"told to stop":                         {steps(stopped), "not-stopped"},
		"a moment ago":                         {steps(stoppedAgo(time.Minute)), ""},
		"the agent has just started":           {steps(stopped, func(s *scene) { s.Agent.Started = sample.Now() }), ""},
		"in its shutdown_delay":                {steps(stopped, delayed), ""},
		"in its kill_timeout":                  {steps(stopped, task(func(t *inventory.Task) { t.KillTimeout = 2 * time.Hour })), ""},
		"failed, and not taken on":             {steps(stopped, failed), "not-stopped"},
		"its poststop task runs":               {steps(stopped, poststop), ""},
		"its poststop task is to come":         {steps(stopped, awaitsPoststop, without("web")), ""},
		"its poststop task has gone unnoticed": {steps(stopped, poststop, failed, without("web")), "not-stopped"},
		"an engine is silent":                  {steps(stopped, fail(inventory.SourcePodman)), ""},
		"its container is stuck":               {steps(stopped, exited), ""},
		"its container is missing":             {steps(stopped, without("web")), "container-missing"},
		"forgotten":                            {steps(forgottenAgo(3 * time.Minute)), "not-stopped"},
		"forgotten a moment ago":               {steps(forgottenAgo(time.Minute)), ""},
		"forgotten, with no task":              {steps(forgottenAgo(time.Hour), without("web")), "not-stopped"},
		"forgotten, with only files":           {steps(forgottenAgo(time.Hour), without("web", "pause", "network")), ""},
		"forgotten in its delay":               {steps(stopped, delayed, after(0, 0), forgottenAgo(time.Hour)), ""},
		"forgotten in its poststop":            {steps(stopped, poststop, after(0, 0), forgottenAgo(time.Hour)), ""},
	}.check(t, (*scene).codes)
}
