package oracle

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestLedger(t *testing.T) {
	hooks := func(which string) string {
		return fmt.Sprintf(`{"@module":"client.alloc_runner","@message":"running %s hooks","alloc_id":%q}`+"\n", which, testID)
	}
	state := func(task, state string) string {
		return fmt.Sprintf(`{"@module":"client.alloc_runner.task_runner","@message":"setting task state","alloc_id":%q,"task":%q,"state":%q}`+"\n",
			testID, task, state)
	}
	path := filepath.Join(t.TempDir(), "log")
	l := newLedger(path)
	var log strings.Builder
	expect := func(after, text string, want bool) {
		t.Helper()
		log.WriteString(text)
		if err := os.WriteFile(path, []byte(log.String()), 0o600); err != nil {
			t.Fatal(err)
		}
		if ids, err := l.wanted(); err != nil || (len(ids) == 1) != want {
			t.Fatalf("after %s: wanted %v, %v; want %t", after, ids, err, want)
		}
	}

	expect("half a line", "not JSON\n"+hooks("pre-run")[:20], false)
	expect("the set-up", hooks("pre-run")[20:], true)
	expect("one task's end", state("web", "running")+state("poststop", "pending")+state("web", "dead"), true)
	expect("the last task's end", state("poststop", "dead"), false)
	expect("a task's revival", state("web", "pending"), true)
	expect("the teardown", hooks("post-run"), false)
	expect("a second set-up", hooks("pre-run"), true)
	if err := l.forget(); err != nil {
		t.Fatal(err)
	}
	expect("the loss of state", "", false)
}

func TestLedgerKnowsAKill(t *testing.T) {
	for event, want := range map[string]bool{"Killing": true, "Setup Failure": true, "Restarting": false} {
		l := newLedger(os.DevNull)
		l.apply(&logLine{Module: "client.alloc_runner.task_runner", Message: "Task event", AllocID: testID, Task: "web", Type: event})
		if told, err := l.life(testID); err != nil || told.tasks["web"].killed != want {
			t.Errorf("after %s: %+v, %v; want killed to be %t", event, told, err, want)
		}
	}
}

func TestLedgerKnowsAWaitForAPredecessor(t *testing.T) {
	l := newLedger(os.DevNull)
	for _, line := range []struct {
		module, message string
		want            bool
	}{
		{"client.alloc_runner", "running pre-run hooks", false},
		{"client.alloc_migrator", "waiting for previous alloc to terminate", false},
		{"client.alloc_migrator", "waiting for remote previous alloc to terminate", true},
		{"client.alloc_migrator", "error querying previous alloc", true},
		{"client.alloc_runner", "finished pre-run hook", false},
	} {
		l.apply(&logLine{Module: line.module, Message: line.message, AllocID: testID})
		if told, err := l.life(testID); err != nil || told.waiting != line.want {
			t.Errorf("after %q: waiting is %t, %v", line.message, told.waiting, err)
		}
	}
}

func TestLedgerKnowsWhatTheClientHasYetToCollect(t *testing.T) {
	l := newLedger(os.DevNull)
	for _, line := range []struct {
		module, message string
		want            bool
	}{
		{"client", "error adding alloc", true},
		{"client", "something else", true},
		{"client", "found an alloc without any local state, deleting from client state db", false},
		{"client.alloc_runner", "running pre-run hooks", true},
		{"client.alloc_runner", "running post-run hooks", true},
		{"client.alloc_runner", "finished destroy hooks", false},
	} {
		l.apply(&logLine{Module: line.module, Message: line.message, AllocID: testID})
		if told, err := l.life(testID); err != nil || told.held != line.want {
			t.Errorf("after %q: held is %t, %v", line.message, told.held, err)
		}
	}
}
