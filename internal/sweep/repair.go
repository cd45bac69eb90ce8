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
func (w *allocWork) repair(ctx context.Context, a policy.Allocation, repairs []policy.Item) {
	var steps []Step
	var err error
	for _, it := range repairs {
		step := Step{Action: it.Action, Allocation: a, Item: it}
		w.Record(step)
		steps = append(steps, step)
		if err = w.change(ctx, a, it); err != nil {
			break
		}
	}
	w.leaveLane() // The look that follows is shared by all who wait for one.
	if err == nil || ctx.Err() == nil {
		err = w.settleRepairs(ctx, repairs, err)
	}
	for _, step := range steps {
		step.Done, step.Err = true, err
		w.Record(step)
		w.append(step)
	}
}

// settleRepairs keeps the repairs or takes them back, as a fresh look says. Those that ended in a
// failure may have added rules too.
func (w *allocWork) settleRepairs(ctx context.Context, repairs []policy.Item, failure error) error {
	after := w.replanner.decide(ctx, w.planned.ID, time.Now())
	finish := func(n inventory.Network) error { return w.Changers.Networks.FinishRepair(n) }
	undo := func(n inventory.Network) error { return w.Changers.Networks.UndoRepair(ctx, n) }
	switch fate, why := policy.AfterRepair(after.Allocation, w.agent.NodeID, after.complete); {
	case fate == policy.RepairUnwanted:
		return cmp.Or(eachNetwork(repairs, undo), calledOff(why+", and the repair was undone"))
	case failure != nil:
		return failure
	case fate == policy.RepairReplaced:
		return cmp.Or(eachNetwork(repairs, finish), calledOff(why))
	case fate == policy.RepairWanted:
		return eachNetwork(repairs, finish)
	default:
		return errors.New(why)
	}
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
