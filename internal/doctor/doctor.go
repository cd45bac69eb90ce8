// Package doctor shows each setting with its origin, and checks each thing that a pass depends on.
package doctor

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"reaper/internal/config"
	"reaper/internal/connect"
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

// Setting is one setting as it is in force.
type Setting struct{ Name, Value, Origin string }

// Report is the doctor's whole report.
type Report struct {
	Settings []Setting
	Checks   []Check
}

// Failed reports whether any check failed.
func (r Report) Failed() bool {
	return slices.ContainsFunc(r.Checks, func(c Check) bool { return c.Verdict == Failure })
}

// settingsOf lists the settings, with what the agent's configuration supplies if h is not nil.
func settingsOf(settings *config.Settings, h *connect.Host) []Setting {
	supplied := map[string]string{}
	if h != nil {
		supplied = derived(h)
	}
	var all []Setting
	settings.Each(func(name, value string) {
		setting := Setting{name, value, cmp.Or(settings.Origin(name), "default")}
		if fromAgent := supplied[name]; settings.Origin(name) == "" && fromAgent != "" {
			setting.Value, setting.Origin = fromAgent, "the agent"
		}
		all = append(all, setting)
		if name == "token-file" && settings.Token != "" {
			all = append(all, Setting{"token", "(hidden)", settings.Origin("token")})
		}
	})
	return all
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
	line("SETTING", "VALUE", "FROM")
	for _, s := range r.Settings {
		line(s.Name, cmp.Or(s.Value, "-"), s.Origin)
	}
	line()
	line("CHECK", "RESULT", "DETAIL")
	for _, c := range r.Checks {
		line(c.Name, string(c.Verdict), c.Seen)
		if c.Mend != "" {
			line("", "", "fix: "+c.Mend)
		}
	}
	_ = columns.Flush()
	_, err := io.WriteString(w, out.String())
	return err
}
