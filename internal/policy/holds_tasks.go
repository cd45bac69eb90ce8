package policy

import (
	"fmt"
	"slices"
	"strings"

	"reaper/internal/inventory"
)

// The holds in this file keep a task, or a container that others have joined.

func (t *trial) shelters(it *Item) *objection {
	if p, ok := it.Subject.(Process); ok && p.Shelters != "" {
		return &objection{why: "its processes include " + p.Shelters, report: true}
	}
	return nil
}

func (t *trial) servesVolumes(it *Item) *objection {
	if c, ok := it.Subject.(Container); ok && c.RunningTask() && c.IsCSIPlugin() && c.CSIMounted != inventory.No {
		return &objection{why: "it is a CSI plugin, and volumes may be mounted under " + strings.Join(c.CSIRoots, " or ")}
	}
	return nil
}

// mayNeedOthers reports whether the container would suffer from losing one that it has joined.
// Podman, unlike Docker, refuses to remove a container that even a stopped one depends on.
func mayNeedOthers(c inventory.Container) bool {
	return c.State.Running() || c.Engine == inventory.Podman
}

// isSibling reports whether the container is a task or the pause container of this allocation.
func (t *trial) isSibling(other inventory.Container) bool {
	return t.hasContainer(func(c Container) bool { return c.ID == other.ID && c.candidate() })
}

// joinedFromOutside does not ask whether the outsider is an orphan too. If it is, it goes in this
// pass, and the container that it has joined in the next.
func (t *trial) joinedFromOutside(it *Item) *objection {
	c, _ := it.Subject.(Container)
	for _, other := range slices.Concat(t.dependants[c.ID], t.dependants[c.Name]) {
		if other.Needs(c.Container) && mayNeedOthers(*other) && !t.isSibling(*other) {
			return &objection{why: "container " + other.Name + " has joined its namespaces", report: true, code: ContainerInUse, next: inspect(*other)}
		}
	}
	return nil
}

func (t *trial) linksUnread(it *Item) *objection {
	c, _ := it.Subject.(Container)
	if !c.State.Running() {
		return nil
	}
	if t.outstanding != nil {
		t.outstanding.Links[c.Socket] = true
		return nil
	}
	for _, other := range t.unlinked[c.Socket] {
		if !t.isSibling(*other) {
			return &objection{why: "container " + other.Name + " was not inspected, and may have joined its namespaces"}
		}
	}
	return nil
}

func (t *trial) unconfirmed(it *Item) *objection {
	if !t.Daemon || !it.RunningTask() {
		return nil
	}
	since, seen := t.Sightings[it.Key]
	if !seen {
		since = t.now
	}
	if confirmed := since.Add(t.Grace); !t.now.After(confirmed) {
		return &objection{why: fmt.Sprintf("seen orphaned for %s of the %s grace", t.ago(since), t.Grace), until: confirmed}
	}
	return nil
}

// unchargedStops counts the stops that the allocation needs and the brake has not yet counted.
// Another try at a stop that failed is free.
func (t *trial) unchargedStops() int {
	stops := 0
	for _, it := range t.Items {
		if _, charged := t.Charged[it.Key]; it.Stops() && !charged {
			stops++
		}
	}
	return stops
}

// braked keeps all the running tasks of an allocation or none, since they may need each other.
func (t *trial) braked(it *Item) *objection {
	stops := t.unchargedStops()
	if !it.Stops() || stops == 0 || stops <= t.budget {
		return nil
	}
	t.held.ByBrake = true
	return &objection{why: fmt.Sprintf("its allocation needs %d stops, and --max-stops leaves %d", stops, max(t.budget, 0))}
}

func (t *trial) joinedBySibling(it *Item) *objection {
	c, _ := it.Subject.(Container)
	if !c.isTask() {
		return nil
	}
	user := firstOf(t, func(sibling *Item, other Container) bool {
		stays := other.isTask() && !sibling.Acts() && other.Socket == c.Socket
		mayHaveJoined := other.Needs(c.Container) || !other.Inspected
		return stays && mayHaveJoined && mayNeedOthers(other.Container)
	})
	if user == nil {
		return nil
	}
	o := &objection{why: "container " + user.Name + " stays, and may depend on it"}
	if it.alone {
		o.report, o.code = true, StuckTask
	}
	return o
}

// stayingTask finds a running task container that stays, or a task container that may be another agent's.
func (t *trial) stayingTask() *Item {
	return firstOf(t, func(it *Item, c Container) bool {
		switch c.Identity.Owner {
		case inventory.Ours:
			return c.RunningTask() && !it.Acts()
		case inventory.Presumed, inventory.OtherAgent:
			return c.Identity.Role == inventory.RoleTask
		}
		return false
	})
}

// follow is the objection of an item that stays because another does.
func follow(leader *Item) *objection {
	return &objection{why: fmt.Sprintf("%s %s stays: %s", leader.Kind, leader.Name, leader.Reason), onPurpose: !leader.Orphan}
}
