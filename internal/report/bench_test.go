package report_test

import (
	"io"
	"testing"

	"reaper/internal/inventory"
	"reaper/internal/inventory/sample"
	"reaper/internal/policy"
	"reaper/internal/report"
	"reaper/internal/sweep"
)

// BenchmarkJudge400Directories is all that a sweep computes about directories that it may not delete.
func BenchmarkJudge400Directories(b *testing.B) {
	s := sample.Snapshot()
	for n := range 400 {
		s.Witnesses[sample.ID(n)] = inventory.Witnesses{ClientOnly: true, Tracked: inventory.No}
		s.Traces[sample.ID(n)] = inventory.Traces{Directory: "/d", TasksRead: true, Contents: inventory.Contents{Real: inventory.Yes}}
	}
	for b.Loop() {
		policy.Uninspected(s, policy.Inputs{}, false)
		policy.Suspects(s, policy.Inputs{}, s.Taken, false)
		policy.Needs(s, policy.Inputs{}, s.Taken)
		if err := report.WriteTable(io.Discard, sweep.Judge(s, policy.Inputs{}), "", report.Style{}); err != nil {
			b.Fatal(err)
		}
	}
}
