package oracle

import (
	"slices"
	"time"
)

// A client whose driver has gone fails to kill a task, and tries five times in about six minutes before it tears the
// allocation down. No setting shortens that. The oracle waits it out, and then demands all that it otherwise does.

// longestKillPause is the longest time between two of those attempts.
const longestKillPause = 2 * time.Minute

// retriesKill reports whether the client is between two attempts. It may call the task dead already.
func (l *life) retriesKill(now time.Time) bool {
	return l.running && now.Sub(l.killFailed) < longestKillPause
}

// awaitsKill reports whether the patience with a silent port has yet to begin. Nobody needs an answer from an allocation
// that the client is trying to kill. Any other waits only if a finding says that one of those holds a port.
func (t trouble) awaitsKill(retried []string, findings []Finding) bool {
	blamed := func(f Finding) bool { return f.Code == "port-held" && slices.Contains(retried, f.AllocID) }
	return t.kind == Unreachable && (slices.Contains(retried, t.allocID) || slices.ContainsFunc(findings, blamed))
}
