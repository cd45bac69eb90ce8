package sweep

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"reaper/internal/inventory"
	"reaper/internal/policy"
)

// repair puts an allocation's networks back, and then looks again. If the allocation was stopped
// meanwhile, the new port rules would shadow its replacement's, so they are taken back.
// In every other case of doubt the notes stay, and the next pass goes on from them.
func (w *allocWork) repair(ctx context.Context, a policy.Allocation, repairs []policy.Item) {
	var steps []Step
	var err error
	w.repairing.Add(1)
	for _, it := range repairs {
		step := Step{Action: it.Action, Allocation: a, Item: it}
		w.Record(step)
		steps = append(steps, step)
		if err = w.change(ctx, a, it); err != nil {
			break
		}
	}
	w.repairing.Add(-1)
	w.leaveLane()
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
func (w *allocWork) settleRepairs(ctx context.Context, items []policy.Item, failure error) error {
	var repairs []policy.Repair
	for _, it := range items {
		repair, _ := it.Subject.(policy.Repair)
		repairs = append(repairs, repair)
	}
	after := w.replanner.decideTogether(ctx, w.planned.ID, func() bool { return w.repairing.Load() > 0 })
	switch fate, why := policy.AfterRepair(after.Allocation, repairs, w.agent.NodeID, after.complete); {
	case fate == policy.RepairUnwanted:
		return w.undoRepairs(ctx, repairs, why, errors.Is(failure, inventory.ErrUndone))
	case failure != nil:
		return failure
	case fate == policy.RepairReplaced:
		return cmp.Or(w.finishRepairs(repairs), calledOff(why))
	case fate == policy.RepairInDoubt:
		return partial(why)
	case fate == policy.RepairIneffective:
		return cmp.Or(w.finishRepairs(repairs), errors.New(why))
	case fate == policy.RepairPartial:
		return cmp.Or(w.finishRepairs(repairs), error(partial(why)))
	}
	return w.finishRepairs(repairs)
}

func (w *allocWork) finishRepairs(repairs []policy.Repair) (err error) {
	for _, repair := range repairs {
		err = errors.Join(err, w.Changers.Networks.FinishRepair(repair.Network))
	}
	return err
}

// undoRepairs returns the outcome of repairs that are unwanted. undone says that one has already taken itself back.
func (w *allocWork) undoRepairs(ctx context.Context, repairs []policy.Repair, why string, undone bool) (failure error) {
	for _, repair := range repairs {
		did, err := w.Changers.Networks.UndoRepair(ctx, repair.Network)
		undone, failure = undone || did, errors.Join(failure, err)
	}
	if undone {
		return cmp.Or(failure, fmt.Errorf("%s, and %w", why, inventory.ErrUndone))
	}
	return cmp.Or(failure, calledOff(why))
}

// calledOff is the error of a repair that was skipped, and has not failed.
func calledOff(why string) error { return fmt.Errorf("%s: %w", why, inventory.ErrGone) }

// partial is the error of a repair that has not failed, and yet is not known to have left the path whole and wanted.
type partial string

func (p partial) Error() string { return string(p) }
