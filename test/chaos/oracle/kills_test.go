package oracle

import (
	"os"
	"testing"
	"time"
)

func TestOnlyASilentPortWaitsForTheClientsKill(t *testing.T) {
	for name, test := range map[string]struct {
		trouble  trouble
		findings []Finding
		want     bool
	}{
		"its own port":                  {trouble{kind: Unreachable, allocID: "dying"}, nil, true},
		"a port that it is said to own": {trouble{kind: Unreachable, allocID: "new"}, []Finding{{Code: "port-held", AllocID: "dying"}}, true},
		"with no finding":               {trouble{kind: Unreachable, allocID: "new"}, nil, false},
		"with another's finding":        {trouble{kind: Unreachable, allocID: "new"}, []Finding{{Code: "port-held", AllocID: "other"}}, false},
		"a leftover":                    {trouble{kind: Leftover, allocID: "dying"}, nil, false},
	} {
		if got := test.trouble.awaitsKill([]string{"dying"}, test.findings); got != test.want {
			t.Errorf("%s: it waits: %t, want %t", name, got, test.want)
		}
	}
}

func TestTheWaitEndsWithTheClientsAttempts(t *testing.T) {
	failed := time.Unix(1000, 0)
	for _, end := range []logLine{
		{Module: "client.alloc_runner", Message: "running post-run hooks"},
		{Module: "client", Message: "error restoring alloc"},
		{Module: "client", Message: "found an alloc without any local state"},
	} {
		l := newLedger(os.DevNull)
		l.apply(&logLine{Module: "client.alloc_runner.task_runner", Message: "failed to kill task", Time: failed})
		told := l.lives[""]
		if !told.retriesKill(failed.Add(time.Minute)) || told.retriesKill(failed.Add(longestKillPause)) {
			t.Error("the wait does not last from one attempt to the next")
		}
		if l.apply(&end); told.retriesKill(failed.Add(time.Minute)) {
			t.Errorf("the wait outlasts %q", end.Message)
		}
	}
}
