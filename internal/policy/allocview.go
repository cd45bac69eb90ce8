package policy

import (
	"cmp"
	"slices"

	"reaper/internal/inventory"
)

// allocView is one allocation while it is being decided, with all the evidence that bears on it.
type allocView struct {
	*hostView
	Allocation

	// listed is the node list's entry, or the zero Allocation, which is neither live nor ended.
	listed     inventory.Allocation
	traces     inventory.Traces
	containers []Container
	networks   []inventory.Network
	// jobNames holds every name that any source gives the job.
	jobNames []string
	// verdict is what the two witnesses make of the allocation as a whole.
	verdict Decision
}

// describe fills in what is known of the allocation before any judgement.
func (v *allocView) describe() {
	v.Directory, v.Record = v.traces.Directory, v.listed
	if v.Witnesses.Servers == inventory.Found {
		v.Record = v.Witnesses.Allocation
	}
	v.Note = noteOf(v.Notes, v.snapshot.Agent, v.ID).With(v.Record)
	v.checkTaskNames()
	registered := slices.ContainsFunc(v.traces.Registrations, func(r inventory.Registration) bool { return !v.isNamesake(r.NodeID) })
	v.Ours = v.tied() || v.listed.ID != "" || v.Known[v.ID] || registered
	runsHere := v.hasContainer(func(c Container) bool { return c.isTask() && c.Inspected }) || v.tiedByProcesses()
	v.Note.Proved = v.Note.Proved || runsHere || v.traces.Contents.LikeAllocation && !v.snapshot.Agent.VolumesInAllocDir
	v.Note.Asked = v.Note.Asked || v.Witnesses.Servers == inventory.Gone
	v.Note.Used = v.Note.Used || v.usedByStranger()
	if v.Witnesses.Servers == inventory.Gone && v.Witnesses.Tracked == inventory.Yes && v.Note.Forgotten.IsZero() {
		v.Note.Forgotten = v.now.UTC().Round(0)
	}

	jobs := []inventory.Job{v.Witnesses.Allocation.Job, v.listed.Job, v.Note.Job}
	for _, c := range v.containers {
		if c.Identity.Owner == inventory.Ours {
			jobs = append(jobs, c.Job)
		}
	}
	for _, n := range v.networks {
		jobs = append(jobs, n.Job)
	}
	for _, task := range v.traces.Tasks {
		jobs = append(jobs, task.Job)
	}
	for _, job := range jobs {
		v.Job.ID = cmp.Or(v.Job.ID, job.ID)
		v.Job.Name = cmp.Or(v.Job.Name, job.Name, job.ID)
		v.Job.Namespace = cmp.Or(v.Job.Namespace, job.Namespace)
		for _, name := range []string{job.ID, job.Name} {
			if name != "" && !slices.Contains(v.jobNames, name) {
				v.jobNames = append(v.jobNames, name)
			}
		}
	}
}

// checkTaskNames disowns a container that is named after no task of an engine's driver. A task can
// start one of its own that has all the other signs.
func (v *allocView) checkTaskNames() {
	for i := range v.containers {
		id := &v.containers[i].Identity
		driver := inventory.Engine(v.Note.Tasks[id.Task].Driver)
		if len(v.Note.Tasks) > 0 && id.Owner == inventory.Ours && id.Role == inventory.RoleTask && driver != inventory.Docker && driver != inventory.Podman {
			id.Owner, id.Evidence = inventory.Mismatch, "it is named like a task, but the job has no Docker or Podman task of that name"
		}
	}
}

// judge gives the allocation its verdict, and each item its decision.
func (v *allocView) judge(table []hold) {
	v.verdict, v.Items = v.weighWitnesses(), slices.Grow(v.Items, len(v.containers)+len(v.networks))
	for i := range v.kinds {
		for _, subject := range v.kinds[i].subjects(v) {
			it := NewItem(v.ID, subject, Decision{})
			if it.Decision = subject.propose(v, &it); it.Acts() {
				it.Action = v.kinds[i].Action
			}
			it.settled = it.settled || it.Wanted
			v.Items = append(v.Items, it)
		}
	}
	v.Idle = v.idle()
	if v.first(func(it *Item) bool { return !it.settled }) == nil {
		return
	}
	stops, runs := 0, v.runsTask()
	for i := range table {
		row := &table[i]
		v.apply(row)
		if runs && row.scope != actingAfterBrake { // Counted late, so that what another hold keeps does not starve the rest.
			stops = v.unchargedStops()
		}
	}
	v.budget -= stops
}

// mayBeDead is false for a live allocation, of which only containers and networks are of interest.
// Without the node's list, every allocation may be live.
func (v *allocView) mayBeDead() bool { return v.snapshot.Listed != nil && !v.listed.Live() }

// atRest reports whether the prestart rules apply: the agent is stopped, every engine has
// answered, and nothing of the allocation runs but a pause container. ExecStartPre also runs on
// a plain restart, with every task alive. The allocation must be known to be this agent's, since
// another agent that starts at the same boot may be making its dead network afresh.
func (v *allocView) atRest() bool {
	agentStopped := v.Prestart && v.snapshot.Agent.Running == inventory.No
	allSeen := !v.snapshot.EngineSilent() && v.traces.Scanned
	own := v.Ours || v.noted() || v.Witnesses.Tracked == inventory.Yes
	if !agentStopped || !allSeen || !own || v.hasContainer(Container.RunningTask) {
		return false
	}
	return !slices.ContainsFunc(v.traces.Processes, func(p inventory.Process) bool {
		return !v.hasContainer(func(c Container) bool { return c.IsPause() && c.owns(p) })
	})
}

// forced reports whether the operator vouches for this allocation. allocViews has applied Only.
func (v *allocView) forced() bool { return v.Force && len(v.Only) > 0 }

// asked reports whether the servers were asked about the allocation, or were meant to be.
func (v *allocView) asked() bool {
	_, asked := v.snapshot.Witnesses[v.ID]
	return asked && !v.Witnesses.ClientOnly
}

// tied reports whether something on the host shows the allocation in this agent's alloc_dir.
func (v *allocView) tied() bool {
	return v.hasContainer(Container.isTask) || v.traces.Directory != "" || v.tiedByProcesses()
}

func (v *allocView) tiedByProcesses() bool {
	return len(v.traces.Helpers) > 0 || slices.ContainsFunc(v.traces.Tasks, func(task inventory.ProcessTask) bool { return !task.Untied })
}

// noted reports whether an earlier pass has found the allocation to be this agent's.
func (v *allocView) noted() bool {
	note := v.Notes.Allocations[v.ID]
	return (note.Tied || note.Proved) && slices.Contains(v.snapshot.Agent.AllocDirs, note.AllocDir)
}

// holdsLivePort reports whether it was given, or uses, a port that a live allocation here was given.
func (v *allocView) holdsLivePort() bool {
	ports := slices.Concat(v.Witnesses.Allocation.Ports, v.Note.Ports, v.forwardedPorts(), v.listeningPorts())
	return slices.ContainsFunc(ports, func(port int) bool { return v.livePorts[port] })
}

// forwardedPorts lists the host's ports that lead to its network.
func (v *allocView) forwardedPorts() (ports []int) {
	for _, n := range v.networks {
		ports = append(ports, n.Ports...)
	}
	for _, rules := range v.traces.Rules {
		ports = append(ports, rules.Ports...)
	}
	return ports
}

// listeningPorts lists the ports that its process tasks listen on.
func (v *allocView) listeningPorts() (ports []int) {
	for _, task := range v.traces.Tasks {
		ports = append(ports, task.Ports...)
	}
	return ports
}

func (v *allocView) runsTask() bool { return v.first((*Item).RunningTask) != nil }

// runsTaskThat reports whether a task runs whose note matches. One that has no note is the zero Task.
func (v *allocView) runsTaskThat(match func(inventory.Task) bool) bool {
	return v.hasContainer(func(c Container) bool { return c.RunningTask() && match(v.Note.Tasks[c.Identity.Task]) }) ||
		slices.ContainsFunc(v.traces.Tasks, func(p inventory.ProcessTask) bool { return len(p.Members) > 0 && match(v.Note.Tasks[p.Name]) })
}

func (v *allocView) hasContainer(match func(Container) bool) bool {
	return slices.ContainsFunc(v.containers, match)
}

// pause returns the allocation's pause container.
func (v *allocView) pause() (Container, bool) {
	if i := slices.IndexFunc(v.containers, Container.IsPause); i >= 0 {
		return v.containers[i], true
	}
	return Container{}, false
}

// first returns the first item that matches, or nil.
func (v *allocView) first(match func(*Item) bool) *Item {
	for i := range v.Items {
		if match(&v.Items[i]) {
			return &v.Items[i]
		}
	}
	return nil
}

// firstOf returns the first item of one type that matches, or nil.
func firstOf[S Subject](v *allocView, match func(*Item, S) bool) *Item {
	return v.first(func(it *Item) bool {
		subject, ok := it.Subject.(S)
		return ok && match(it, subject)
	})
}
