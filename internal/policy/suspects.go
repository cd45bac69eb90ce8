package policy

import (
	"fmt"
	"slices"
	"time"

	"reaper/internal/inventory"
)

// Uninspected lists, by ID, the containers that must be inspected before a decision. Unless
// thorough, it leaves out the common case: a live allocation that runs just what it should.
func Uninspected(s *inventory.Snapshot, rules Rules, thorough bool) map[string]bool {
	ids := map[string]bool{}
	for _, t := range trials(s, rules, s.Taken) {
		if !thorough && !rules.Prestart && t.listed.Live() && t.asExpected() {
			continue
		}
		for _, c := range t.Containers {
			if c.Identity.Owner == inventory.Presumed {
				ids[c.ID] = true
			}
		}
	}
	return ids
}

// asExpected reports whether the listings alone show a live allocation in good order.
func (t *trial) asExpected() bool {
	var shared inventory.Namespace
	if len(t.Networks) > 0 {
		shared = t.Networks[0].Namespace
	}
	if t.listed.Attached && shared.Wired != inventory.Yes {
		return false
	}
	pause := t.first(Container.isPause)
	return t.first(func(c Container) bool {
		switch {
		case !c.candidate():
			return false
		case !c.State.Running():
			return true
		case c.isPause():
			return !t.listed.Attached
		case t.listed.Tasks[c.Identity.Task].Driver != string(c.Engine):
			return true
		case !t.listed.Attached:
			return false
		case c.Engine == inventory.Docker:
			return pause == nil || !c.Needs(pause.Container)
		}
		return c.Namespace.Inode != shared.Inode
	}) == nil
}

// Suspect is an allocation to ask the witnesses about.
type Suspect struct {
	ID inventory.AllocID
	// Namespaces are the inodes of its network namespaces, whose users must be found.
	Namespaces []uint64
	// Situation changes when its containers, its networks or its entry in the node's list do.
	Situation string
	// Lacking reports that a task has no container. The client reports an exit a moment after it
	// removes the container, so the servers' word means something only after that moment.
	Lacking bool
}

// Suspects lists the allocations whose decisions or findings depend on the witnesses.
func Suspects(s *inventory.Snapshot, rules Rules, now time.Time) []Suspect {
	var suspects []Suspect
	for _, t := range trials(s, rules, now) {
		lacking := len(t.missingContainers(t.listed)) > 0
		troubled := lacking || len(t.brokenNetwork(t.listed)) > 0 || t.unexplainedTraces()
		if t.ID != "" && (troubled || t.undecided()) {
			suspects = append(suspects, t.suspect(lacking))
		}
	}
	return suspects
}

// Everyone lists every allocation as a suspect, for a snapshot that other rules can replay.
func Everyone(s *inventory.Snapshot, rules Rules, now time.Time) []Suspect {
	var suspects []Suspect
	for _, t := range trials(s, rules, now) {
		if t.ID != "" {
			suspects = append(suspects, t.suspect(len(t.missingContainers(t.listed)) > 0))
		}
	}
	return suspects
}

func (t *trial) suspect(lacking bool) Suspect {
	suspect := Suspect{ID: t.ID, Lacking: lacking, Situation: fmt.Sprint(t.listed.Modified.UnixNano(), len(t.Networks), t.traces.Directory)}
	for _, c := range t.Containers {
		suspect.Situation += c.ID + string(c.State)
	}
	for _, ns := range t.namespaces() {
		if ns.Exists == inventory.Yes && !slices.Contains(suspect.Namespaces, ns.Inode) {
			suspect.Namespaces = append(suspect.Namespaces, ns.Inode)
		}
	}
	return suspect
}

// undecided reports whether something is kept only because the witnesses have not been heard.
func (t *trial) undecided() bool {
	t.judgeTasks()
	t.judgeNetworking()
	for _, c := range t.Containers {
		switch {
		case t.stuck(c, t.listed):
			if _, held := t.plainHold(c, true); !held {
				return true
			}
		case c.Reason == Young && c.RunningTask() && t.rules.Sightings != nil:
			return true
		}
	}
	// The prestart rules look at every allocation, the live ones too.
	return slices.ContainsFunc(t.decisions(), func(d *Decision) bool {
		return d.Reason == Unverified || t.rules.Prestart && d.Reason == Live
	})
}
