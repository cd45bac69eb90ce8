package policy

import (
	"fmt"
	"maps"
	"slices"

	"reaper/internal/inventory"
)

// The findings here are of wanted work that is down or unmanaged, and that only Nomad can mend.

// followed reports whether a system job has had another allocation here since the one that failed.
func (h *hostView) followed(id inventory.AllocID, note inventory.Note) bool {
	for _, a := range h.snapshot.Listed {
		sameGroup := a.Name == note.Failure.Name && a.Job.ID == note.Job.ID && a.Job.Namespace == note.Job.Namespace
		if sameGroup && a.ID != id && (a.Live() || a.CreateIndex > note.Failure.CreateIndex) {
			return true
		}
	}
	return false
}

// mayBeDown reports whether a system job has long had nothing here but an allocation that failed or was lost.
func (h *hostView) mayBeDown(id inventory.AllocID, note inventory.Note) bool {
	return note.Failure.Open() && h.longSince(note.Failure.At, h.StuckAfter) && !h.followed(id, note)
}

// outdates reports whether the job is no longer the one that failed.
func outdates(job inventory.JobState, failure inventory.Failure) bool {
	return job.Wanted == inventory.No || job.Wanted == inventory.Yes && job.Version != failure.JobVersion
}

func (v *allocView) systemJobDown() []Finding {
	job := v.traces.Job
	if job.Wanted != inventory.Yes || outdates(job, v.Note.Failure) || v.snapshot.Node.TakesWork != inventory.Yes || !v.mayBeDown(v.ID, v.Note) {
		return nil
	}
	return []Finding{v.finding(SystemJobDown,
		fmt.Sprintf("this system job's last allocation here ended %s ago, and Nomad places no other until the job is evaluated", v.ago(v.Note.Failure.At)),
		advice{next: v.nomad("job eval", v.Job.ID), needs: "submit-job"})}
}

// waitsLong reports whether an allocation has long been pending behind one that is not on this node.
func (h *hostView) waitsLong(a inventory.Allocation) bool {
	_, here := h.snapshot.Listed[a.Previous]
	pending := a.Live() && a.Status == inventory.StatusPending && !hasStarted(a)
	return a.Previous != "" && !here && pending && h.longSince(a.Created, h.StuckAfter)
}

// waitingSuccessor returns the allocation that has long been pending behind this one.
func (v *allocView) waitingSuccessor() (inventory.Allocation, bool) {
	next := v.snapshot.Listed[v.pendingSuccessors[v.ID]]
	return next, v.waitsLong(next)
}

// waitingReplacements finds a replacement that waits for the report of a client that no longer exists.
func (v *allocView) waitingReplacements() []Finding {
	old := v.Witnesses.Allocation
	next, waits := v.waitingSuccessor()
	onNamesake := v.isNamesake(old.NodeID) && (v.missed() || v.Witnesses.NodeReady == inventory.No)
	if !waits || !old.Active() || !v.tied() && !v.Notes.OwnNode(v.snapshot.Agent, old.NodeID) && !onNamesake {
		return nil
	}
	return []Finding{Allocation{ID: next.ID, Job: next.Job}.finding(ReplacementWaits,
		fmt.Sprintf("it has been pending for %s behind allocation %s, which is %s under this host's old node ID %s, where no agent will report its end",
			v.ago(next.Created), inventory.Short(old.ID), old, inventory.Short(old.NodeID)), v.doubtingNamesake(old.NodeID, purge(old.NodeID)))}
}

// settledTasks lists the tasks of a live allocation that have long been running.
func (h *hostView) settledTasks(a inventory.Allocation) (names []string) {
	if !a.Live() || a.NodeID != h.snapshot.Agent.NodeID {
		return nil
	}
	for _, name := range slices.Sorted(maps.Keys(a.Tasks)) {
		if task := a.Tasks[name]; task.State == inventory.TaskRunning && h.longSince(task.Started, h.StuckAfter) {
			names = append(names, name)
		}
	}
	return names
}

func (h *hostView) countHelpers(id inventory.AllocID, task string, program inventory.Program) (count int) {
	for _, helper := range h.snapshot.Traces[id].LiveHelpers {
		if helper.Task == task && helper.Program == program {
			count++
		}
	}
	return count
}

// missingLogHelper names the helper that a task would need, if its logs are collected, and does not have.
func (h *hostView) missingLogHelper(a inventory.Allocation, task string) inventory.Program {
	switch {
	case !h.snapshot.LiveHelpersRead || a.Tasks[task].LogsOff:
	case h.countHelpers(a.ID, task, inventory.Logmon) == 0:
		return inventory.Logmon
	case a.Tasks[task].Driver == string(inventory.Docker) && h.countHelpers(a.ID, task, inventory.DockerLogger) == 0:
		return inventory.DockerLogger
	}
	return ""
}

func (h *hostView) lacksLogHelper(id inventory.AllocID) bool {
	a := h.snapshot.Listed[id]
	return h.snapshot.Traces[id].Directory != "" && slices.ContainsFunc(h.settledTasks(a), func(task string) bool { return h.missingLogHelper(a, task) != "" })
}

// unmanagedTasks finds the running tasks that the client has lost hold of, or that have lost a log helper.
func (v *allocView) unmanagedTasks() (found []Finding) {
	a := v.Record
	for _, task := range v.settledTasks(a) {
		switch {
		case v.saved():
			found = append(found, v.finding(UnmanagedTask, "the client has lost its state, and task "+task+" has had its disk saved in "+v.Directory+
				", where Nomad shows no logs and may not find the data", v.replace()))
		case a.Tasks[task].Readopted:
			found = append(found, v.finding(UnmanagedTask, "the client has lost hold of task "+task+" along with its state, and would not notice its end", v.replace()))
		case v.countHelpers(a.ID, task, inventory.Executor) > 1:
			found = append(found, v.finding(UnmanagedTask, "task "+task+" runs twice, and Nomad looks after only the newer one", v.replace()))
		}
		if missing := v.missingLogHelper(a, task); missing != "" && slices.Contains(v.traces.LogPipes, task) {
			found = append(found, v.finding(LogsLost, fmt.Sprintf("task %s has lost its %s, so its output is not collected, and it may block on writing", task, missing),
				advice{next: v.nomad("alloc restart", string(v.ID), task), needs: "alloc-lifecycle"}))
		}
	}
	return found
}
