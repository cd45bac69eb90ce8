package doctor

import (
	"encoding/json"
	"io"
	"strings"
)

// MarshalText gives a failure the same case as the other verdicts.
func (v Verdict) MarshalText() ([]byte, error) { return []byte(strings.ToLower(string(v))), nil }

// WriteJSON writes the report of that release of reaper as one object. The fields are promised to
// scripts: they may be added to, but never renamed or removed.
func (r Report) WriteJSON(w io.Writer, release string) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(struct {
		Version  int       `json:"version"`
		Command  string    `json:"command"`
		Reaper   string    `json:"reaper"`
		OK       bool      `json:"ok"`
		Checks   []Check   `json:"checks"`
		Settings []Setting `json:"settings"`
	}{1, "doctor", release, !r.Failed(), r.Checks, append([]Setting{}, r.Settings...)})
}
