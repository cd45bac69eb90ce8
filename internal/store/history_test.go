package store_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/gofrs/flock"

	"reaper/internal/store"
)

var removal = store.Tally{Command: "sweep", Kind: "container", Outcome: "removed"}

func readHistory(t *testing.T, s store.Store) store.History {
	t.Helper()
	h, err := s.History()
	must(t, err)
	return h
}

func TestTheHistoryIsBoundedAndItsCountsAreNot(t *testing.T) {
	s := newStore(t)
	const writers, each = 4, 300
	var all sync.WaitGroup
	for range writers {
		all.Go(func() {
			for range each {
				if err := s.AddToHistory(store.Change{Tally: removal, Evidence: strings.Repeat("x", 8000)}); err != nil {
					t.Error(err)
				}
			}
		})
	}
	all.Wait()
	must(t, s.AddToHistory(store.Change{Tally: removal, Name: "last"}))

	info, err := os.Stat(filepath.Join(s.StateDir, "history.jsonl"))
	must(t, err)
	if info.Size() > store.MaxHistory || info.Size() < store.MaxHistory/3 || info.Mode() != 0o600 {
		t.Errorf("the file has %d bytes and the mode %s", info.Size(), info.Mode())
	}
	h := readHistory(t, s)
	if h.Counts[removal] != writers*each+1 || h.Unreadable > 0 || h.Changes[len(h.Changes)-1].Name != "last" {
		t.Errorf("the counts are %v, with %d lines unreadable", h.Counts, h.Unreadable)
	}
}

func TestDamageCostsTheHistoryOnlyItsOwnLines(t *testing.T) {
	s := newStore(t)
	// The first line is as release 1.0.0 writes it, and must always be read.
	const released = `{"version":1,"command":"prestart","kind":"repair","outcome":"repaired","time":"2026-01-02T03:04:05Z","alloc_id":"a","job":{"name":"shop"},"down_ns":2000000000}`
	text := "\ufeff" + released + "\r\n\r\n\x00\xff\n{}\n" + strings.Replace(released, `"version":1`, `"version":2`, 1) + "\n" + released[:40]
	must(t, os.WriteFile(filepath.Join(s.StateDir, "history.jsonl"), []byte(text), 0o600))
	must(t, s.AddToHistory(store.Change{Tally: removal}))

	h := readHistory(t, s)
	if len(h.Changes) != 2 || h.Unreadable != 4 {
		t.Fatalf("%+v", h)
	}
	if c := h.Changes[0]; fmt.Sprint(c.Tally, " ", c.Time.Year(), " ", c.Alloc, " ", c.Job.Name, " ", c.Down) != "{prestart repair repaired} 2026 a shop 2s" {
		t.Errorf("%+v", c)
	}
}

func TestReadingNoHistoryWritesNothing(t *testing.T) {
	s := newStore(t)
	readHistory(t, s)
	must(t, s.SettleHistory())
	if _, err := os.Stat(s.RunDir); err == nil {
		t.Error("it has made", s.RunDir)
	}
}

func TestAHungHolderOfTheHistoryIsNotWaitedFor(t *testing.T) {
	s := newStore(t)
	must(t, s.AddToHistory(store.Change{Tally: removal}))
	lock := flock.New(filepath.Join(s.RunDir, "history.lock"))
	must(t, lock.Lock())
	defer func() { must(t, lock.Unlock()) }()
	if err := s.AddToHistory(store.Change{Tally: removal}); !strings.Contains(fmt.Sprint(err), "history.lock") {
		t.Error(err)
	}
}
