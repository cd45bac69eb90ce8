package policy_test

import (
	"fmt"
	"testing"

	"reaper/internal/inventory"
	"reaper/internal/inventory/sample"
	"reaper/internal/policy"
)

func TestTheCatalogueIsScannedOnceAfterServicesMayHaveBeenMissed(t *testing.T) {
	noted := func(services inventory.Services) step {
		return func(s *scene) {
			note := inventory.Note{Job: inventory.Job{FromServers: true}, Asked: true, Services: services}
			s.inputs.Notes.Allocations = map[inventory.AllocID]inventory.Note{s.id: note}
		}
	}
	hadNode := func(id string) step {
		return func(s *scene) { s.inputs.Notes.NodeIDs = map[string][]string{sample.AllocDir: {id}} }
	}
	noRows := traces(func(t *inventory.Traces) { t.RegistrationsRead = true })
	due := func(s *scene) { s.inputs.Notes.ScanDue = true }
	plain := noted(inventory.Services{})
	cases{
		"an orphan that was never described": {steps(), "true"},
		"one without services":               {steps(plain), "false"},
		"one whose names were not noted":     {steps(noted(inventory.Services{Declared: true}), noRows), "true"},
		"one whose names were":               {steps(noted(inventory.Services{Declared: true, Names: []string{"web"}}), noRows), "false"},
		"one that the servers still know":    {steps(noted(inventory.Services{Declared: true}), noRows, servers("stop", "lost", "running")), "false"},
		"a new node ID":                      {steps(plain, hadNode("old")), "true"},
		"the same node ID":                   {steps(plain, hadNode(sample.NodeID)), "false"},
		"the scan has failed":                {steps(plain, due), "true"},
		"it has been made":                   {steps(due, func(s *scene) { s.ServicesScanned = true }), "false"},
	}.check(t, func(s *scene, _ *testing.T) string {
		s.inputs.KeepsNotes = true
		s.inputs.Notes, _ = policy.Remember(s.inputs.Notes, s.Snapshot, s.inputs, s.decide())
		return fmt.Sprint(policy.ScanIsDue(s.Snapshot, s.inputs))
	})
}
