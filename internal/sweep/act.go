package sweep

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"reaper/internal/inventory"
	"reaper/internal/policy"
)

const (
	// parallel is how many allocations are being worked on in one lane at a time.
	parallel = 8
	// slowAfter is how long a pass waits for a stop or a deletion before it leaves it to go on alone.
	slowAfter = 5 * time.Second
)

// actor carries out a plan.
type actor struct {
	Pass
	agent     inventory.Agent
	replanner *replanner
	brake     *brake
	// repairing counts the repairs that are under way.
	repairing atomic.Int32
	lock      *hostLock

	mu     sync.Mutex
	result *Result
}

// allocWork is the work on one allocation. One goroutine has it at a time.
type allocWork struct {
	*actor
	planned policy.Allocation
	// leaveLane lets the next allocation in. It may be called more than once.
	leaveLane func()

	// done holds the keys of the items that are dealt with, and stopped those of the tasks that it
	// has stopped. stoppedAt is when the last of those ended.
	done, stopped map[string]bool
	stoppedAt     time.Time
	// changedAt is when the last stop, or the last change to its network, ended. Either can leave something new in sight.
	changedAt time.Time
	// postponed reports that the rest of the work is for a later pass.
	postponed bool
	// deleting reports that the turn of its directory has come.
	deleting bool
	// freed is the bytes that the deletion of its directory has freed.
	freed int64
}

// act carries out the plan. The caller has taken the lock.
func (p Pass) act(ctx context.Context, result *Result, lock *hostLock) {
	a := &actor{Pass: p, agent: result.Snapshot.Agent, result: result, lock: lock}
	var err error
	a.brake, err = newBrake(p.Store, p.Request.Inputs)
	result.fail("brake", err)
	a.replanner = newReplanner(p, a.brake, result, lock.waited)

	// Disks are saved first, whatever else may hang. Stale rules go before any repair, whose rules would
	// come behind them. Unmounting another orphan's volume may need a CSI
	// plugin, so those go after the rest. Directories go last, since they are large and in nobody's way.
	var saves, staleRules, ordinary, plugins, directories []*allocWork
	busy := p.Store.Busy()
	for _, planned := range result.Plan.Allocations {
		w := &allocWork{actor: a, planned: planned, done: map[string]bool{}}
		has := func(first, last policy.Stage) bool { return len(w.pendingAt(planned, first, last)) > 0 }
		if has(policy.StageSave, policy.StageSave) {
			saves = append(saves, w)
		}
		if planned.Work() == 0 || busy[planned.ID] {
			continue
		}
		deletes := has(policy.StageDirectory, policy.StageDirectory)
		if deletes {
			directories = append(directories, w)
		}
		switch {
		case !has(policy.StageSave+1, policy.StageDirectory-1) || deletes && planned.OnlyFiles():
		case len(w.pending(planned, policy.KindRules, policy.KindNamespace, policy.KindSecrets, policy.KindDirectory)) == planned.Work() && has(policy.StageNetwork, policy.StageNetwork):
			staleRules = append(staleRules, w)
		case slices.ContainsFunc(planned.Items, isCSIPlugin):
			plugins = append(plugins, w)
		default:
			ordinary = append(ordinary, w)
		}
	}
	a.wave(ctx, saves, (*allocWork).save)
	a.wave(ctx, staleRules, (*allocWork).clear)
	a.wave(ctx, ordinary, (*allocWork).clear)
	a.wave(ctx, plugins, (*allocWork).clear)
	_ = p.Changers.Networks.Tidy() // What stays is tried again, and goes at the next boot.
	a.deleteDirectories(ctx, slices.DeleteFunc(directories, func(w *allocWork) bool { return w.postponed }))
	result.noteSources(a.replanner.failures)
	result.interrupted(ctx)
}

// wave works on allocations side by side. Each engine has a lane of its own, so that one which
// hangs holds up no other. A lane takes its allocations in order, which lets the replanner look ahead.
func (a *actor) wave(ctx context.Context, work []*allocWork, script func(*allocWork, context.Context)) {
	lanes := map[string][]*allocWork{}
	var all sync.WaitGroup
	for _, w := range work {
		// A graceful stop is mostly waiting, and the brake already bounds their number.
		if slices.ContainsFunc(w.pending(w.planned), policy.Item.Stops) {
			w.leaveLane = func() {}
			all.Go(func() { script(w, ctx) })
			continue
		}
		var socket string
		if containers := w.pending(w.planned, policy.KindContainer); len(containers) > 0 {
			socket = containerOf(containers[0]).Socket
		}
		lanes[socket] = append(lanes[socket], w)
	}
	for _, lane := range lanes {
		a.replanner.queue(lane)
		all.Go(func() {
			places := make(chan struct{}, parallel)
			for _, w := range lane {
				places <- struct{}{}
				w.leaveLane = sync.OnceFunc(func() { <-places })
				all.Go(func() {
					defer w.leaveLane()
					script(w, ctx)
				})
			}
		})
	}
	all.Wait()
}

// pending lists the items of those kinds, or of any, that are to be acted on and not yet dealt with.
func (w *allocWork) pending(a policy.Allocation, kinds ...policy.Kind) []policy.Item {
	return slices.DeleteFunc(slices.Clone(a.Items), func(it policy.Item) bool {
		return !it.Acts() || w.done[it.Key] || len(kinds) > 0 && !slices.Contains(kinds, it.Kind)
	})
}

// pendingAt lists the pending items of the stages from first to last, in the order of acting.
func (w *allocWork) pendingAt(a policy.Allocation, first, last policy.Stage) []policy.Item {
	stage := func(it policy.Item) policy.Stage { return it.Kind.Info().Stage }
	items := slices.DeleteFunc(w.pending(a), func(it policy.Item) bool { return stage(it) < first || stage(it) > last })
	slices.SortStableFunc(items, func(a, b policy.Item) int { return cmp.Compare(stage(a), stage(b)) })
	return items
}

// decide returns fresh decisions, from a look begun no earlier than since, and notes the planned
// items that they call off.
func (w *allocWork) decide(ctx context.Context, since time.Time) look {
	fresh := w.replanner.decide(ctx, w.planned.ID, since)
	for _, it := range fresh.Items {
		// A process task is done with its stop, unless it is seen to run afterwards.
		if it.Kind == policy.KindProcess && it.RunningTask() && !fresh.taken.Before(w.stoppedAt) {
			delete(w.done, it.Key)
		}
	}
	for _, planned := range w.pending(w.planned) {
		if i := slices.IndexFunc(fresh.Items, func(it policy.Item) bool { return it.Key == planned.Key }); i >= 0 && !fresh.Items[i].Acts() {
			w.append(Step{Action: policy.Keep, Done: true, Allocation: fresh.Allocation, Item: fresh.Items[i]})
		}
	}
	return fresh
}

// attempt records the intent, makes the change, and records the outcome, which change may add to.
func (a *actor) attempt(step Step, change func(*Step) error) Step {
	a.Record(step)
	step.Err = change(&step)
	step.Done = true
	a.Record(step)
	return step
}

// append adds steps that are done to the result, and reports whether none failed.
func (w *allocWork) append(steps ...Step) bool {
	succeeded := true
	for _, step := range steps {
		switch {
		case step.Status() == Failed:
			succeeded, w.postponed = false, true
		case step.Action == step.Item.Action && step.Action != policy.Keep:
			w.done[step.Item.Key] = true
		}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.result.Steps = append(w.result.Steps, steps...)
	return succeeded
}

// do carries out an item's own action, unless the pass has been cancelled.
func (w *allocWork) do(ctx context.Context, a policy.Allocation, it policy.Item) bool {
	if ctx.Err() != nil {
		w.postponed = true
		return false
	}
	if it.Kind.Info().Stage == policy.StageNetwork {
		defer func() { w.changedAt = time.Now() }()
	}
	return w.append(w.attempt(Step{Action: it.Action, Allocation: a, Item: it, RemoveVolumes: w.RemoveVolumes}, func(*Step) error { return w.change(ctx, a, it) }))
}

// slowly runs work that may take hours. If that is not done within slowAfter, it claims the
// allocation and returns false, so that the pass can end and release the lock. The steps then
// arrive on the result's Late. goesOn says that more is to be done after them.
func (w *allocWork) slowly(goesOn bool, work func() []Step) ([]Step, bool) {
	finished := make(chan []Step, 1)
	go func() { finished <- work() }()
	select {
	case steps := <-finished:
		return steps, true
	case <-time.After(slowAfter):
	}
	release, err := w.Store.Claim(w.planned.ID)
	if err != nil { // With no claim, only the lock keeps other passes away.
		return <-finished, true
	}
	late := make(chan Late, 1)
	go func() {
		steps := <-finished
		release()
		late <- Late{w.planned.ID, steps, goesOn && !slices.ContainsFunc(steps, func(s Step) bool { return s.Status() == Failed })}
	}()
	w.postponed = true
	w.mu.Lock()
	defer w.mu.Unlock()
	w.result.Late, w.result.ongoing = append(w.result.Late, late), append(w.result.ongoing, w.planned.ID)
	return nil, false
}

// containerOf returns the item's container, which is zero for another kind of item.
func containerOf(it policy.Item) policy.Container {
	c, _ := it.Subject.(policy.Container)
	return c
}

func isCSIPlugin(it policy.Item) bool { return containerOf(it).IsCSIPlugin() }
