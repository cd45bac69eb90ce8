package policy

import (
	"slices"

	"reaper/internal/inventory"
)

// subjects lists what there is to decide about, in the order of Kinds.
func (v *allocView) subjects() []Subject {
	var all []Subject
	for _, c := range v.containers {
		all = append(all, c)
	}
	// What a live allocation has besides containers and networks is of no interest, and without
	// the node's list every allocation may be live.
	suspect := v.snapshot.Listed != nil && !v.listed.Live()
	if suspect {
		all = append(all, v.processSubjects()...)
	}
	for _, n := range v.networks {
		all = append(all, Network{n})
	}
	if suspect {
		all = slices.Concat(all, v.ruleSubjects(), v.helperSubjects(), v.fileSubjects())
	}
	return append(all, v.repairSubjects()...)
}

// isItem is false for an empty cgroup that is not to go, since it does no harm.
func (v *allocView) isItem(task inventory.ProcessTask) bool {
	return len(task.Members) > 0 || v.StopProcesses && task.Cgroup != ""
}

func (v *allocView) processSubjects() []Subject {
	var all []Subject
	for _, task := range v.traces.Tasks {
		if !v.isItem(task) {
			continue
		}
		process := Process{ProcessTask: task}
		var executor inventory.Helper
		for _, helper := range v.traces.Helpers {
			if helper.ProcessID == process.Executor {
				executor = helper
			}
		}
		process.ExecutorBytes = executor.Bytes
		if len(task.Members) == 0 { // A cgroup has no date of its own.
			process.Started = latest(executor.Started, v.traces.Contents.Created)
		}
		all = append(all, process)
	}
	return all
}

// ruleSubjects leaves out the rules that the release of a network takes along.
func (v *allocView) ruleSubjects() []Subject {
	var all []Subject
	for _, rules := range v.traces.Rules {
		accounted := slices.ContainsFunc(v.networks, func(n inventory.Network) bool {
			return n.Name == rules.Network || n.Name == "" || rules.Network == ""
		})
		if !accounted && v.snapshot.Answered(inventory.SourceCNI) {
			all = append(all, FirewallRules{rules})
		}
	}
	return all
}

// helperSubjects leaves out the executor of a task that is an item, which stays or goes with that
// task. Before Nomad 1.7 it is in the task's cgroup, which cannot go without it.
func (v *allocView) helperSubjects() []Subject {
	var all []Subject
	for _, helper := range v.traces.Helpers {
		executes := func(task inventory.ProcessTask) bool { return task.Executor == helper.ProcessID && v.isItem(task) }
		if !slices.ContainsFunc(v.traces.Tasks, executes) {
			all = append(all, Helper{helper})
		}
	}
	return all
}

// fileSubjects leaves out a directory that the client is yet to collect, which is the normal state
// of an allocation that has ended and is still in the node's list.
func (v *allocView) fileSubjects() []Subject {
	awaitsCollection := v.listed.ID != "" && v.Witnesses.Tracked != inventory.No
	if v.traces.Directory == "" || awaitsCollection {
		return nil
	}
	directory := Directory{v.traces.Directory, v.traces.Contents}
	if len(directory.Secrets) == 0 {
		return []Subject{directory}
	}
	return []Subject{Secrets{directory.Path, directory.Secrets}, directory}
}
