package report

import (
	"strconv"
	"strings"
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

// sentence joins parts with commas and a last "and".
func sentence(parts []string) string {
	if last := len(parts) - 1; last > 0 {
		return strings.Join(parts[:last], ", ") + " and " + parts[last]
	}
	return strings.Join(parts, "")
}
