package doctor

import (
	"strings"
	"testing"
	"time"

	"reaper/internal/inventory/sample"
	"reaper/internal/store"
)

func TestTheBrakeCheckWarnsOnceItIsUsedUp(t *testing.T) {
	files := store.Store{RunDir: t.TempDir()}
	if err := files.SaveCharged(map[string]time.Time{"a": sample.Ago(50 * time.Minute), "b": sample.Ago(time.Minute)}); err != nil {
		t.Fatal(err)
	}
	if got := brakeCheck(files, 3, sample.Now()); got != (Check{OK, "brake", "the daemon has used 2 of 3 stops in the last hour", ""}) {
		t.Error(got)
	}
	if got := brakeCheck(files, 2, sample.Now()); got.Verdict != Warning || !strings.Contains(got.Seen, "10m0s more") || !strings.Contains(got.Mend, "release-brake") {
		t.Error(got)
	}
}
