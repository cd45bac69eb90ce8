package oracle

import (
	"os"
	"testing"
	"time"
)

func TestDeadline(t *testing.T) {
	const patience = 120
	for name, test := range map[string]struct {
		delay Allowance
		// The delay lasts until the second delayEnds, and the waiting must end at the second ends.
		delayEnds, ends int
		used            Allowance
	}{
		"no delay":                   {ends: patience + 1},
		"a kill that is retried":     {delay: FailedKill, delayEnds: 300, ends: 300 + patience + 1},
		"a start that comes late":    {delay: NotStarted, delayEnds: 100, ends: 100 + patience + 1},
		"a start that does not come": {delay: NotStarted, delayEnds: 3600, ends: patience + 1, used: NotStarted},
	} {
		var d deadline
		for second := 0; ; second++ {
			delay := test.delay
			if second > test.delayEnds {
				delay = ""
			}
			if wait, used := d.look(time.Unix(int64(second), 0), delay, patience*time.Second); !wait {
				if second != test.ends || used != test.used {
					t.Errorf("%s: the waiting ends at %d s with %q, want %d s and %q", name, second, used, test.ends, test.used)
				}
				break
			}
		}
	}
}

func TestAFailedKillDelaysOnlyWhatStillHasADirectory(t *testing.T) {
	o := &Oracle{ledger: newLedger(os.DevNull)}
	o.ledger.apply(&logLine{Module: "client.alloc_runner.task_runner", Message: "failed to kill task", AllocID: testID, Time: time.Now(), Backoff: time.Hour})
	for left, want := range map[sort]Allowance{aDirectory: FailedKill, aRule: ""} {
		state := &calm{left: map[string][]thing{testID: {{sort: left}}}}
		if got, err := o.delay(testID, Leftover, state); got != want || err != nil {
			t.Errorf("with a %s left: got %q, %v, want %q", left, got, err, want)
		}
	}
}
