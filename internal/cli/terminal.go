package cli

import (
	"io"
	"os"
	"strconv"

	"golang.org/x/term"

	"reaper/internal/report"
)

func (env Environment) isTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && term.IsTerminal(int(file.Fd())) && env.Variables["TERM"] != "dumb"
}

// style fits the output to COLUMNS, or else to the terminal if there is one.
func (in invocation) style() report.Style {
	style := report.Style{Colour: in.isTerminal(in.Stdout) && in.Variables["NO_COLOR"] == "", All: in.settings.All}
	if columns, _ := strconv.Atoi(in.Variables["COLUMNS"]); columns > 0 {
		style.Width = columns
	} else if file, ok := in.Stdout.(*os.File); ok {
		style.Width, _, _ = term.GetSize(int(file.Fd())) // Anything but a terminal has no width.
	}
	return style
}
