package daemon_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"reaper/internal/inventory"
	"reaper/internal/inventory/sample"
	"reaper/internal/policy"
	"reaper/internal/sweep"
)

func TestAStepThatKeepsFailingIsTriedEverLessOftenAndLoggedOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(30 * time.Second)
		r.orphans[1], r.refuses = true, true
		r.during(t, func() { time.Sleep(40 * time.Minute) })
		var gaps []time.Duration
		for i, at := range r.stops[1:] {
			gaps = append(gaps, at-r.stops[i])
		}
		expect(t, "gaps", fmt.Sprint(gaps), "[2s 4s 8s 16s 32s 1m4s 2m8s 4m16s 8m32s 10m0s 10m0s]")
		expect(t, "log", strings.ReplaceAll(r.messages(), "holding an orphan back, ", ""), "finding, fault")
	})
}

func TestEachNewCauseOfAFaultIsLogged(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(time.Hour)
		r.during(t, func() {
			for _, cause := range []string{"refused on port 50001", "refused on port 50002", "403", "403", "refused on port 50003", ""} {
				time.Sleep(time.Minute)
				r.locked(func() { r.fault = cause })
				r.changes <- struct{}{}
			}
			time.Sleep(time.Minute)
		})
		expect(t, "log", r.messages(), "fault, fault, recovered")
		expect(t, "the second cause", fmt.Sprint(strings.Contains(r.log.String(), "error=403")), "true")
	})
}

func TestTheEndOfASlowStopIsCountedAndStartsAPass(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, late := newRig(time.Hour), make(chan sweep.Late, 1)
		r.late = []<-chan sweep.Late{late}
		var counted int
		r.ObserveLate = func(steps []sweep.Step) { counted += len(steps) }
		r.during(t, func() {
			time.Sleep(10 * time.Minute)
			late <- sweep.Late{Steps: []sweep.Step{{Done: true}}}
			time.Sleep(time.Minute)
		})
		expect(t, "passes and steps", fmt.Sprint(r.passes, counted), "[0s 10m0s] 1")
	})
}

func TestWorkThatIsPutOffStartsAPass(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(time.Hour)
		r.Pass = func(ctx context.Context, in policy.Inputs, record func(sweep.Step)) sweep.Result {
			result := r.pass(ctx, in, record)
			result.PutOff = elapsed() == 0
			return result
		}
		r.during(t, func() { time.Sleep(time.Minute) })
		expect(t, "passes", fmt.Sprint(r.passes), "[0s 1s]")
	})
}

func TestAnEngineThatIsDownIsWatchedClosely(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(time.Hour)
		r.fault = "down"
		r.during(t, func() { time.Sleep(25 * time.Second) })
		expect(t, "passes", fmt.Sprint(r.passes), "[0s 10s 20s]")
	})
}

func TestRulesThatOutlastTheirAllocationAreStillKnownToBeOurs(t *testing.T) {
	for _, seenLive := range []bool{true, false} {
		synctest.Test(t, func(t *testing.T) {
			r, work := newRig(time.Minute), 0
			r.Observe = func(result sweep.Result) { work = result.Plan.Work() }
			r.furnish = func(s *inventory.Snapshot) {
				s.Sources = append(s.Sources, inventory.Source{Name: inventory.SourceFirewall})
				if seenLive && elapsed() == 0 {
					sample.AddLive(s, sample.ID(1))
					return
				}
				sample.AddLeftovers(s, sample.ID(1))
				s.Traces[sample.ID(1)] = inventory.Traces{Rules: s.Traces[sample.ID(1)].Rules, Scanned: true, TasksRead: true, NamespaceFile: inventory.No}
			}
			r.during(t, func() { time.Sleep(10 * time.Minute) })
			expect(t, "released", fmt.Sprint(work == 1), fmt.Sprint(seenLive))
		})
	}
}
