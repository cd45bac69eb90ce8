package main

import (
	"fmt"
	"slices"
	"strings"
)

// This file takes reaper's own word, from its audit log and its metrics. That decides only whether a
// run has shown enough, never whether reaper was right.

// requiredChanges are the outcomes that every run must have in the audit log.
func requiredChanges() []string {
	return []string{
		"container stopped, forgotten", "container removed, forgotten", "container removed, finished", "container removed, stuck",
		"container stopped, superseded", "container removed, unwired", "container removed, untracked",
		"network released, forgotten", "network released, unwired", "network released, no-namespace",
		"process stopped, forgotten", "helper stopped, forgotten", "secrets removed, forgotten", "directory removed, forgotten",
		"rules released, finished", "repair repaired, lost-interface", "repair repaired, lost-path", "disk saved, state-lost",
	}
}

// requiredHolds are the reasons for which the daemon must have kept something in every run.
func requiredHolds() []string {
	return []string{"live", "tracked", "not-nomad", "unconfirmed", "brake", "keep-pattern", "retained", "sticky-disk"}
}

// checkCoverage fails a run that never met something that it is meant to exercise.
func (s summary) checkCoverage() error {
	missing := slices.Concat(
		slices.DeleteFunc(requiredChanges(), func(change string) bool { return s.Changes[change] > 0 }),
		slices.DeleteFunc(requiredHolds(), func(reason string) bool { return slices.Contains(s.holds, reason) }),
	)
	if s.Answered == 0 {
		missing = append(missing, "an answer to the neighbour")
	}
	if s.FollowedData == 0 {
		missing = append(missing, "a sticky disk at a loss of state")
	}
	if len(missing) > 0 {
		return fmt.Errorf("these never came up: %s", strings.Join(missing, "; "))
	}
	return nil
}
