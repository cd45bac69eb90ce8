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
	if members, ok := strings.CutPrefix(noun, "set of "); ok {
		return strconv.Itoa(count) + " sets of " + members
	}
	if stem, ok := strings.CutSuffix(noun, "y"); ok {
		noun = stem + "ie"
	}
	return strconv.Itoa(count) + " " + noun + "s"
}

// sentence joins parts with commas and a last "and".
func sentence(parts []string) string {
	if last := len(parts) - 1; last > 0 {
		return strings.Join(parts[:last], ", ") + " and " + parts[last]
	}
	return strings.Join(parts, "")
}
