package policy

import (
	"fmt"
	"path"
	"slices"
	"time"

	"reaper/internal/inventory"
)

// DefaultKeepExited is how long exited tasks stay where the agent has gc { container = false }.
const DefaultKeepExited = 24 * time.Hour

// plainHold applies the holds that need no witness, so that what they keep costs Nomad nothing.
func (t *trial) plainHold(c Container, stuck bool) (Decision, bool) {
	if c.KeepLabel {
		return keep(KeepLabel, "it has the label "+inventory.KeepLabel), true
	}
	if d, ok := t.patternHold(c.Name, c.Identity.Task); ok {
		return d, true
	}
	if !c.Inspected || c.Created.IsZero() {
		return keep(Unverified, "the engine did not describe the container"), true
	}
	// Created, not started: Docker starts pause containers afresh at every boot.
	if grown := c.Created.Add(t.rules.Grace); t.now.Before(grown) {
		return keep(Young, fmt.Sprintf("created %s ago, within the %s grace", t.ago(c.Created), t.rules.Grace)).until(grown), true
	}
	if c.isTask() && !c.State.Running() && !stuck && !t.rules.Stopped[c.ID] {
		stopped, retention := latest(c.Finished, c.Created), t.keepExited(c.Engine)
		if expiry := stopped.Add(retention); retention > 0 && t.now.Before(expiry) {
			return keep(KeepExited, fmt.Sprintf("stopped %s ago, and exited tasks are kept for %s", t.ago(stopped), retention)).until(expiry), true
		}
	}
	return Decision{}, false
}

func (t *trial) keepExited(engine inventory.Engine) time.Duration {
	switch {
	case t.rules.KeepExited != nil:
		return *t.rules.KeepExited
	case slices.Contains(t.snapshot.Agent.KeepsExited, engine):
		return DefaultKeepExited
	}
	return 0
}

// patternHold matches --keep against the given names and the job's.
func (t *trial) patternHold(names ...string) (Decision, bool) {
	for _, pattern := range t.rules.Keep {
		for _, name := range slices.Concat(names, t.jobNames) {
			if matches(pattern, name) {
				return keep(KeepPattern, fmt.Sprintf("%q matches --keep %q", name, pattern)), true
			}
		}
	}
	if len(t.rules.Keep) > 0 && len(t.jobNames) == 0 && (t.snapshot.EngineSilent() || t.snapshot.Failed(inventory.SourceNomad)) {
		return keep(Unverified, "--keep may match its job, and a source that could name the job did not answer"), true
	}
	return Decision{}, false
}

// matches also tries the parent of a periodic or dispatched job, which is named <parent>/<run>.
// A pattern that does not parse matches everything.
func matches(pattern, name string) bool {
	for ; name != "" && name != "." && name != "/"; name = path.Dir(name) {
		if ok, err := path.Match(pattern, name); ok || err != nil {
			return true
		}
	}
	return false
}

// holdIfBlocked keeps the whole allocation while its network cannot be released: with only the
// containers gone, its forwarding rules would swallow the traffic meant for its replacement.
func (t *trial) holdIfBlocked() {
	reason, why := Unverified, "the CNI cache could not be read"
	if t.snapshot.Answered(inventory.SourceCNI) {
		i := slices.IndexFunc(t.Networks, Network.blocked)
		if i < 0 {
			return
		}
		reason, why = NetworkBlocked, t.Networks[i].obstacle()
	}
	for _, d := range t.decisions() {
		if d.Acts() && d.Reason != Stuck {
			*d = d.held(reason, why)
		}
	}
}

func (t *trial) holdIfPaused() {
	for _, d := range t.decisions() {
		switch {
		case !d.Acts() || t.snapshot.Paused == inventory.No:
		case t.snapshot.Paused == inventory.Yes:
			*d = d.held(Paused, "paused by "+t.snapshot.PausedBy)
		default:
			*d = d.held(Unverified, "could not tell whether reaper is paused")
		}
	}
}
