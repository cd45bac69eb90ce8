package oracle

import (
	"context"
	"slices"
	"time"
)

// A client whose driver has gone fails to kill a task, and tries five times in about six minutes before it tears the
// allocation down. No setting shortens that. The oracle waits it out, and then demands all that it otherwise does.

// longestKillPause is the longest time between two of those attempts.
const longestKillPause = 2 * time.Minute

// retriesKill reports whether the client is between two attempts. It may call the task dead already, and
// may never have set the allocation up, if it has restored only a poststop task.
func (l *life) retriesKill(now time.Time) bool { return now.Sub(l.killFailed) < longestKillPause }

func (o *Oracle) retried() ([]string, error) {
	return o.ledger.matching(func(l *life) bool { return l.retriesKill(time.Now()) })
}

// dying lists the allocations whose kill is retried, and that the server has given up.
func (o *Oracle) dying(ctx context.Context) (ids []string, err error) {
	retried, err := o.retried()
	for _, id := range retried {
		if stopped, err := o.serverHasStopped(ctx, id); err != nil {
			return nil, err
		} else if stopped {
			ids = append(ids, id)
		}
	}
	return ids, err
}

// awaitsKill reports whether the patience with a silent port has yet to begin. Nobody needs an answer from an allocation
// that the client is trying to kill. Any other waits only if a finding says that one of those holds a port.
func (t trouble) awaitsKill(retried []string, findings []Finding) bool {
	blamed := func(f Finding) bool { return f.Code == "port-held" && slices.Contains(retried, f.AllocID) }
	return t.kind == Unreachable && (slices.Contains(retried, t.allocID) || slices.ContainsFunc(findings, blamed))
}
