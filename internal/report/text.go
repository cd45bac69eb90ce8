package report

import (
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode"
)

// Text makes a string safe to print on one line. Job names, labels and engines' messages come
// from other people, and must not be able to add a row or to steer a terminal.
func Text(s string) string {
	var safe strings.Builder
	for _, r := range s {
		if unicode.IsPrint(r) {
			safe.WriteRune(r)
		} else {
			safe.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return safe.String()
}

// age writes the time since a moment in its largest whole unit.
func age(moment, now time.Time) string {
	switch d := max(now.Sub(moment), 0); {
	case moment.IsZero():
		return "-"
	case d < 2*time.Minute:
		return fmt.Sprintf("%ds", d/time.Second)
	case d < 2*time.Hour:
		return fmt.Sprintf("%dm", d/time.Minute)
	case d < 48*time.Hour:
		return fmt.Sprintf("%dh", d/time.Hour)
	default:
		return fmt.Sprintf("%dd", d/(24*time.Hour))
	}
}

// Plural writes a count with its noun.
func Plural(count int, noun string) string {
	if count == 1 {
		return "1 " + noun
	}
	return strconv.Itoa(count) + " " + noun + "s"
}

// Palette is whether output is coloured.
type Palette bool

// The SGR codes in use.
const (
	plain  = ""
	faint  = "2"
	red    = "31"
	yellow = "33"
)

func (p Palette) paint(code, text string) string {
	if !p || code == plain {
		return text
	}
	return "\x1b[" + code + "m" + text + "\x1b[0m"
}
