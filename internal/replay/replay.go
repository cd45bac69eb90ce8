// Package replay writes a snapshot to a file, with the rules that were in force, and reads it back.
package replay

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"reaper/internal/inventory"
	"reaper/internal/limit"
	"reaper/internal/policy"
)

// Version is the format that Write produces. Every later release must read it.
const Version = 1

type file struct {
	Version  int                 `json:"version"`
	Reaper   string              `json:"reaper"`
	Rules    Rules               `json:"rules"`
	Snapshot *inventory.Snapshot `json:"snapshot"`
}

// Rules is the JSON form of the operator's rules.
type Rules struct {
	Grace      float64  `json:"grace_seconds"`
	StuckAfter float64  `json:"stuck_after_seconds"`
	KeepExited *float64 `json:"keep_exited_seconds"`
	Keep       []string `json:"keep"`
	MaxStops   int      `json:"max_stops"`
}

// RulesOf converts rules for JSON.
func RulesOf(rules policy.Rules) Rules {
	r := Rules{Grace: rules.Grace.Seconds(), StuckAfter: rules.StuckAfter.Seconds(), Keep: append([]string{}, rules.Keep...), MaxStops: rules.MaxStops}
	if rules.KeepExited != nil {
		r.KeepExited = new(rules.KeepExited.Seconds())
	}
	return r
}

func (r Rules) policy() policy.Rules {
	duration := func(seconds float64) time.Duration { return time.Duration(seconds * float64(time.Second)) }
	rules := policy.Rules{Grace: duration(r.Grace), StuckAfter: duration(r.StuckAfter), Keep: r.Keep, MaxStops: r.MaxStops}
	if r.KeepExited != nil {
		rules.KeepExited = new(duration(*r.KeepExited))
	}
	return rules
}

// Write writes a snapshot that the given release of reaper took.
func Write(w io.Writer, s *inventory.Snapshot, rules policy.Rules, release string) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(file{Version: Version, Reaper: release, Rules: RulesOf(rules), Snapshot: s})
}

// Read reads a snapshot file.
func Read(path string) (*inventory.Snapshot, policy.Rules, error) {
	text, err := limit.ReadText(path, limit.Snapshot)
	if err != nil {
		return nil, policy.Rules{}, fmt.Errorf("read the snapshot: %w", err)
	}
	s, rules, err := Parse(text)
	if err != nil {
		return nil, policy.Rules{}, fmt.Errorf("the snapshot %s %w", path, err)
	}
	return s, rules, nil
}

// Parse reads the text of a snapshot file.
func Parse(text []byte) (*inventory.Snapshot, policy.Rules, error) {
	const again = `; take a new one with "reaper snapshot"`
	var f file
	// A field of the wrong type does not stop the version from being read.
	err := json.Unmarshal(text, &f)
	switch {
	case f.Version > Version:
		return nil, policy.Rules{}, fmt.Errorf("has format version %d, and this reaper reads up to %d; upgrade reaper", f.Version, Version)
	case err != nil:
		return nil, policy.Rules{}, fmt.Errorf("is damaged (%w)%s", err, again)
	case f.Version < 1 || f.Snapshot == nil || f.Snapshot.Taken.IsZero():
		return nil, policy.Rules{}, errors.New("is not a reaper snapshot" + again)
	}
	for _, n := range f.Snapshot.Networks {
		if _, ok := inventory.ParseAllocID(string(n.Alloc)); !ok {
			return nil, policy.Rules{}, errors.New("is damaged (a network has no allocation ID)" + again)
		}
	}
	return f.Snapshot, f.Rules.policy(), nil
}
