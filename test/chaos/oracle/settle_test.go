package oracle

import (
	"maps"
	"testing"
	"time"
)

func TestABreachLastsOnlyWhileItIsSeen(t *testing.T) {
	looks := map[string]string{"lasting": "xxxxxx", "flapping": "x x x ", "twice": "x    x", "deferred": "xxxdxx"}
	lasted := durations{total: map[string]time.Duration{}}
	for minute := range 6 {
		breaches, deferred := map[string]Violation{}, map[string]bool{}
		for key, seen := range looks {
			if seen[minute] != ' ' {
				breaches[key], deferred[key] = Violation{}, seen[minute] == 'd'
			}
		}
		lasted.see(time.Unix(int64(minute)*60, 0), breaches, deferred)
	}
	want := map[string]time.Duration{"lasting": 5 * time.Minute, "flapping": 3 * time.Minute, "twice": time.Minute, "deferred": 2 * time.Minute}
	if !maps.Equal(lasted.total, want) {
		t.Errorf("got %v, want %v", lasted.total, want)
	}
}
