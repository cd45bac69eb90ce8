package policy

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"reaper/internal/inventory"
)

// findings lists the trouble with one allocation, once its items have their decisions.
func (v *allocView) findings() []Finding {
	var found []Finding
	switch w := v.Witnesses; w.Servers {
	case inventory.Found:
		found = slices.Concat(v.brokenNetwork(w.Allocation), v.missingContainers(w.Allocation), v.unreplacedCopy(), v.waitingReplacements(), v.unmanagedTasks())
	case inventory.Hidden:
		found = append(found, v.finding(UnreadableAllocation,
			"the allocation exists, but the token lacks read-job in its namespace", advice{next: "nomad acl token self"}))
	}
	if !slices.ContainsFunc(found, func(f Finding) bool { return f.Code == NetworkLost }) {
		found = append(found, v.brokenPath()...)
	}
	for _, c := range v.containers {
		if c.NoStorage && c.candidate() {
			found = append(found, v.finding(StorageRecord,
				"Podman lists "+c.Name+" but has lost its files, and no container of that name can be made while it does", advice{next: command("podman rm", c.ID)}))
		}
		if v.provedStuck(c) && !v.mayRunTwice(c) {
			found = append(found, v.finding(StuckTask, v.stuckEvidence(c)+"; removing it could make Nomad run the task again", v.readLogs(c.Identity.Task)))
		}
	}
	waitsOnClient := v.first(func(it *Item) bool { return !it.Acts() && !it.settled }) != nil
	if v.staleInClient() && waitsOnClient && !v.forced() {
		found = append(found, v.finding(StaleClientState,
			"the servers have no such allocation and its directory is gone, but the client's state still lists it", advice{next: v.sweep("--force")}))
	}
	found = slices.Concat(found, v.heldPort(), v.staleRegistrations(), v.systemJobDown(), v.strandedMounts(), v.obstacles(), v.leftovers(), v.unclaimed())
	return slices.Concat(found, v.unstopped(found), v.remains(found))
}

// hostFindings lists the trouble that belongs to no allocation in the plan.
func (h *hostView) hostFindings() []Finding {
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
func (h *hostView) longSince(moment time.Time, wait time.Duration) bool {
	return !h.Prestart && !moment.IsZero() && h.now.Sub(latest(moment, h.snapshot.Agent.Started)) > wait
}

// brokenNetwork finds a wanted allocation that Nomad calls running while its ports are dead.
func (v *allocView) brokenNetwork(a inventory.Allocation) []Finding {
	pause, found := v.pause()
	if !a.Live() || !a.Attached || !found || !pause.Inspected {
		return nil
	}
	shouldWork := a.Status == inventory.StatusRunning && v.longSince(pause.Created, v.Grace)
	switch {
	case v.repairBegun() && !v.Prestart && !v.Busy[v.ID]:
		return v.networkLost("a repair of its network was begun and not finished")
	case !shouldWork:
		return nil
	case !pause.State.Running():
		return v.networkLost("Nomad calls it running, but its pause container is " + string(pause.State))
	case pause.Namespace.Wired == inventory.No:
		return v.networkLost("Nomad calls it running, but its pause container has only loopback")
	}
	var outside []Finding
	for _, c := range v.containers {
		bothSeen := c.Namespace.Inode != 0 && pause.Namespace.Inode != 0
		if c.isTask() && c.joinsGroupNetwork() && bothSeen && c.Namespace.Inode != pause.Namespace.Inode {
			outside = append(outside, v.finding(TaskOutsideNetwork,
				"task "+c.Identity.Task+" runs outside the network namespace of its pause container", v.replace()))
		}
	}
	return outside
}

// missingContainers finds tasks that Nomad waits on although no container is there.
func (v *allocView) missingContainers(a inventory.Allocation) []Finding {
	if !a.Active() || a.NodeID != v.snapshot.Agent.NodeID || v.snapshot.EngineSilent() {
		return nil
	}
	var found []Finding
	for _, name := range slices.Sorted(maps.Keys(a.Tasks)) {
		task := a.Tasks[name]
		engine := inventory.SourceName(task.Driver)
		isEngine := engine == inventory.SourceDocker || engine == inventory.SourcePodman
		if !isEngine || !v.snapshot.Answered(engine) || v.hasContainer(func(c Container) bool { return c.Identity.Task == name }) {
			continue
		}
		runs := task.State == inventory.TaskRunning && v.longSince(task.Started, v.Grace)
		wasToRestart := task.State == inventory.TaskPending && !task.Poststop() && !task.Started.IsZero()
		switch {
		case runs && !a.Stopping():
			found = append(found, v.finding(ContainerMissing,
				fmt.Sprintf("Nomad calls task %s running, but %s has no container for it", name, engine), v.replace()))
		case (runs || wasToRestart) && a.Stopping() && v.longSince(a.Modified, v.StuckAfter):
			advised := v.lookInNomad()
			advised.caveat = "the client retries a failed kill for about six minutes, and a restart of the agent may begin that afresh"
			found = append(found, v.finding(ContainerMissing,
				fmt.Sprintf("task %s has been stopping for %s, and %s has no container for it", name, v.ago(a.Modified), engine), advised))
		}
	}
	return found
}

// leftovers turns the items that a hold has left to the operator into findings. The advice is the
// hold's own, so it never goes against a hold.
func (v *allocView) leftovers() (found []Finding) {
	for _, it := range v.Items {
		if !it.cause.report || v.Prestart {
			continue
		}
		if code, evidence, advised := it.Subject.leftover(v, it); evidence != "" {
			found = append(found, v.finding(cmp.Or(it.cause.code, code), evidence+": "+it.cause.why, advised))
		}
	}
	return found
}

// unclaimed finds the things that stay only because they may be another agent's. Firewall rules have a finding of their own.
func (v *allocView) unclaimed() []Finding {
	var things []string
	for _, it := range v.Items {
		if it.Reason == MaybeForeign && it.Kind != KindRules && it.Kind != KindRegistration && !v.Prestart {
			things = append(things, string(it.Kind)+" "+it.Name)
		}
	}
	if len(things) == 0 {
		return nil
	}
	return []Finding{v.finding(MaybeForeignFound, "nothing shows which agent has left "+strings.Join(things, ", "),
		advice{next: v.sweep("--force"), caveat: "first check that no other agent on this host has the allocation"})}
}

// obstacles finds what keeps the allocation's networks from being released.
func (v *allocView) obstacles() []Finding {
	blocked := v.first(func(it *Item) bool { return it.cause.held.ByBlockedNetwork }) != nil
	var found []Finding
	for _, n := range v.networks {
		switch {
		case len(n.MissingPlugins) > 0:
			found = append(found, v.finding(CNIPluginMissing, obstacle(n), advice{next: "reaper doctor"}))
		case n.Damage != "" && (v.verdict.Orphan || blocked):
			found = append(found, v.finding(CNICacheDamaged, obstacle(n), advice{next: command("rm", n.File)}))
		}
	}
	return found
}
