// Package doctor checks each thing that a pass depends on, and shows the settings that are not defaults.
package doctor

import "slices"

// Verdict is how a check came out.
type Verdict string

// The verdicts. A failure keeps a pass from being complete, or is trouble that cannot wait.
const (
	OK      Verdict = "ok"
	Warning Verdict = "warn"
	Failure Verdict = "FAIL"
)

// Check is one thing checked, with what was seen and, unless it is OK, what to do. A command in
// either text stands in double quotes, which keeps it on one line.
type Check struct {
	Verdict Verdict `json:"result"`
	Name    string  `json:"name"`
	Seen    string  `json:"detail"`
	Mend    string  `json:"fix,omitempty"`
}

// Setting is a setting that is not at its default.
type Setting struct {
	Name   string `json:"name"`
	Value  string `json:"value"`
	Origin string `json:"from"`
}

// Report is the doctor's whole report.
type Report struct {
	Checks   []Check
	Settings []Setting
}

// Failed reports whether any check failed.
func (r Report) Failed() bool {
	return slices.ContainsFunc(r.Checks, func(c Check) bool { return c.Verdict == Failure })
}
