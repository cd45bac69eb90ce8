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

func (in invocation) style() report.Style {
	return report.Style{Colour: in.isTerminal(in.Stdout) && in.Variables["NO_COLOR"] == "", Width: in.width(), All: in.settings.All}
}

// width is COLUMNS, or else that of the terminal, or else 0.
func (env Environment) width() int {
	if columns, _ := strconv.Atoi(env.Variables["COLUMNS"]); columns > 0 {
		return columns
	}
	file, ok := env.Stdout.(*os.File)
	if !ok {
		return 0
	}
	width, _, _ := term.GetSize(int(file.Fd())) // Anything but a terminal has no width.
	return width
}
