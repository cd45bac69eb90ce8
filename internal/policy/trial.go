package policy

import (
	"cmp"
	"slices"

	"reaper/internal/inventory"
)

// trial is one allocation under judgement, with all the evidence that bears on it.
type trial struct {
	*hearing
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
	// blocked reports that something stays because a network cannot be released.
	blocked bool
}

// describe fills in what is known of the allocation before any judgement.
func (t *trial) describe() {
	t.Directory, t.Record = t.traces.Directory, t.listed
	if t.Witnesses.Servers == inventory.Found {
		t.Record = t.Witnesses.Allocation
	}
	t.Ours = t.tied() || t.listed.ID != "" || t.Known[t.ID]

	jobs := []inventory.Job{t.Witnesses.Allocation.Job, t.listed.Job, t.Jobs[t.ID]}
	for _, c := range t.containers {
		if c.Identity.Owner == inventory.Ours {
			jobs = append(jobs, c.Job)
		}
	}
	for _, n := range t.networks {
		jobs = append(jobs, n.Job)
	}
	for _, task := range t.traces.Tasks {
		jobs = append(jobs, task.Job)
	}
	for _, job := range jobs {
		t.Job.ID = cmp.Or(t.Job.ID, job.ID)
		t.Job.Name = cmp.Or(t.Job.Name, job.Name, job.ID)
		t.Job.Namespace = cmp.Or(t.Job.Namespace, job.Namespace)
		for _, name := range []string{job.ID, job.Name} {
			if name != "" && !slices.Contains(t.jobNames, name) {
				t.jobNames = append(t.jobNames, name)
			}
		}
	}
}

// judge gives the allocation its verdict, and each item its decision.
func (t *trial) judge(table []hold) {
	t.verdict = t.weighWitnesses()
	subjects := t.subjects()
	t.Items = slices.Grow(t.Items, len(subjects))
	for _, subject := range subjects {
		item := NewItem(t.ID, subject, Decision{})
		t.propose(&item)
		t.Items = append(t.Items, item)
	}
	t.Idle = t.idle()
	if t.first(func(it *Item) bool { return !it.settled }) == nil {
		return
	}
	stops, runs := 0, t.runsTask()
	for i := range table {
		row := &table[i]
		t.apply(row)
		if runs && row.reach != remainder { // Counted late, so that what another hold keeps does not starve the rest.
			stops = t.unchargedStops()
		}
	}
	t.budget -= stops
}

// forced reports whether the operator vouches for this allocation. trials has applied Only.
func (t *trial) forced() bool { return t.Force && len(t.Only) > 0 }

// asked reports whether the servers were asked about the allocation, or were meant to be.
func (t *trial) asked() bool {
	_, asked := t.snapshot.Witnesses[t.ID]
	return asked && !t.Witnesses.ClientOnly
}

// tied reports whether something on the host shows the allocation in this agent's alloc_dir.
func (t *trial) tied() bool {
	return t.hasContainer(Container.isTask) || t.traces.Directory != "" || len(t.traces.Helpers)+len(t.traces.Tasks) > 0
}

// holdsLivePort reports whether it was given, or uses, a port that a live allocation here was given.
func (t *trial) holdsLivePort() bool {
	ports := slices.Concat(t.Witnesses.Allocation.Ports, t.forwardedPorts(), t.listeningPorts())
	return slices.ContainsFunc(ports, func(port int) bool { return t.livePorts[port] })
}

// forwardedPorts lists the host's ports that lead to its network.
func (t *trial) forwardedPorts() (ports []int) {
	for _, n := range t.networks {
		ports = append(ports, n.Ports...)
	}
	for _, rules := range t.traces.Rules {
		ports = append(ports, rules.Ports...)
	}
	return ports
}

// listeningPorts lists the ports that its process tasks listen on.
func (t *trial) listeningPorts() (ports []int) {
	for _, task := range t.traces.Tasks {
		ports = append(ports, task.Ports...)
	}
	return ports
}

func (t *trial) runsTask() bool { return t.first((*Item).RunningTask) != nil }

func (t *trial) hasContainer(match func(Container) bool) bool {
	return slices.ContainsFunc(t.containers, match)
}

// pause returns the allocation's pause container.
func (t *trial) pause() (Container, bool) {
	if i := slices.IndexFunc(t.containers, Container.IsPause); i >= 0 {
		return t.containers[i], true
	}
	return Container{}, false
}

// first returns the first item that matches, or nil.
func (t *trial) first(match func(*Item) bool) *Item {
	for i := range t.Items {
		if match(&t.Items[i]) {
			return &t.Items[i]
		}
	}
	return nil
}

// firstOf returns the first item of one type that matches, or nil.
func firstOf[S Subject](t *trial, match func(*Item, S) bool) *Item {
	return t.first(func(it *Item) bool {
		subject, ok := it.Subject.(S)
		return ok && match(it, subject)
	})
}
