package sweep

import (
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
	if err == nil {
		err = j.settleRepairs(ctx, repairs)
	}
	for _, step := range steps {
		step.Done, step.Err = true, err
		j.Record(step)
		j.append(step)
	}
}

func (j *job) settleRepairs(ctx context.Context, repairs []policy.Item) error {
	after := j.replanner.decide(ctx, j.planned.ID, time.Now())
	w := after.Witnesses
	wanted := policy.WantedHere(w, j.agent.NodeID)
	stopped := w.Servers == inventory.Gone || w.Servers == inventory.Found && !w.Allocation.Live() || after.complete && len(after.Items) == 0
	if !wanted && !stopped {
		return errors.New("the network is back, but it is not known whether the allocation is still wanted: " + w.BothSay())
	}
	var errs []error
	for _, it := range repairs {
		repair, _ := it.Subject.(policy.Repair)
		if wanted {
			errs = append(errs, j.Changers.Networks.FinishRepair(repair.Network))
		} else {
			errs = append(errs, j.Changers.Networks.UndoRepair(ctx, repair.Network))
		}
	}
	if err := errors.Join(errs...); err != nil || wanted {
		return err
	}
	return fmt.Errorf("the allocation was stopped meanwhile, and the repair was undone: %w", inventory.ErrGone)
}
