package policy

import (
	"slices"

	"reaper/internal/inventory"
)

// subjects lists what there is to decide about, in the order of Kinds.
func (t *trial) subjects() []Subject {
	var all []Subject
	for _, c := range t.containers {
		all = append(all, c)
	}
	// What a live allocation has besides containers and networks is of no interest, and without
	// the node's list every allocation may be live.
	suspect := t.snapshot.Listed != nil && !t.listed.Live()
	if suspect {
		all = append(all, t.processSubjects()...)
	}
	for _, n := range t.networks {
		all = append(all, Network{n})
	}
	if suspect {
		all = slices.Concat(all, t.ruleSubjects(), t.helperSubjects(), t.fileSubjects())
	}
	return append(all, t.repairSubjects()...)
}

// isItem is false for an empty cgroup that is not to go, since it does no harm.
func (t *trial) isItem(task inventory.ProcessTask) bool {
	return len(task.Members) > 0 || t.StopProcesses && task.Cgroup != ""
}

func (t *trial) processSubjects() []Subject {
	var all []Subject
	for _, task := range t.traces.Tasks {
		if !t.isItem(task) {
			continue
		}
		process := Process{ProcessTask: task}
		var executor inventory.Helper
		for _, helper := range t.traces.Helpers {
			if helper.ProcessID == process.Executor {
				executor = helper
			}
		}
		process.ExecutorBytes = executor.Bytes
		if len(task.Members) == 0 { // A cgroup has no date of its own.
			process.Started = latest(executor.Started, t.traces.Contents.Created)
		}
		all = append(all, process)
	}
	return all
}

// ruleSubjects leaves out the rules that the release of a network takes along.
func (t *trial) ruleSubjects() []Subject {
	var all []Subject
	for _, rules := range t.traces.Rules {
		accounted := slices.ContainsFunc(t.networks, func(n inventory.Network) bool {
			return n.Name == rules.Network || n.Name == "" || rules.Network == ""
		})
		if !accounted && t.snapshot.Answered(inventory.SourceCNI) {
			all = append(all, Rules{rules})
		}
	}
	return all
}

// helperSubjects leaves out the executor of a task that is an item, which stays or goes with that
// task. Before Nomad 1.7 it is in the task's cgroup, which cannot go without it.
func (t *trial) helperSubjects() []Subject {
	var all []Subject
	for _, helper := range t.traces.Helpers {
		executes := func(task inventory.ProcessTask) bool { return task.Executor == helper.ProcessID && t.isItem(task) }
		if !slices.ContainsFunc(t.traces.Tasks, executes) {
			all = append(all, Helper{helper})
		}
	}
	return all
}

// fileSubjects leaves out a directory that the client is yet to collect, which is the normal state
// of an allocation that has ended and is still in the node's list.
func (t *trial) fileSubjects() []Subject {
	awaitsCollection := t.listed.ID != "" && t.Witnesses.Tracked != inventory.No
	if t.traces.Directory == "" || awaitsCollection {
		return nil
	}
	directory := Directory{t.traces.Directory, t.traces.Contents}
	if len(directory.Secrets) == 0 {
		return []Subject{directory}
	}
	return []Subject{Secrets{directory.Path, directory.Secrets}, directory}
}
