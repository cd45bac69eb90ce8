package policy

import (
	"fmt"
	"slices"
	"strings"

	"reaper/internal/inventory"
)

// The holds in this file keep a task, or a container that others have joined.

func (v *allocView) includesProtected(it *Item) *keepCause {
	if p, ok := it.Subject.(Process); ok && p.Protected != "" {
		return &keepCause{why: "its processes include " + p.Protected, report: true}
	}
	return nil
}

func (v *allocView) servesVolumes(it *Item) *keepCause {
	if c, ok := it.Subject.(Container); ok && c.RunningTask() && c.IsCSIPlugin() && c.CSIMounted != inventory.No {
		return &keepCause{why: "it is a CSI plugin, and volumes may be mounted under " + strings.Join(c.CSIRoots, " or ")}
	}
	return nil
}

// mayNeedOthers reports whether the container would suffer from losing one that it has joined.
// Podman, unlike Docker, refuses to remove a container that even a stopped one depends on.
func mayNeedOthers(c inventory.Container) bool {
	return c.State.Running() || c.Engine == inventory.Podman
}

// isSibling reports whether the container is a task or the pause container of this allocation.
func (v *allocView) isSibling(other inventory.Container) bool {
	return v.hasContainer(func(c Container) bool { return c.ID == other.ID && c.candidate() })
}

// joinedFromOutside does not ask whether the outsider is an orphan too. If it is, it goes in this
// pass, and the container that it has joined in the next.
func (v *allocView) joinedFromOutside(it *Item) *keepCause {
	c, _ := it.Subject.(Container)
	for _, other := range slices.Concat(v.dependants[c.ID], v.dependants[c.Name]) {
		if other.Needs(c.Container) && mayNeedOthers(*other) && !v.isSibling(*other) {
			return &keepCause{why: "container " + other.Name + " has joined its namespaces", report: true, next: inspect(*other)}
		}
	}
	return nil
}

func (v *allocView) linksUnread(it *Item) *keepCause {
	c, _ := it.Subject.(Container)
	if !c.State.Running() {
		return nil
	}

	for _, other := range v.unlinked[c.Socket] {
		if !v.isSibling(*other) {
			return &keepCause{why: "container " + other.Name + " was not inspected, and may have joined its namespaces", needs: Need{Evidence: Links, Socket: c.Socket}}
		}
	}
	return nil
}

func (v *allocView) unconfirmed(it *Item) *keepCause {
	if !v.Daemon || !it.RunningTask() {
		return nil
	}
	since, seen := v.Sightings[it.Key]
	if !seen {
		since = v.now
	}
	if confirmed := since.Add(v.Grace); !v.now.After(confirmed) {
		return &keepCause{why: fmt.Sprintf("seen orphaned for %s of the %s grace", v.ago(since), v.Grace), until: confirmed}
	}
	return nil
}

// unchargedStops counts the stops that the allocation needs and the brake has not yet counted.
// Another try at a stop that failed is free.
func (v *allocView) unchargedStops() int {
	stops := 0
	for _, it := range v.Items {
		if _, charged := v.Charged[it.Key]; it.Stops() && !charged {
			stops++
		}
	}
	return stops
}

// braked keeps all the running tasks of an allocation or none, since they may need each other.
func (v *allocView) braked(it *Item) *keepCause {
	stops := v.unchargedStops()
	if !it.Stops() || stops == 0 || stops <= v.budget {
		return nil
	}

	return &keepCause{
		why:  fmt.Sprintf("its allocation needs %d stops, and --max-stops leaves %d", stops, max(v.budget, 0)),
		held: Held{ByBrake: true}, lift: fmt.Sprint("--max-stops ", stops),
	}
}

func (v *allocView) joinedBySibling(it *Item) *keepCause {
	c, _ := it.Subject.(Container)
	if !c.isTask() {
		return nil
	}
	user := firstOf(v, func(sibling *Item, other Container) bool {
		stays := other.isTask() && !sibling.Acts() && other.Socket == c.Socket
		mayHaveJoined := other.Needs(c.Container) || !other.Inspected
		return stays && mayHaveJoined && mayNeedOthers(other.Container)
	})
	if user == nil {
		return nil
	}
	return &keepCause{why: "container " + user.Name + " stays, and may depend on it", report: it.alone}
}

// stayingTask finds a running task container that stays, or a task container that may be another agent's.
func (v *allocView) stayingTask() *Item {
	return firstOf(v, func(it *Item, c Container) bool {
		switch c.Identity.Owner {
		case inventory.Ours:
			return c.RunningTask() && !it.Acts()
		case inventory.Presumed, inventory.OtherAgent:
			return c.Identity.Role == inventory.RoleTask
		}
		return false
	})
}

// follow is the keepCause of an item that stays because another does.
func follow(leader *Item) *keepCause {
	return &keepCause{why: fmt.Sprintf("%s %s stays: %s", leader.Kind, leader.Name, leader.Reason), onPurpose: !leader.Orphan}
}
