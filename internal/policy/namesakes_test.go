package policy_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"reaper/internal/inventory"
	"reaper/internal/inventory/sample"
	"reaper/internal/policy"
)

// namesake makes the old node ID one that no pass has seen.
func namesake(ready inventory.Fact) step {
	return func(s *scene) {
		s.inputs.Notes.NodeIDs, s.inputs.Notes.Namesakes = nil, s.inputs.Notes.NodeIDs
		witnesses(func(w *inventory.Witnesses) { w.NodeReady = ready })(s)
	}
}

// rowOfNamesake gives the allocation a row under a node ID that a scan has just found.
func rowOfNamesake(s *scene) {
	registered(s)
	s.Namesakes, s.Traces[s.id].Registrations[0].NodeID, s.inputs.DeregisterServices = []string{"old"}, "old", true
}

func seenHere(s *scene) {
	note(func(n *inventory.Note) { n.Proved, n.AllocDir = true, sample.AllocDir })(s)
}

func stillRunning(s *scene) { record(func(a *inventory.Allocation) { a.Status = "running" })(s) }

func TestANamesakeLeadsToFindingsAndToNoRemoval(t *testing.T) {
	const reported, deleted = "registration:maybe-foreign stale-registration", "registration:+forgotten stale-registration"
	nextPass := func(s *scene) { after(0, 0)(s); s.Namesakes = nil }
	cases{
		"its allocation is forgotten":     {steps(nothing, rowOfNamesake), reported},
		"in the pass after the scan":      {steps(nothing, rowOfNamesake, nextPass), reported},
		"the servers have described it":   {steps(nothing, rowOfNamesake, servers("stop", "lost", "running"), nextPass), reported},
		"rules name it too":               {steps(staleRules, rowOfNamesake), "rules:maybe-foreign registration:maybe-foreign stale-registration leftover-firewall"},
		"its task is here":                {steps(taskOnly, running, rowOfNamesake), "web:+forgotten registration:+forgotten"},
		"it was once seen here":           {steps(nothing, rowOfNamesake, seenHere), deleted},
		"forced":                          {steps(nothing, rowOfNamesake, forced), deleted},
		"the servers wait for it":         {steps(oldCopy, nothing, rowOfNamesake), "registration:live stale-registration"},
		"they have not missed its node":   {steps(oldCopy, nothing, rowOfNamesake, stillRunning), "registration:live"},
		"they wait, but it's no namesake": {steps(oldCopy, nothing, registered), "registration:live"},
	}.check(t, func(s *scene, t *testing.T) string { return strings.TrimSpace(s.fates(t) + " " + s.codes(t)) })
}

func TestANamesakesRowIsNotedForTheNextPass(t *testing.T) {
	s := newScene(nothing, rowOfNamesake, inputs(func(in *policy.Inputs) { in.Notes.Allocations = nil }), after(0, 0))
	if names := s.inputs.Notes.Allocations[s.id].Services.Names; !slices.Equal(names, []string{"shop"}) {
		t.Error("the noted names are", names)
	}
}

func TestAdviceSaysWhenOnlyANamesakeIsBehindIt(t *testing.T) {
	retiring := inputs(func(in *policy.Inputs) { in.Retiring = true })
	cases{
		"nothing else":                     {steps(nothing, rowOfNamesake), "[true]"},
		"it was once seen here":            {steps(nothing, rowOfNamesake, seenHere), "[false]"},
		"a working one holds no host back": {steps(oldCopy, nothing, func(s *scene) { clear(s.Listed) }, rowOfNamesake, stillRunning, retiring), "[]"},
	}.check(t, func(s *scene, _ *testing.T) string {
		var doubts []bool
		for _, f := range s.decide().Findings {
			doubts = append(doubts, strings.Contains(f.Evidence, "first check that node old was this host"))
		}
		return fmt.Sprint(doubts)
	})
}

func TestANamesakeThatTheAgentIsSeenToHaveIsItsOwn(t *testing.T) {
	s := newScene(nothing, rowOfNamesake, inputs(func(in *policy.Inputs) { in.Notes.NodeIDs = map[string][]string{sample.AllocDir: {"old"}} }))
	if got := s.fates(t); got != "registration:+forgotten" {
		t.Error(got)
	}
}

func TestASweepThatIsAdvisedForANamesakesRowCanDeleteIt(t *testing.T) {
	s := newScene(nothing, rowOfNamesake, traces(func(t *inventory.Traces) { t.Registrations[0].Service = "no\ncommand" }))
	if got := s.advice(t); got != "reaper sweep --deregister-services --force ID" {
		t.Error(got)
	}
}
