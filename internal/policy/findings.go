package policy

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"reaper/internal/inventory"
)

// findings lists the trouble with one allocation, once its items have their decisions.
func (t *trial) findings() []Finding {
	var found []Finding
	switch w := t.Witnesses; w.Servers {
	case inventory.Found:
		found = slices.Concat(t.brokenNetwork(w.Allocation), t.missingContainers(w.Allocation), t.unreplacedCopy(), t.strandedCopy(), t.heldPort())
	case inventory.Hidden:
		found = append(found, t.finding(UnreadableAllocation,
			"the allocation exists, but the token lacks read-job in its namespace", advice{next: "nomad acl token self"}))
	}
	for _, c := range t.containers {
		if c.NoStorage && c.candidate() {
			found = append(found, t.finding(StorageRecord,
				"Podman lists "+c.Name+" but has lost its files, and no container of that name can be made while it does", advice{next: command("podman rm", c.ID)}))
		}
		if t.provedStuck(c) && !t.mayRunTwice(c) {
			found = append(found, t.finding(StuckTask, t.stuckEvidence(c)+"; removing it could make Nomad run the task again", t.readLogs(c.Identity.Task)))
		}
	}
	waitsOnClient := t.first(func(it *Item) bool { return !it.Acts() && !it.settled }) != nil
	if t.staleInClient() && waitsOnClient && !t.forced() {
		found = append(found, t.finding(StaleClientState,
			"the servers have no such allocation and its directory is gone, but the client's state still lists it", advice{next: t.sweep("--force")}))
	}
	return slices.Concat(found, t.obstacles(), t.leftovers())
}

// hostFindings lists the trouble that belongs to no allocation in the plan.
func (h *hearing) hostFindings() []Finding {
	var found []Finding
	if endpoint := h.snapshot.DockerIsPodman; endpoint != "" && len(h.Only) == 0 {
		found = append(found, Allocation{}.finding(DockerIsPodman,
			"Podman answers at "+endpoint+", which Nomad's Docker driver uses; that driver may kill the Podman driver's tasks as dangling",
			advice{next: "nomad node status -self -verbose"}))
	}
	for _, record := range h.snapshot.StorageRecords {
		// Podman writes to its storage a moment before it writes to its own database.
		id := inventory.NamedAllocation(record.Name)
		if h.now.Sub(record.Created) > h.Grace && (len(h.Only) == 0 || slices.Contains(h.Only, id)) {
			found = append(found, Allocation{ID: id, Job: h.snapshot.Listed[id].Job}.finding(StorageRecord,
				"only Podman's storage has a record of "+record.Name+", and no container of that name can be made while it does",
				advice{next: command("podman rm --storage", record.ID)}))
		}
	}
	return found
}

// longSince reports whether the moment, and the agent's start, are longer ago than the wait.
func (t *trial) longSince(moment time.Time, wait time.Duration) bool {
	return !t.Prestart && !moment.IsZero() && t.now.Sub(latest(moment, t.snapshot.Agent.Started)) > wait
}

// brokenNetwork finds a wanted allocation that Nomad calls running while its ports are dead.
func (t *trial) brokenNetwork(a inventory.Allocation) []Finding {
	pause, found := t.pause()
	if !a.Live() || !a.Attached || !found || !pause.Inspected {
		return nil
	}
	shouldWork := a.Status == inventory.StatusRunning && t.longSince(pause.Created, t.Grace)
	switch {
	case t.repairBegun() && !t.Prestart && !t.Busy[t.ID]:
		return t.networkLost("a repair of its network was begun and not finished")
	case !shouldWork:
		return nil
	case !pause.State.Running():
		return t.networkLost("Nomad calls it running, but its pause container is " + string(pause.State))
	case pause.Namespace.Wired == inventory.No:
		return t.networkLost("Nomad calls it running, but its pause container has only loopback")
	}
	var outside []Finding
	for _, c := range t.containers {
		bothSeen := c.Namespace.Inode != 0 && pause.Namespace.Inode != 0
		if c.isTask() && c.joinsGroupNetwork() && bothSeen && c.Namespace.Inode != pause.Namespace.Inode {
			outside = append(outside, t.finding(TaskOutsideNetwork,
				"task "+c.Identity.Task+" runs outside the network namespace of its pause container", t.replace()))
		}
	}
	return outside
}

// networkLost advises a repair where one would work, and else a replacement.
func (t *trial) networkLost(evidence string) []Finding {
	repair := t.first(func(it *Item) bool { return it.Kind == KindRepair })
	advised := advice{next: t.sweep("--repair-networks")}
	switch {
	case repair == nil:
		advised = t.replace()
	case repair.settled && repair.objection.onPurpose:
		evidence, advised = evidence+"; it is not repaired in place, because "+repair.Evidence, t.replace()
	}
	return []Finding{t.finding(NetworkLost, evidence, advised)}
}

// missingContainers finds tasks that Nomad waits on although no container is there.
func (t *trial) missingContainers(a inventory.Allocation) []Finding {
	if !a.Active() || a.NodeID != t.snapshot.Agent.NodeID || t.snapshot.EngineSilent() {
		return nil
	}
	var found []Finding
	for _, name := range slices.Sorted(maps.Keys(a.Tasks)) {
		task := a.Tasks[name]
		engine := inventory.SourceName(task.Driver)
		isEngine := engine == inventory.SourceDocker || engine == inventory.SourcePodman
		if !isEngine || !t.snapshot.Answered(engine) || t.hasContainer(func(c Container) bool { return c.Identity.Task == name }) {
			continue
		}
		toldToStop := task.State == inventory.TaskPending && a.Stopping() && !task.Poststop() && !task.Started.IsZero()
		switch {
		case task.State == inventory.TaskRunning && t.longSince(task.Started, t.Grace):
			found = append(found, t.finding(ContainerMissing,
				fmt.Sprintf("Nomad calls task %s running, but %s has no container for it", name, engine), t.lookInNomad()))
		case toldToStop && t.longSince(a.Modified, t.StuckAfter):
			found = append(found, t.finding(ContainerMissing,
				fmt.Sprintf("task %s has been stopping for %s, and %s has no container for it", name, t.ago(a.Modified), engine), t.lookInNomad()))
		}
	}
	return found
}

// obstacles finds what keeps the allocation's networks from being released.
func (t *trial) obstacles() []Finding {
	var found []Finding
	for _, n := range t.networks {
		switch {
		case len(n.MissingPlugins) > 0:
			found = append(found, t.finding(CNIPluginMissing, obstacle(n), advice{next: "reaper doctor"}))
		case n.Damage != "" && (t.verdict.Orphan || t.blocked):
			found = append(found, t.finding(CNICacheDamaged, obstacle(n), advice{next: command("rm", n.File)}))
		}
	}
	return found
}
