package host_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/nomad/api"

	"reaper/internal/testhost"
)

// Nomad tears these allocations down between one of reaper's readings and the next.
func TestQuickJobsLeaveAHealthyHostSilent(t *testing.T) {
	h := boot(t, testhost.Options{})
	job := testhost.Bridged(testhost.Batch("quick", testhost.Task("main", docker, "true")), 0)
	job.ParameterizedJob = &api.ParameterizedJobConfig{}
	h.must(h.Submit(h.ctx, job))
	s := h.startService("REAPER_GRACE=1m", "REAPER_REMOVE_DIRS_AFTER=0")

	const dispatches, atOnce = 50, 5
	for range dispatches / atOnce {
		var runs []string
		for range atOnce {
			run, _, err := h.Server().Jobs().Dispatch("quick", nil, nil, "", nil)
			h.must(err)
			runs = append(runs, run.DispatchedJobID)
		}
		for _, run := range runs {
			h.must(h.AwaitStatus(h.ctx, h.allocationOf(run), "run", "complete"))
		}
		h.must(h.CollectGarbage(h.ctx))
	}
	h.await("Nomad to delete every directory", func() error {
		h.must(h.CollectGarbage(h.ctx))
		left := h.run("ls", testhost.AllocDir)
		return unless(left == "", fmt.Sprint("left: ", left))
	})
	s.awaitPasses(2, "complete")
	for _, line := range s.logged("") {
		// On a busy machine, Docker can be too slow to answer in such a burst.
		if !slices.Contains([]string{"started", "Listening on", "TLS is disabled."}, line.Msg) && !strings.HasPrefix(line.Subject, "docker at") {
			t.Errorf("it logged %+v", line)
		}
	}
}
