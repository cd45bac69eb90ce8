package sweep

import (
	"context"
	"slices"
	"sync"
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

	mu     sync.Mutex
	result *Result
}

// job is the work on one allocation. One goroutine has it at a time.
type job struct {
	*actor
	planned policy.Allocation
	// leaveLane lets the next allocation in. It may be called more than once.
	leaveLane func()

	// done holds the keys of the items that are dealt with, and stopped those of the tasks that it
	// has stopped. stoppedAt is when the last of those ended.
	done, stopped map[string]bool
	stoppedAt     time.Time
	// halted reports that the rest of the work is for a later pass.
	halted bool
}

func (p Pass) act(ctx context.Context, result *Result) {
	release, waited, err := p.Store.Lock(ctx)
	if err != nil {
		result.fail(acting, err)
		return
	}
	a := &actor{Pass: p, agent: result.Snapshot.Agent, result: result}
	a.brake, err = newBrake(p.Store, p.Request.Inputs)
	result.fail("brake", err)
	a.replanner = newReplanner(p, a.brake, result, waited)

	// Unmounting another orphan's volume may need a CSI plugin, so those go after the rest.
	// Directories go last, since they are large and in nobody's way.
	var ordinary, plugins, directories []*job
	busy := p.Store.Busy()
	for _, planned := range result.Plan.Allocations {
		if planned.Work() == 0 || busy[planned.ID] {
			continue
		}
		j := &job{actor: a, planned: planned, done: map[string]bool{}}
		switch isDirectory := ofKind(policy.KindDirectory); {
		case slices.ContainsFunc(planned.Items, isCSIPlugin):
			plugins = append(plugins, j)
		case slices.ContainsFunc(planned.Items, func(it policy.Item) bool { return it.Acts() && !isDirectory(it) }):
			ordinary = append(ordinary, j)
		}
		if len(j.pending(planned, policy.KindDirectory)) > 0 {
			directories = append(directories, j)
		}
	}
	a.wave(ctx, ordinary, (*job).clear)
	a.wave(ctx, plugins, (*job).clear)
	a.deleteDirectories(ctx, slices.DeleteFunc(directories, func(j *job) bool { return j.halted }))
	_ = p.Changers.Networks.Tidy() // What stays is tried again, and goes at the next boot.
	release()
	result.noteSources(a.replanner.failures)
	result.interrupted(ctx)
}

// deleteDirectories is the last wave. The daemon begins no deletion after slowAfter, so that new
// orphans, repairs and whoever waits for the lock get their turn before it goes on.
func (a *actor) deleteDirectories(ctx context.Context, jobs []*job) {
	start := time.Now()
	a.wave(ctx, jobs, func(j *job, ctx context.Context) {
		if !a.Request.Inputs.Daemon || time.Since(start) < slowAfter {
			j.deleteDirectory(ctx)
			return
		}
		a.mu.Lock()
		defer a.mu.Unlock()
		a.result.PutOff = true
	})
}

// wave works on allocations side by side. Each engine has a lane of its own, so that one which
// hangs holds up no other. A lane takes its allocations in order, which lets the replanner look ahead.
func (a *actor) wave(ctx context.Context, jobs []*job, script func(*job, context.Context)) {
	lanes := map[string][]*job{}
	var all sync.WaitGroup
	for _, j := range jobs {
		// A graceful stop is mostly waiting, and the brake already bounds their number.
		if slices.ContainsFunc(j.pending(j.planned), policy.Item.Stops) {
			j.leaveLane = func() {}
			all.Go(func() { script(j, ctx) })
			continue
		}
		var socket string
		if containers := j.pending(j.planned, policy.KindContainer); len(containers) > 0 {
			socket = containerOf(containers[0]).Socket
		}
		lanes[socket] = append(lanes[socket], j)
	}
	for _, lane := range lanes {
		a.replanner.queue(lane)
		all.Go(func() {
			places := make(chan struct{}, parallel)
			for _, j := range lane {
				places <- struct{}{}
				j.leaveLane = sync.OnceFunc(func() { <-places })
				all.Go(func() {
					defer j.leaveLane()
					script(j, ctx)
				})
			}
		})
	}
	all.Wait()
}

// pending lists the items of those kinds, or of any, that are to be acted on and not yet dealt with.
func (j *job) pending(a policy.Allocation, kinds ...policy.Kind) []policy.Item {
	return slices.DeleteFunc(slices.Clone(a.Items), func(it policy.Item) bool {
		return !it.Acts() || j.done[it.Key] || len(kinds) > 0 && !slices.Contains(kinds, it.Kind)
	})
}

// decide returns fresh decisions, from a look begun no earlier than since, and notes the planned
// items that they call off.
func (j *job) decide(ctx context.Context, since time.Time) look {
	fresh := j.replanner.decide(ctx, j.planned.ID, since)
	for _, it := range fresh.Items {
		// A process task is done with its stop, unless it is seen to run afterwards.
		if it.Kind == policy.KindProcess && it.RunningTask() && !fresh.taken.Before(j.stoppedAt) {
			delete(j.done, it.Key)
		}
	}
	for _, planned := range j.pending(j.planned) {
		if i := slices.IndexFunc(fresh.Items, func(it policy.Item) bool { return it.Key == planned.Key }); i >= 0 && !fresh.Items[i].Acts() {
			j.append(Step{Action: policy.Keep, Done: true, Allocation: fresh.Allocation, Item: fresh.Items[i]})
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
func (j *job) append(steps ...Step) bool {
	succeeded := true
	for _, step := range steps {
		switch {
		case step.Status() == Failed:
			succeeded, j.halted = false, true
		case step.Action == step.Item.Action && step.Action != policy.Keep:
			j.done[step.Item.Key] = true
		}
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	j.result.Steps = append(j.result.Steps, steps...)
	return succeeded
}

// do carries out an item's own action, unless the pass has been cancelled.
func (j *job) do(ctx context.Context, a policy.Allocation, it policy.Item) bool {
	if ctx.Err() != nil {
		j.halted = true
		return false
	}
	return j.append(j.attempt(Step{Action: it.Action, Allocation: a, Item: it, RemoveVolumes: j.RemoveVolumes}, func(*Step) error { return j.change(ctx, a, it) }))
}

// slowly runs work that may take hours. If that is not done within slowAfter, it claims the
// allocation and returns false, so that the pass can end and release the lock. The steps then
// arrive on the result's Late. goesOn says that more is to be done after them.
func (j *job) slowly(goesOn bool, work func() []Step) ([]Step, bool) {
	finished := make(chan []Step, 1)
	go func() { finished <- work() }()
	select {
	case steps := <-finished:
		return steps, true
	case <-time.After(slowAfter):
	}
	release, err := j.Store.Claim(j.planned.ID)
	if err != nil { // With no claim, only the lock keeps other passes away.
		return <-finished, true
	}
	late := make(chan Late, 1)
	go func() {
		steps := <-finished
		release()
		late <- Late{j.planned.ID, steps, goesOn && !slices.ContainsFunc(steps, func(s Step) bool { return s.Status() == Failed })}
	}()
	j.halted = true
	j.mu.Lock()
	defer j.mu.Unlock()
	j.result.Late, j.result.ongoing = append(j.result.Late, late), append(j.result.ongoing, j.planned.ID)
	return nil, false
}

func ofKind(kind policy.Kind) func(policy.Item) bool {
	return func(it policy.Item) bool { return it.Kind == kind }
}

// containerOf returns the item's container, which is zero for another kind of item.
func containerOf(it policy.Item) policy.Container {
	c, _ := it.Subject.(policy.Container)
	return c
}

func isCSIPlugin(it policy.Item) bool { return containerOf(it).IsCSIPlugin() }
