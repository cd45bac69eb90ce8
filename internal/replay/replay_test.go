package replay_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"reaper/internal/inventory"
	"reaper/internal/inventory/sample"
	"reaper/internal/policy"
	"reaper/internal/replay"
	"reaper/internal/report"
	"reaper/internal/sweep"
)

func recorded(tb testing.TB) (*inventory.Snapshot, policy.Inputs, []byte) {
	s := sample.EveryKind()
	rules := policy.Inputs{
		Settings: policy.Settings{
			Grace: 1500 * time.Millisecond, StuckAfter: time.Minute, Keep: []string{"db"}, KeepExited: new(time.Duration(0)), MaxStops: 3,
			StopProcesses: true, RemoveSecrets: true, RemoveDirsAfter: new(time.Hour), RepairNetworks: true,
		},
		Mode: policy.Mode{Daemon: true},
		History: policy.History{
			Notes: sample.LoseState(sample.Snapshot(), sample.ID(2)), FleetPauseFile: "fleet-paused",
			Sightings: map[string]time.Time{"web@00000001": sample.Ago(time.Second)}, Charged: map[string]time.Time{"other": sample.Now()},
			Failures: map[inventory.AllocID]policy.Failure{sample.ID(2): {Attempts: 2, RetryAt: sample.Ago(-time.Minute), Errors: map[string]string{"a": "b"}}},
		},
	}
	var file bytes.Buffer
	if err := replay.Write(&file, s, rules, "1"); err != nil {
		tb.Fatal(err)
	}
	return s, rules, file.Bytes()
}

func TestWhatIsWrittenReadsBackWhole(t *testing.T) {
	s, rules, text := recorded(t)
	gotSnapshot, gotRules, err := replay.Parse(text)
	if diff := cmp.Diff(s, gotSnapshot) + cmp.Diff(rules, gotRules); diff != "" || err != nil {
		t.Error(diff, err)
	}
}

func TestDamageIsNamed(t *testing.T) {
	_, _, whole := recorded(t)
	for text, want := range map[string]string{
		"":                           "is damaged (unexpected end",
		string(whole[:len(whole)/2]): "is damaged (unexpected end",
		`{"snapshot": {"containers": [` + strings.Repeat("{},", 1<<20):       "over the limit of",
		strings.Repeat(`{"a":`, 1<<17):                                       "nested deeper than the limit",
		`{"version": 1, "containers": []}`:                                   "is not a reaper snapshot",
		`{"version": 4, "snapshot": []}`:                                     "has format version 4, and this reaper reads up to 3; upgrade reaper",
		strings.Replace(string(whole), `"alloc_id": "0`, `"alloc_id": "`, 1): "a network has no allocation ID",
	} {
		if _, _, err := replay.Parse([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func FuzzReplay(f *testing.F) {
	_, _, whole := recorded(f)
	f.Add(whole)
	f.Fuzz(func(t *testing.T, text []byte) {
		s, rules, err := replay.Parse(text)
		if err != nil {
			return
		}
		result := sweep.Judge(s, rules)
		var out bytes.Buffer
		var document struct{ Containers []json.RawMessage }
		if err := errors.Join(report.WriteJSON(&out, "sweep", result, ""), json.Unmarshal(out.Bytes(), &document)); err != nil {
			t.Fatal(err)
		}
		if got := len(document.Containers); got != len(s.Containers) {
			t.Errorf("%d decisions about %d containers", got, len(s.Containers))
		}
		if err := report.WriteTable(io.Discard, result, "", report.Style{Width: 40}); err != nil {
			t.Error(err)
		}
	})
}
