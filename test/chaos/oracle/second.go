package oracle

import (
	"context"
	"slices"
)

// This file is about a second client on the same host. It shares Docker, the bridge and the cgroups with
// the first, and no reaper looks after it.

// SecondLog is where the second client must log, as AgentConfig has the first do.
const SecondLog = "/var/log/second.log"

// harmToSecond says why an act on an allocation of the second client is wrong, or is empty. Its tasks and
// files are never reaper's. What names no agent may go once that client has finished with the allocation.
func harmToSecond(a act, told life) string {
	if namesNoAgent := a.step == stepRelease || a.step == stepRemoveCgroup || a.ofPause(); told.wanted() || !namesNoAgent {
		return "which is the second client's"
	}
	return ""
}

// groundInSecond accepts a finding about what the second client has left, or about a network that it has lost.
func (o *Oracle) groundInSecond(ctx context.Context, f Finding) (ground, error) {
	told, err := o.second.life(f.AllocID)
	if err != nil || !told.wanted() && slices.Contains(MaybeForeign.demands(), f.Code) {
		return reapersTrouble, err
	}
	if signs, err := o.signsOfLife(ctx, f.AllocID); err != nil || f.Code == "network-lost" && !signs.wired {
		return reapersTrouble, err
	}
	return noTrouble, nil
}
