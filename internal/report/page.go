package report

import (
	"io"
	"strings"

	"github.com/mattn/go-runewidth"
	"github.com/muesli/reflow/wordwrap"
)

// Style is how text for people is laid out.
type Style struct {
	Colour bool
	// Width is that of the terminal. With 0, no line is wrapped and no name is cut.
	Width int
	// All gives every item a row, and shows every finding.
	All bool
}

// The SGR codes in use.
const (
	plain  = ""
	faint  = "2"
	red    = "31"
	yellow = "33"
)

// narrowest is the least room that wrapped text gets, however little the terminal leaves.
const narrowest = 16

// page collects lines.
type page struct {
	Style
	text strings.Builder
}

// line adds one line as it is. The text must be safe to print.
func (p *page) line(colour, text string) {
	text = strings.TrimRight(text, " ")
	if p.Colour && colour != plain {
		text = "\x1b[" + colour + "m" + text + "\x1b[0m"
	}
	p.text.WriteString(text + "\n")
}

// hang adds text after a head, and wraps it under itself. The head must be safe to print.
func (p *page) hang(colour, head, text string) {
	for _, line := range p.Wrap(head, Text(text)) {
		p.line(colour, line)
	}
}

// Wrap sets text after a head, and wraps it under itself. A word that is too long is left whole,
// so that a path can be copied. The head and the text must be safe to print.
func (s Style) Wrap(head, text string) (lines []string) {
	indent := runewidth.StringWidth(head)
	if s.Width > 0 {
		wrapper := wordwrap.NewWriter(max(s.Width-indent, narrowest))
		wrapper.Breakpoints = nil          // By default it would split flags and IDs at their hyphens.
		_, _ = wrapper.Write([]byte(text)) // It writes to memory.
		_ = wrapper.Close()
		text = wrapper.String()
	}
	for part := range strings.SplitSeq(text, "\n") {
		lines = append(lines, strings.TrimRight(head+part, " "))
		head = strings.Repeat(" ", indent)
	}
	return lines
}

// gap adds an empty line, unless the page is empty or ends in one.
func (p *page) gap() {
	if text := p.text.String(); text != "" && !strings.HasSuffix(text, "\n\n") {
		p.text.WriteString("\n")
	}
}

// cell pads text to a column. Text that is too long is cut on a terminal, and elsewhere widens
// only its own row.
func (p *page) cell(text string, width int) string {
	if text = Text(text); p.Width > 0 {
		text = runewidth.Truncate(text, width, "…")
	}
	return runewidth.FillRight(text, width) + "  "
}

func (p *page) writeTo(w io.Writer) error {
	_, err := io.WriteString(w, p.text.String())
	return err
}
