// Package doctor checks each thing that a pass depends on, and shows the settings that are not defaults.
package doctor

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"reaper/internal/report"
)

// Verdict is how a check came out.
type Verdict string

// The verdicts. Only a failure keeps a pass from being complete.
const (
	OK      Verdict = "ok"
	Warning Verdict = "warn"
	Failure Verdict = "FAIL"
)

// Check is one thing checked, with what was seen and, unless it is OK, what to do.
type Check struct {
	Verdict          Verdict
	Name, Seen, Mend string
}

// Setting is a setting that is not at its default.
type Setting struct{ Name, Value, Origin string }

// Report is the doctor's whole report.
type Report struct {
	Checks   []Check
	Settings []Setting
}

// Failed reports whether any check failed.
func (r Report) Failed() bool {
	return slices.ContainsFunc(r.Checks, func(c Check) bool { return c.Verdict == Failure })
}

// Write prints the report.
func (r Report) Write(w io.Writer) error {
	var out strings.Builder
	columns := tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)
	line := func(cells ...string) {
		for i, cell := range cells {
			cells[i] = report.Text(cell)
		}
		_, _ = fmt.Fprintln(columns, strings.Join(cells, "\t")) // A Builder takes every write.
	}
	line("CHECK", "RESULT", "DETAIL")
	for _, c := range r.Checks {
		line(c.Name, string(c.Verdict), c.Seen)
		if c.Mend != "" {
			line("", "", "fix: "+c.Mend)
		}
	}
	if len(r.Settings) > 0 {
		line()
		line("SETTING", "VALUE", "FROM")
	}
	for _, s := range r.Settings {
		line(s.Name, s.Value, s.Origin)
	}
	_ = columns.Flush()
	_, err := io.WriteString(w, out.String())
	return err
}
