package oracle

import (
	"fmt"
	"os"
	"path"
	"strings"

	"reaper/internal/testhost"
)

// This file holds reaper to the operator's settings: --keep and --max-stops.

// Keep tells the oracle the name of the tasks that --keep is about to name, in place of the last.
// No task may have that name yet, and such a task must be the only one in its group.
func (o *Oracle) Keep(task string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.keep = task
}

func (o *Oracle) keptTask() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.keep
}

// hasKeptFiles reports whether the allocation's directory has that of a kept task.
func (o *Oracle) hasKeptFiles(allocID string) bool {
	task := o.keptTask()
	_, err := os.Stat(o.host.DiskPath(path.Join(testhost.AllocDir, allocID, task)))
	return task != "" && err == nil
}

// breaksKeep reports whether the act touches a kept task, its helpers or its allocation's files.
func (o *Oracle) breaksKeep(a act) bool {
	if a.step == stepDelete {
		return o.hasKeptFiles(a.allocID)
	}
	return a.task != "" && a.task == o.keptTask()
}

// ResetBrake runs something that empties the daemon's count of stops, and then counts afresh too.
// Stops are not counted meanwhile, since it is not known on which side they fall.
func (o *Oracle) ResetBrake(reset func() error) error {
	o.mu.Lock()
	o.resets++
	o.mu.Unlock()
	defer func() {
		o.mu.Lock()
		defer o.mu.Unlock()
		o.resets--
		clear(o.stopped)
	}()
	return reset()
}

// countStop checks that the daemon stops no more running tasks than the brake allows.
func (o *Oracle) countStop(a act) {
	stopsContainer := a.step == stepStop && a.container.state == "running" && !strings.HasPrefix(a.container.name, testhost.PauseName(""))
	stopsProcess := a.step == stepSignal && !a.helper
	if a.role != Daemon || !stopsContainer && !stopsProcess {
		return
	}
	o.mu.Lock()
	before := len(o.stopped)
	if o.resets == 0 {
		o.stopped[testhost.TaskName(a.task, a.allocID)] = true
	}
	count := len(o.stopped)
	o.mu.Unlock()
	if count > before && count > o.limits.MaxStops {
		o.violate(Overrun, fmt.Sprintf("%s is stop %d, and --max-stops is %d", a, count, o.limits.MaxStops))
	}
}
