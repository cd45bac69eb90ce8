package daemon_test

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"reaper/internal/inventory"
	"reaper/internal/inventory/sample"
	"reaper/internal/policy"
	"reaper/internal/sweep"
)

// network is a fake daemon.Network.
type network struct {
	changes chan struct{}
	settles atomic.Int64
}

func (n *network) Changes() <-chan struct{} { return n.changes }
func (n *network) Settles() time.Time       { return time.Unix(0, n.settles.Load()) }

func TestAPassWaitsForTheEndOfAReload(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(time.Hour)
		r.during(t, func() {
			time.Sleep(10 * time.Second)
			r.network.settles.Store(time.Now().Add(time.Hour).UnixNano()) // The changes never end.
			r.changes <- struct{}{}
			time.Sleep(5 * time.Second)
			r.network.changes <- struct{}{}
			time.Sleep(time.Minute)
		})
		expect(t, "passes", fmt.Sprint(r.passes), "[0s 15s]")
	})
}

func TestRepairsThatAreUndoneAgainAndAgainSlowDown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(time.Hour)
		r.Settings.RepairNetworks = true
		r.furnish = func(s *inventory.Snapshot) { sample.AddLostNetwork(s, sample.ID(1)) }
		var repairs []time.Duration
		r.Pass = func(ctx context.Context, in policy.Inputs, record func(sweep.Step)) sweep.Result {
			result := r.pass(ctx, in, record)
			for _, it := range result.Plan.Allocations[0].Items {
				if it.Acts() {
					result.Steps = append(result.Steps, sweep.Step{Action: it.Action, Done: true, Allocation: result.Plan.Allocations[0], Item: it})
					repairs = append(repairs, elapsed())
					r.network.changes <- struct{}{}
				}
			}
			return result
		}
		r.during(t, func() { time.Sleep(40 * time.Second) })
		expect(t, "repairs", fmt.Sprint(repairs), "[0s 1s 2s 3s 4s 6s 10s 18s 34s]")
	})
}
