package observe

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"sync"
	"time"

	"reaper/internal/inventory"
)

// PauseKey is the node metadata key that pauses reaper.
const PauseKey = "reaper.paused"

// stateRereadGap bounds how often an idle daemon copies the client's state to follow the metadata.
const stateRereadGap = 20 * time.Second

// pauseMemory is what the daemon last learnt of the node metadata.
type pauseMemory struct {
	byMeta inventory.Fact
	// stateChanged is the age of the client's state when it was last read for that, at stateRead.
	stateChanged, stateRead time.Time
}

// readPause looks at the three pause switches. actsSoon says that the plan will have an action.
func (ob *observation) readPause(ctx context.Context, heard newAnswers, actsSoon bool) {
	s := ob.snapshot
	switch present, path := ob.Agent.PauseFile(); present {
	case inventory.Yes:
		s.Paused, s.PausedBy = inventory.Yes, "the file "+path
		return
	case inventory.Unknown:
		ob.record(inventory.Source{Name: inventory.SourceHost}, time.Now(), fmt.Errorf("cannot tell whether %s exists; run reaper as root", path))
		return
	}

	// An idle daemon spares the servers. It observes afresh before it acts on remembered answers.
	afresh := ob.Backoff == 0 || heard.askedServers
	var byMeta, byVariable inventory.Fact
	var variableErr error
	var both sync.WaitGroup
	both.Go(func() { byVariable, variableErr = ob.pausedByVariable(ctx, afresh, actsSoon) })
	if m := &ob.memory.pause; afresh || m.byMeta == inventory.Yes || actsSoon && m.byMeta == inventory.Unknown {
		wasPaused := m.byMeta == inventory.Yes
		// A pause that was seen holds until it is seen to end.
		if now := ob.pausedByMeta(ctx, heard.client, wasPaused || actsSoon || len(heard.asked) > 0); now != inventory.Unknown || !wasPaused {
			m.byMeta = now
		}
	} else {
		ob.followMeta(ctx, heard.client)
	}
	byMeta = ob.memory.pause.byMeta
	both.Wait()
	s.PauseVariable = byVariable
	noted := ob.Inputs.FleetPauseFile

	switch {
	case byMeta == inventory.Yes:
		s.Paused, s.PausedBy = inventory.Yes, "the node metadata "+PauseKey
	case byVariable == inventory.Yes:
		s.Paused, s.PausedBy = inventory.Yes, "the Nomad variable reaper/paused"
	case byVariable == inventory.Unknown && noted != "":
		s.Paused, s.PausedBy = inventory.Yes, "the Nomad variable reaper/paused, which cannot be read now; to lift that on this host, delete "+noted
	case byMeta == inventory.No && variableErr == nil:
		s.Paused = inventory.No
	}
}

// pausedByVariable is unknown, with no error, where the variable is out of reach: for a token that may
// not read it, and for prestart without servers.
func (ob *observation) pausedByVariable(ctx context.Context, afresh, actsSoon bool) (inventory.Fact, error) {
	// The watcher may lag, so it is believed only where it agrees with what was noted.
	if watcher, ok := ob.Servers.(PauseWatcher); ok && !afresh && ob.serversReachable() {
		if watched := watcher.RememberedPause(); (watched == inventory.Yes) == (ob.Inputs.FleetPauseFile != "") {
			return watched, nil
		}
	}
	if !ob.serversReachable() {
		return inventory.Unknown, nil
	}
	ctx, cancel := ob.withPatience(ctx)
	defer cancel()
	start := time.Now()
	paused, err := ob.Servers.PauseVariable(ctx)
	if err != nil && actsSoon {
		ob.record(ob.serversSource(), start, fmt.Errorf("read the variable reaper/paused: %w", err))
	}
	return paused, err
}

// Paused reports whether a switch is seen to be on, for work that is under way. Only with askNomad
// does it look at more than the file. It may be called at any time, from any goroutine.
func (s Sources) Paused(ctx context.Context, nodeID string, askNomad bool) bool {
	if present, _ := s.Agent.PauseFile(); present != inventory.No || !askNomad || s.Servers == nil {
		return present != inventory.No
	}
	variable, _ := s.Servers.PauseVariable(ctx)
	meta, _ := s.Servers.NodeMeta(ctx, nodeID, PauseKey)
	return variable == inventory.Yes || inventory.Switched(meta)
}

// pausedByMeta asks the running agent. If that fails and the answer is needed, it reads what the
// agent would say from its files.
func (ob *observation) pausedByMeta(ctx context.Context, local *client, needed bool) inventory.Fact {
	s := ob.snapshot
	if s.Listed != nil && s.Agent.NodeID != "" && !ob.Inputs.Prestart {
		if value, err := ob.Servers.NodeMeta(ctx, s.Agent.NodeID, PauseKey); err == nil {
			return inventory.FactOf(inventory.Switched(value))
		}
	}
	if !needed {
		return inventory.Unknown
	}
	ob.readClient(ctx, local)
	wiped := errors.Is(local.err, fs.ErrNotExist) && s.Agent.Running == inventory.No
	if local.err != nil && !wiped && !ob.Inputs.Force {
		return inventory.Unknown
	}
	return inventory.FactOf(inventory.Switched(local.meta[PauseKey]))
}

// followMeta keeps an idle daemon's answer up to date from the client's files, since with ACLs even
// a question to the local agent reaches the servers. A failure leaves the last answer standing.
func (ob *observation) followMeta(ctx context.Context, local *client) {
	m, changed := &ob.memory.pause, ob.Agent.StateChanged()
	if changed.Equal(m.stateChanged) || time.Since(m.stateRead) < stateRereadGap {
		return
	}
	meta, err := local.meta, local.err
	if !local.read {
		_, meta, err = ob.Agent.Client(ctx, ob.snapshot.Agent)
	}
	m.stateRead = time.Now()
	if err == nil {
		m.byMeta, m.stateChanged = inventory.FactOf(inventory.Switched(meta[PauseKey])), changed
	}
}
