package policy

import (
	"fmt"
	"path"
	"slices"
	"strings"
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
	if d, ok := t.patternHold(c.ID, c.Name, c.Identity.Task); ok {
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

// patternHold matches --keep against the given names and the job's. It also takes the container's
// or the allocation's ID, down to the short form that people copy from a table.
func (t *trial) patternHold(containerID string, names ...string) (Decision, bool) {
	for _, pattern := range t.rules.Keep {
		for _, id := range []string{containerID, string(t.ID)} {
			if strings.HasPrefix(id, pattern) && strings.HasPrefix(pattern, inventory.Short(id)) {
				return keep(KeepPattern, fmt.Sprintf("--keep names its ID, %s", pattern)), true
			}
		}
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
	pattern = strings.ReplaceAll(pattern, "[!", "[^") // The shell's negation, in Go's spelling.
	for ; name != "" && name != "." && name != "/"; name = path.Dir(name) {
		if ok, err := path.Match(pattern, name); ok || err != nil {
			return true
		}
	}
	return false
}

// holdForNetwork keeps the whole allocation where removing only its containers would strand its
// network, whose forwarding rules would then swallow the traffic meant for its replacement.
func (t *trial) holdForNetwork() {
	blocked := slices.IndexFunc(t.Networks, Network.blocked)
	staying := slices.IndexFunc(t.Networks, func(n Network) bool { return !n.Acts() && mayBeWired(n.Namespace) })
	var reason Reason
	var why string
	switch {
	case !t.snapshot.Answered(inventory.SourceCNI):
		reason, why = Unverified, "the CNI cache could not be read"
	case blocked >= 0:
		reason, why = NetworkBlocked, t.Networks[blocked].obstacle()
	case slices.ContainsFunc(t.Networks, func(n Network) bool { return n.Reason == Young }):
		reason, why = NetworkKept, "its network is within the grace"
	case staying >= 0 && t.traces.Directory == "":
		reason, why = NetworkKept, "its network stays for now, and only the tasks show that it is this agent's"
	default:
		return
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
