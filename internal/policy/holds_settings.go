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

func (t *trial) keptByLabel(it *Item) *objection {
	if c, ok := it.Subject.(Container); ok && c.KeepLabel {
		return &objection{why: "it has the label " + inventory.KeepLabel, onPurpose: true}
	}
	if it.Kind == KindRepair && t.hasContainer(func(c Container) bool { return c.KeepLabel }) {
		return &objection{why: "a container of the allocation has the label " + inventory.KeepLabel, onPurpose: true}
	}
	return nil
}

// keptByPattern matches --keep against the item's names and the job's. It also takes a container's
// or the allocation's ID, down to the short form that people copy from a table.
func (t *trial) keptByPattern(it *Item) *objection {
	if len(t.Keep) == 0 {
		return nil
	}
	ids, names := t.identifiers(it)
	for _, pattern := range t.Keep {
		for _, id := range append(ids, string(t.ID)) {
			if strings.HasPrefix(id, pattern) && strings.HasPrefix(pattern, inventory.Short(id)) {
				return &objection{why: "--keep names its ID, " + pattern, onPurpose: true}
			}
		}
		for _, name := range slices.Concat(names, t.jobNames) {
			if inventory.MatchesName(pattern, name) {
				return &objection{why: fmt.Sprintf("%q matches --keep %q", name, pattern), onPurpose: true}
			}
		}
	}
	return nil
}

// identifiers lists the IDs and names by which --keep can mean the item. What serves all the tasks
// of an allocation, and cannot be had back, is kept by the name of any of them.
func (t *trial) identifiers(it *Item) (ids, names []string) {
	switch subject := it.Subject.(type) {
	case Container:
		return []string{subject.ID}, []string{subject.Name, subject.Identity.Task}
	case Process:
		return nil, []string{subject.Name}
	case Helper:
		return nil, []string{subject.Task}
	case Network, Rules:
	case Secrets, Directory, Repair:
		for _, c := range t.containers {
			ids, names = append(ids, c.ID), append(names, c.Name, c.Identity.Task)
		}
		for _, task := range t.traces.Tasks {
			names = append(names, task.Name)
		}
		names = append(names, t.traces.Contents.Tasks...)
	}
	return ids, names
}

func (t *trial) jobUnnamed(*Item) *objection {
	if len(t.Keep) == 0 || len(t.jobNames) > 0 {
		return nil
	}
	undescribed := t.hasContainer(func(c Container) bool { return c.isTask() && !c.Inspected })
	if undescribed || t.snapshot.EngineSilent() || t.snapshot.Failed(inventory.SourceNomad) {
		return &objection{why: "--keep may match its job, and a source that could name the job did not answer", onPurpose: true}
	}
	return nil
}

func (t *trial) undescribed(it *Item) *objection {
	if c, ok := it.Subject.(Container); ok && (!c.Inspected || c.Created.IsZero()) {
		return &objection{why: "the engine did not describe the container", onPurpose: true}
	}
	return nil
}

func (t *trial) young(it *Item) *objection {
	made, verb := it.Since, "created"
	switch subject := it.Subject.(type) {
	case Container, Directory, Rules: // Created, not started: Docker starts pause containers afresh at every boot.
	case Secrets:
		made = t.traces.Contents.Created
	case Process, Helper:
		verb = "started"
	case Network:
		if !subject.HalfMade { // Only a half-made network may be in the making, by this agent or another.
			return nil
		}
		verb = "leased"
	case Repair:
		return t.tooSoonToRepair(subject)
	}
	grown := made.Add(t.Grace)
	if !t.now.Before(grown) || t.outlivedBoot(it) && t.atRest() {
		return nil
	}
	// The daemon's watch over a running orphan may start while it is still young.
	isTask := it.Kind == KindProcess || it.Kind == KindContainer && !it.isPause()
	o := &objection{why: fmt.Sprintf("%s %s ago, within the %s grace", verb, t.ago(made), t.Grace), until: grown, onPurpose: !isTask}
	if ahead := made.Sub(t.now); ahead > clockSlack {
		o.why = fmt.Sprintf("it is dated %s in the future; check this host's clock", ahead.Round(time.Second))
	}
	return o
}

// outlivedBoot reports whether prestart has found wiring from before the boot. That is no longer in
// the making however young it is, and left there it would fail its allocation.
func (t *trial) outlivedBoot(it *Item) bool {
	return t.Prestart && (it.isPause() || it.Kind == KindNetwork) && it.Since.Before(t.snapshot.Booted)
}

func (t *trial) exitedLately(it *Item) *objection {
	c, ok := it.Subject.(Container)
	if !ok || !c.isTask() || c.State.Running() || t.Stopped[it.Key] || it.alone {
		return nil
	}
	stopped, retention := latest(c.Finished, c.Created), t.keepExited(c.Engine)
	if expiry := stopped.Add(retention); retention > 0 && t.now.Before(expiry) {
		return &objection{why: fmt.Sprintf("stopped %s ago, and exited tasks are kept for %s", t.ago(stopped), retention), until: expiry, onPurpose: true}
	}
	return nil
}

func (t *trial) keepExited(engine inventory.Engine) time.Duration {
	switch {
	case t.KeepExited != nil:
		return *t.KeepExited
	case slices.Contains(t.snapshot.Agent.KeepsExited, engine):
		return DefaultKeepExited
	}
	return 0
}

// missingSwitch returns the flags that would let reaper act on the kind, or "" if it may already.
// Removing a directory removes its secrets too.
func (t *trial) missingSwitch(kind Kind) string {
	switch {
	case kind == KindProcess && !t.StopProcesses:
		return "--stop-processes"
	case kind == KindRepair && !t.RepairNetworks:
		return "--repair-networks"
	case kind == KindSecrets && !t.RemoveSecrets && t.RemoveDirsAfter == nil:
		return "--remove-secrets"
	case kind == KindDirectory && t.RemoveDirsAfter == nil:
		return "--remove-dirs-after 0"
	}
	return ""
}

func (t *trial) switchedOff(it *Item) *objection {
	flag := t.missingSwitch(it.Kind)
	if flag == "" {
		return nil
	}
	name, _, _ := strings.Cut(flag, " ")
	return &objection{why: name + " is not set", onPurpose: true, report: true, next: t.sweep(flag)}
}

func (t *trial) busy(*Item) *objection {
	if t.Busy[t.ID] {
		return &objection{why: "another pass is still working on the allocation"}
	}
	return nil
}

func (t *trial) backingOff(*Item) *objection {
	if failure := t.Failures[t.ID]; t.now.Before(failure.RetryAt) {
		return &objection{why: fmt.Sprintf("the last %d attempts failed", failure.Attempts), until: failure.RetryAt}
	}
	return nil
}

func (t *trial) paused(*Item) *objection {
	if t.snapshot.Paused != inventory.Yes || t.outstanding != nil {
		return nil
	}
	t.held.ByPause = true
	return &objection{why: "paused by " + t.snapshot.PausedBy}
}

func (t *trial) pauseUnread(*Item) *objection {
	if t.snapshot.Paused == inventory.No || t.outstanding != nil {
		return nil
	}
	return &objection{why: "could not tell whether reaper is paused"}
}
