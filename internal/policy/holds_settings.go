package policy

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"reaper/internal/inventory"
)

// The holds in this file follow from the operator's settings and from the time.

// DefaultKeepExited is how long exited tasks stay where the agent has gc { container = false }.
const DefaultKeepExited = 24 * time.Hour

// clockSlack is how far in the future something may be dated just because it was made during the pass.
const clockSlack = 30 * time.Second

func keptOnPurpose(why string) *keepCause {
	return &keepCause{why: why, onPurpose: true, lift: "--ignore-keep"}
}

func (v *allocView) keptByLabel(it *Item) *keepCause {
	if c, ok := it.Subject.(Container); ok && c.KeepLabel && !v.IgnoreKeep {
		return keptOnPurpose("it has the label " + inventory.KeepLabel)
	}
	return nil
}

// keptByPattern matches --keep against the item's names and the job's. It also takes a container's
// or the allocation's ID, down to the short form that people copy from a table.
func (v *allocView) keptByPattern(it *Item) *keepCause {
	if len(v.Keep) == 0 {
		return nil
	}
	ids, names := v.identifiers(it)
	for _, pattern := range v.Keep {
		for _, id := range append(ids, string(v.ID)) {
			if strings.HasPrefix(id, pattern) && strings.HasPrefix(pattern, inventory.Short(id)) {
				return keptOnPurpose("--keep names its ID, " + pattern)
			}
		}
		for _, name := range slices.Concat(names, v.jobNames) {
			if inventory.MatchesName(pattern, name) {
				return keptOnPurpose(fmt.Sprintf("%q matches --keep %q", name, pattern))
			}
		}
	}
	return nil
}

// identifiers lists the IDs and names by which --keep can mean the item. What serves all the tasks
// of an allocation, and cannot be had back, is kept by the name of any of them.
func (v *allocView) identifiers(it *Item) (ids, names []string) {
	if c, ok := it.Subject.(Container); ok {
		return []string{c.ID}, []string{c.Name, c.Identity.Task}
	}
	if h, ok := it.Subject.(Helper); ok {
		return nil, []string{h.Task}
	}
	switch it.Kind {
	case KindProcess:
		return nil, []string{it.Name}
	case KindNetwork, KindRules, KindNamespace:
		return nil, nil
	}
	for _, c := range v.containers {
		ids, names = append(ids, c.ID), append(names, c.Name, c.Identity.Task)
	}
	for _, task := range v.traces.Tasks {
		names = append(names, task.Name)
	}
	return ids, append(names, v.traces.Contents.Tasks...)
}

func (v *allocView) jobUnnamed(*Item) *keepCause {
	if len(v.Keep) == 0 || len(v.jobNames) > 0 {
		return nil
	}
	undescribed := v.hasContainer(func(c Container) bool { return c.isTask() && !c.Inspected })
	if undescribed || v.snapshot.EngineSilent() || v.snapshot.Failed(inventory.SourceNomad) {
		return &keepCause{why: "--keep may match its job, and a source that could name the job did not answer", onPurpose: true}
	}
	return nil
}

func (v *allocView) undescribed(it *Item) *keepCause {
	if c, ok := it.Subject.(Container); ok && (!c.Inspected || c.Created.IsZero()) {
		return &keepCause{why: "the engine did not describe the container", onPurpose: true}
	}
	return nil
}

func (v *allocView) young(it *Item) *keepCause {
	made, verb := it.Since, "created" // Not "started": Docker starts pause containers afresh at every boot.
	if r, ok := it.Subject.(Repair); ok {
		return v.tooSoonToRepair(r)
	}
	switch n, _ := it.Subject.(Network); it.Kind {
	case KindSecrets:
		made = v.traces.Contents.Created
	case KindProcess, KindHelper:
		verb = "started"
	case KindNetwork:
		if !n.HalfMade { // Only a half-made network may be in the making, by this agent or another.
			return nil
		}
		if n.FileIsLease() {
			verb = "leased"
		}
	}
	grown := made.Add(v.Grace)
	if !v.now.Before(grown) || v.pastMaking(it) && v.atRest() {
		return nil
	}
	// The daemon's watch over a running orphan may start while it is still young.
	isTask := it.Kind == KindProcess || it.Kind == KindContainer && !it.isPause()
	o := &keepCause{why: fmt.Sprintf("%s %s ago, within the %s grace", verb, v.ago(made), v.Grace), until: grown, onPurpose: !isTask}
	if ahead := made.Sub(v.now); ahead > clockSlack {
		o.why = fmt.Sprintf("it is dated %s in the future; check this host's clock", ahead.Round(time.Second))
	}
	return o
}

// pastMaking reports whether prestart has found wiring from before the boot, or a pause container
// whose network was complete and has lost its namespace. That is no longer in the making however
// young it is, and left there it would fail its allocation.
func (v *allocView) pastMaking(it *Item) bool {
	lost := func(n inventory.Network) bool {
		return !n.HalfMade && n.Namespace.Exists == inventory.No && !n.Created.Before(it.Since)
	}
	fromLastBoot := (it.isPause() || it.Kind == KindNetwork) && it.Since.Before(v.snapshot.Booted)
	return v.Prestart && (fromLastBoot || it.isPause() && slices.ContainsFunc(v.networks, lost))
}

func (v *allocView) exitedLately(it *Item) *keepCause {
	c, ok := it.Subject.(Container)
	if !ok || !c.isTask() || c.State.Running() || v.Stopped[it.Key] || it.alone {
		return nil
	}
	stopped, retention := latest(c.Finished, c.Created), v.keepExited(c.Engine)
	if expiry := stopped.Add(retention); retention > 0 && v.now.Before(expiry) {
		return &keepCause{why: fmt.Sprintf("stopped %s ago, and exited tasks are kept for %s", v.ago(stopped), retention), until: expiry, onPurpose: true}
	}
	return nil
}

func (v *allocView) keepExited(engine inventory.Engine) time.Duration {
	switch {
	case v.KeepExited != nil:
		return *v.KeepExited
	case slices.Contains(v.snapshot.Agent.KeepsExited, engine):
		return DefaultKeepExited
	}
	return 0
}

// missingSwitch returns the flag that would let reaper act on the kind, or "" if it may already.
// Removing a directory removes its secrets too.
func (v *allocView) missingSwitch(kind Kind) string {
	info := v.kinds[slices.IndexFunc(v.kinds, func(info KindInfo) bool { return info.Kind == kind })]
	if info.Switch == "" || info.On(v.Settings) || kind == KindSecrets && v.DeletesDirectories() {
		return ""
	}
	return info.Switch
}

func (v *allocView) switchedOff(it *Item) *keepCause {
	flag := v.missingSwitch(it.Kind)
	if flag == "" {
		return nil
	}
	why := flag + " is off"
	if it.Kind == KindDirectory {
		flag += " 0"
	}
	return &keepCause{why: why, onPurpose: true, report: true, next: v.sweep(flag), lift: flag, awaitsDeletion: it.Kind == KindDirectory && !v.Note.Used}
}

func (v *allocView) busy(*Item) *keepCause {
	if v.Busy[v.ID] {
		return &keepCause{why: "another pass is still working on the allocation"}
	}
	return nil
}

func (v *allocView) backingOff(*Item) *keepCause {
	if failure := v.Failures[v.ID]; v.now.Before(failure.RetryAt) {
		return &keepCause{why: fmt.Sprintf("the last %d attempts failed", failure.Attempts), until: failure.RetryAt}
	}
	return nil
}

func (v *allocView) paused(*Item) *keepCause {
	if v.snapshot.Paused != inventory.Yes {
		return nil
	}
	return &keepCause{why: "paused by " + v.snapshot.PausedBy, held: Held{ByPause: true}}
}

func (v *allocView) pauseUnread(*Item) *keepCause {
	if v.snapshot.Paused == inventory.No {
		return nil
	}
	return &keepCause{why: "could not tell whether reaper is paused", needs: Need{Evidence: PauseSwitches}}
}
