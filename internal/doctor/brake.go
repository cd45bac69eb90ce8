package doctor

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"reaper/internal/store"
)

// brakeCheck says how much of --max-stops the daemon has used.
func brakeCheck(files store.Store, maxStops int, now time.Time) Check {
	charged, err := files.Charged(now)
	if err != nil {
		return failure("brake", err.Error(), "run reaper as root")
	}
	used := fmt.Sprintf("the daemon has used %d of %d stops in the last hour", len(charged), maxStops)
	if len(charged) == 0 || len(charged) < maxStops {
		return Check{OK, "brake", used, ""}
	}
	oldest := slices.MinFunc(slices.Collect(maps.Values(charged)), time.Time.Compare)
	return Check{Warning, "brake", fmt.Sprintf("%s, and the first of them counts for %s more", used, oldest.Add(store.BrakeWindow).Sub(now).Round(time.Second)),
		`look at "reaper sweep --dry-run --max-stops 1000", and if its orphans should go, run "reaper release-brake"`}
}
