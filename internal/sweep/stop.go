package sweep

import (
	"context"
	"slices"
	"sync"
	"time"

	"reaper/internal/inventory"
	"reaper/internal/policy"
)

// pauseStopTimeout is short because a pause container has nothing to save.
const pauseStopTimeout = 2 * time.Second

// stopTasks stops the allocation's running tasks. It returns the allocation with its containers as
// they are afterwards, and whether the rest of the work can go ahead.
func (w *allocWork) stopTasks(ctx context.Context, a policy.Allocation) (policy.Allocation, bool) {
	tasks := slices.DeleteFunc(w.pending(a), func(it policy.Item) bool { return !it.Stops() })
	if allowed, err := w.brake.charge(tasks); !allowed {
		w.postponed = true
		w.mu.Lock()
		defer w.mu.Unlock()
		w.result.fail("brake", err)
		return a, false
	}
	steps, ended := w.slowly(true, func() []Step { return w.stopTogether(ctx, a, tasks) })
	if !ended {
		return a, false
	}
	w.stopped, w.stoppedAt = StoppedTasks(steps), time.Now()
	w.changedAt = w.stoppedAt
	w.replanner.noteStopped(steps)

	after := a
	after.Items = slices.Clone(a.Items)
	for _, step := range steps {
		after.Items[slices.IndexFunc(after.Items, func(it policy.Item) bool { return it.Key == step.Item.Key })] = step.Item
	}
	if w.append(steps...) {
		return after, true
	}
	// A task that still runs keeps its network. The containers that have stopped can go.
	w.removeContainers(ctx, after, slices.DeleteFunc(w.pending(after, policy.KindContainer), func(it policy.Item) bool {
		return containerOf(it).IsPause() || it.RunningTask()
	}))
	return after, false
}

// stopTogether stops the tasks at once, and then the CSI plugins among them.
func (w *allocWork) stopTogether(ctx context.Context, a policy.Allocation, tasks []policy.Item) []Step {
	var steps []Step
	for _, plugins := range []bool{false, true} {
		turn := slices.DeleteFunc(slices.Clone(tasks), func(it policy.Item) bool { return isCSIPlugin(it) != plugins })
		ended := make([]Step, len(turn))
		var all sync.WaitGroup
		for i, it := range turn {
			all.Go(func() { ended[i] = w.stop(ctx, a, it) })
		}
		all.Wait()
		steps = append(steps, ended...)
		if slices.ContainsFunc(ended, func(step Step) bool { return step.Status() == Failed }) {
			break
		}
	}
	return steps
}

// stop stops a container or a process task. The step has a container as it is afterwards.
func (w *allocWork) stop(ctx context.Context, a policy.Allocation, it policy.Item) Step {
	step := Step{Action: policy.Stop, Allocation: a, Item: it}
	c, isContainer := it.Subject.(policy.Container)
	if !isContainer {
		step.Timeout = w.stopTimeout(a.Note.Tasks[it.Name])
		return w.attempt(step, func(*Step) error { return w.change(ctx, a, it) })
	}
	task := a.Note.Tasks[c.Identity.Task]
	step.Timeout = w.stopTimeout(task)
	if task.Driver == string(inventory.Podman) {
		task.KillSignal = "" // That driver sends the container's own stop signal, whatever the job says.
	}
	if c.IsPause() {
		step.Timeout = min(step.Timeout, pauseStopTimeout)
	}
	return w.attempt(step, func(step *Step) (err error) {
		c.Container, err = w.Changers.Engines[c.Socket].Stop(ctx, c.Container, task.KillSignal, step.Timeout)
		step.Item.Subject = c
		return err
	})
}

// stopTimeout is what Nomad would give the task, unless the operator has said otherwise.
func (p Pass) stopTimeout(task inventory.Task) time.Duration {
	if task.KillTimeout > 0 && !p.StopTimeoutGiven {
		return min(task.KillTimeout, p.StopTimeout)
	}
	return p.StopTimeout
}
