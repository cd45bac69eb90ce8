package doctor

import (
	"io"
	"regexp"
	"strings"

	"github.com/mattn/go-runewidth"

	"reaper/internal/report"
)

// widestValue is the most that the VALUE column takes. A longer value widens only its own row.
const widestValue = 24

// Write prints the report, wrapped to the style's width.
func (r Report) Write(w io.Writer, style report.Style) error {
	lines := r.checkLines(style)
	if len(r.Settings) > 0 {
		lines = append(append(lines, ""), r.settingLines(style)...)
	}
	_, err := io.WriteString(w, strings.Join(lines, "\n")+"\n")
	return err
}

func (r Report) checkLines(style report.Style) (lines []string) {
	checks := append([]Check{{"RESULT", "CHECK", "DETAIL", ""}}, r.Checks...)
	names := 0
	for _, c := range checks {
		names = max(names, len(c.Name))
	}
	for _, c := range checks {
		head := cell(c.Name, names) + cell(string(c.Verdict), len("RESULT"))
		lines = append(lines, wrap(style, head, c.Seen)...)
		if c.Mend != "" {
			lines = append(lines, wrap(style, blank(head)+"fix: ", c.Mend)...)
		}
	}
	return lines
}

func (r Report) settingLines(style report.Style) (lines []string) {
	settings := append([]Setting{{"SETTING", "VALUE", "FROM"}}, r.Settings...)
	names, values := 0, 0
	for _, s := range settings {
		names, values = max(names, len(s.Name)), max(values, min(len(s.Value), widestValue))
	}
	for _, s := range settings {
		name := cell(s.Name, names)
		head, columns := name+cell(s.Value, values), name+cell("", values)
		if style.Width > 0 && runewidth.StringWidth(head) > len(columns) { // The origin goes on a line of its own.
			lines, head = append(lines, wrap(style, name, s.Value)...), blank(columns)
		}
		lines = append(lines, wrap(style, head, s.Origin)...)
	}
	return lines
}

func cell(text string, width int) string { return runewidth.FillRight(report.Text(text), width) + "  " }

func blank(text string) string { return strings.Repeat(" ", runewidth.StringWidth(text)) }

var quoted = regexp.MustCompile(`"[^"]*"`)

// wrap breaks no line inside double quotes, so that a command can be copied.
func wrap(style report.Style, head, text string) []string {
	const tie = "\ue000" // It stands in for a space. report.Text lets no such character through.
	text = quoted.ReplaceAllStringFunc(report.Text(text), func(words string) string { return strings.ReplaceAll(words, " ", tie) })
	lines := style.Wrap(head, text)
	for i, line := range lines {
		lines[i] = strings.ReplaceAll(line, tie, " ")
	}
	return lines
}
