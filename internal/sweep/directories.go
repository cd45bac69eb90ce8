package sweep

import (
	"context"
	"errors"
	"slices"
	"time"

	"reaper/internal/policy"
)

const (
	// lockGap is how long a sweep leaves the lock free between two turns of deleting. It outlasts the
	// time between two tries of another pass.
	lockGap = 200 * time.Millisecond
	// A deletion looks at the pause file every pauseGap, and at Nomad's switches every pauseAsks-th time.
	pauseGap, pauseAsks = 50 * time.Millisecond, 60
)

// errPaused ends a deletion that is under way.
var errPaused = errors.New("reaper was paused meanwhile, and the rest of the directory stays")

// deleteDirectories is the last wave. It works in turns, so that new orphans, repairs and whoever
// waits for the lock get theirs in between. The daemon leaves the next turn to its next pass.
func (a *actor) deleteDirectories(ctx context.Context, work []*allocWork) {
	slices.SortStableFunc(work, func(a, b *allocWork) int { return a.directory().Created.Compare(b.directory().Created) })
	for work = a.deleteForATurn(ctx, work); len(work) > 0 && ctx.Err() == nil; work = a.deleteForATurn(ctx, work) {
		if a.Request.Inputs.Daemon {
			a.result.PutOff = true
			return
		}
		a.lock.release()
		time.Sleep(lockGap)
		if err := a.lock.take(ctx); err != nil {
			a.result.fail(acting, err)
			return
		}
		if a.lock.waited {
			a.replanner.forget()
		}
	}
}

// deleteForATurn returns the work that it did not begin. After slowAfter it begins only what needs no
// further request to Nomad.
func (a *actor) deleteForATurn(ctx context.Context, work []*allocWork) []*allocWork {
	start := time.Now()
	deleteIfThereIsTime := func(w *allocWork, ctx context.Context) {
		if w.deleting = time.Since(start) < slowAfter || a.replanner.isFresh(w.planned.ID); w.deleting {
			w.deleteDirectory(ctx)
		}
	}
	a.wave(ctx, slices.DeleteFunc(slices.Clone(work), func(w *allocWork) bool { return w.directory().ForRoom }), deleteIfThereIsTime)

	// Those that go for room go one by one, each after a look at the disk as the last has left it.
	forRoom := slices.DeleteFunc(slices.Clone(work), func(w *allocWork) bool { return !w.directory().ForRoom })
	a.replanner.queue(forRoom)
	for _, w := range forRoom {
		disk, err := a.Disk(a.agent.AllocDirs[0])
		if err != nil || !a.Request.Inputs.NeedsRoom(disk) || len(a.Store.Busy()) > 0 {
			return slices.DeleteFunc(work, func(w *allocWork) bool { return w.deleting || w.directory().ForRoom })
		}
		if deleteIfThereIsTime(w, ctx); !w.deleting {
			break
		}
	}
	return slices.DeleteFunc(work, func(w *allocWork) bool { return w.deleting })
}

// directory is the planned one.
func (w *allocWork) directory() (d policy.Directory) {
	for _, it := range w.planned.Items {
		if found, ok := it.Subject.(policy.Directory); ok {
			d = found
		}
	}
	return d
}

// deleteDirectory goes ahead only if a look taken after the last change shows nothing but files to remove.
// Whatever a release has left behind would lose the proof of its owner along with the directory.
func (w *allocWork) deleteDirectory(ctx context.Context) {
	if ctx.Err() != nil || w.Paused(ctx, w.agent.NodeID, false) {
		return
	}
	a := w.decide(ctx, w.changedAt).Allocation
	if len(w.pendingAt(a, policy.StageSave, policy.StageSecrets-1)) > 0 || !w.carryOut(ctx, a, policy.StageSecrets, policy.StageDirectory-1) {
		return
	}
	for _, it := range w.pendingAt(a, policy.StageDirectory, policy.StageDirectory) {
		deletion := func() []Step {
			return []Step{w.attempt(Step{Action: it.Action, Allocation: a, Item: it}, func(step *Step) error {
				defer func() { step.Freed = w.freed }()
				return w.untilPaused(ctx, func(ctx context.Context) error { return w.change(ctx, a, it) })
			})}
		}
		if w.directory().ForRoom && !w.Request.Inputs.Daemon { // No later pass would go on with the next.
			w.append(deletion()...)
		} else if steps, ended := w.slowly(false, deletion); ended {
			w.append(steps...)
		}
	}
}

// untilPaused runs long work, and cancels it if reaper is paused.
func (a *actor) untilPaused(ctx context.Context, work func(context.Context) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watch := func(gap time.Duration, askNomad bool) {
		for ticks := time.Tick(gap); ; {
			select {
			case <-ctx.Done():
				return
			case <-ticks:
				if a.Paused(ctx, a.agent.NodeID, askNomad) {
					cancel(errPaused)
				}
			}
		}
	}
	go watch(pauseGap, false) // Servers that hang must not hide the file.
	go watch(pauseAsks*pauseGap, true)
	err := work(ctx)
	if err != nil && errors.Is(context.Cause(ctx), errPaused) {
		return errPaused
	}
	return err
}
