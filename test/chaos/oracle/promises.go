package oracle

import (
	"fmt"
	"os"
	"path"

	"reaper/internal/testhost"
)

// This file holds reaper to the operator's settings: --keep and --max-stops.

// Expect holds reaper to the rules from now on. No task may have the name in Keep yet.
func (o *Oracle) Expect(rules Rules) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.rules = rules
}

func (o *Oracle) expected() Rules {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.rules
}

func (o *Oracle) keptTask() string { return o.expected().Keep }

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
	if a.role != Daemon || !a.stopsTask() {
		return
	}
	o.mu.Lock()
	before := len(o.stopped)
	if o.resets == 0 {
		o.stopped[testhost.TaskName(a.task, a.allocID)] = true
	}
	count, limit := len(o.stopped), o.rules.MaxStops
	o.mu.Unlock()
	if count > before && count > limit {
		o.violate(Overrun, fmt.Sprintf("%s is stop %d, and --max-stops is %d", a, count, limit))
	}
}
