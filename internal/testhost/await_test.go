package testhost_test

import (
	"context"
	"errors"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"

	"reaper/internal/testhost"
)

func TestAwaitGivesUpOnACheckThatHangs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		release := make(chan struct{})
		defer close(release)
		err := testhost.Await(t.Context(), "an answer", func() error { <-release; return nil })
		if !errors.Is(err, context.DeadlineExceeded) || !strings.Contains(err.Error(), "the check has not returned") {
			t.Error(err)
		}
	})
}

func TestAwaitReportsWhatTheCheckSaidLast(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		notYet := errors.New("not yet")
		err := testhost.Await(t.Context(), "an answer", func() error { return notYet })
		if !errors.Is(err, context.DeadlineExceeded) || !errors.Is(err, notYet) {
			t.Error(err)
		}
	})
}

// t.Fatal ends its goroutine, and must end the test when a check calls it.
func TestAwaitEndsItsCallerAlongWithTheCheck(t *testing.T) {
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		err := testhost.Await(t.Context(), "an answer", func() error { runtime.Goexit(); return nil })
		t.Errorf("Await returned %v", err)
	}()
	<-ended
}
