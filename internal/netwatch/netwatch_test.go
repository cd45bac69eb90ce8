package netwatch

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestARunOfChangesIsSignalledOnceItIsOver(t *testing.T) {
	const gap = 300 * time.Millisecond
	for changes, want := range map[int]time.Duration{1: still, 4: 3*gap + still, 100: patience} {
		synctest.Test(t, func(t *testing.T) {
			w, began := newWatcher(), time.Now()
			for i := 0; i < changes && time.Since(began) < patience; i++ {
				w.note()
				time.Sleep(gap)
			}
			<-w.Changes()
			if got := w.Settles().Sub(began); got != want || time.Since(began) < want {
				t.Errorf("%d changes settled after %s, and were signalled by %s; want %s", changes, got, time.Since(began), want)
			}
			time.Sleep(time.Minute)
			if len(w.Changes()) > 0 {
				t.Errorf("%d changes were signalled twice", changes)
			}
		})
	}
}
