package observe

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"reaper/internal/inventory"
)

// PauseKey is the node metadata key that pauses reaper.
const PauseKey = "reaper.paused"

// readPause looks at both pause switches. asked says that the witnesses were just asked, and so
// that a removal may follow.
func (ob *observation) readPause(ctx, servers context.Context, local *client, asked bool) {
	s := ob.snapshot
	switch present, path := ob.Agent.PauseFile(); present {
	case inventory.Yes:
		s.Paused, s.PausedBy = inventory.Yes, "the file "+path
		return
	case inventory.Unknown:
		ob.record(inventory.Source{Name: inventory.SourceHost}, time.Now(), fmt.Errorf("cannot tell whether %s exists; run reaper as root", path))
		return
	}

	// With ACLs even this local question reaches the servers, so an idle daemon does not ask it.
	// Nothing can come of that: it observes afresh before it acts on remembered answers.
	if ob.Backoff > 0 && !asked && !ob.memory.paused {
		s.Paused = inventory.No
		return
	}
	if s.Paused = ob.pausedByMeta(ctx, servers, local, asked); s.Paused == inventory.Yes {
		s.PausedBy = "the node metadata " + PauseKey
	}
	if s.Paused != inventory.Unknown {
		ob.memory.paused = s.Paused == inventory.Yes
	}
}

// pausedByMeta asks the running agent, and else reads what it would say from its files.
func (ob *observation) pausedByMeta(ctx, servers context.Context, local *client, asked bool) inventory.Fact {
	s := ob.snapshot
	if s.Listed != nil && s.Agent.NodeID != "" && !ob.Rules.Prestart {
		if value, err := ob.Servers.NodeMeta(servers, s.Agent.NodeID, PauseKey); err == nil {
			return inventory.FactOf(inventory.Switched(value))
		}
	}
	if !asked {
		return inventory.Unknown
	}
	ob.readClient(ctx, local)
	wiped := errors.Is(local.err, fs.ErrNotExist) && s.Agent.Running == inventory.No
	if local.err != nil && !wiped && !ob.Rules.Force {
		return inventory.Unknown
	}
	return inventory.FactOf(inventory.Switched(local.meta[PauseKey]))
}
