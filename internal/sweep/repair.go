package sweep

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"reaper/internal/inventory"
	"reaper/internal/policy"
)

// repair puts an allocation's networks back, and then looks again. If the allocation was stopped
// meanwhile, the new port rules would shadow its replacement's, so they are taken back at once.
// In every other case of doubt the notes stay, and the next pass goes on from them.
func (j *job) repair(ctx context.Context, a policy.Allocation, repairs []policy.Item) {
	var steps []Step
	var err error
	for _, it := range repairs {
		step := Step{Action: it.Action, Allocation: a, Item: it}
		j.Record(step)
		steps = append(steps, step)
		if err = j.change(ctx, a, it); err != nil {
			break
		}
	}
	j.leaveLane() // The look that follows is shared by all who wait for one.
	if err == nil || ctx.Err() == nil {
		err = j.settleRepairs(ctx, repairs, err)
	}
	for _, step := range steps {
		step.Done, step.Err = true, err
		j.Record(step)
		j.append(step)
	}
}

// settleRepairs keeps the repairs or takes them back, as a fresh look says. Those that ended in a
// failure may have added rules too.
func (j *job) settleRepairs(ctx context.Context, repairs []policy.Item, failure error) error {
	after := j.replanner.decide(ctx, j.planned.ID, time.Now())
	w := after.Witnesses
	var listed, noted bool
	for _, it := range after.Items {
		if n, ok := it.Subject.(policy.Network); ok && !n.HalfMade {
			listed, noted = true, noted || n.RepairBegun
		}
	}
	finish := func(n inventory.Network) error { return j.Changers.Networks.FinishRepair(n) }
	undo := func(n inventory.Network) error { return j.Changers.Networks.UndoRepair(ctx, n) }

	switch {
	case w.Servers == inventory.Gone || w.Servers == inventory.Found && !w.Allocation.Live():
		return cmp.Or(eachNetwork(repairs, undo), calledOff("the allocation was stopped meanwhile, and the repair was undone"))
	case after.complete && !listed:
		return cmp.Or(eachNetwork(repairs, undo), calledOff("its network was torn down meanwhile, and the repair was undone"))
	case failure != nil:
		return failure
	case after.complete && !noted: // An agent does that as it starts.
		return cmp.Or(eachNetwork(repairs, finish), calledOff("Nomad has made its network afresh meanwhile"))
	case policy.WantedHere(w, j.agent.NodeID):
		return eachNetwork(repairs, finish)
	}
	return errors.New("the network is back, but it is not known whether the allocation is still wanted: " + w.BothSay())
}

func eachNetwork(repairs []policy.Item, do func(inventory.Network) error) error {
	var errs []error
	for _, it := range repairs {
		repair, _ := it.Subject.(policy.Repair)
		errs = append(errs, do(repair.Network))
	}
	return errors.Join(errs...)
}

// calledOff is the error of a repair that was skipped, and has not failed.
func calledOff(why string) error { return fmt.Errorf("%s: %w", why, inventory.ErrGone) }
