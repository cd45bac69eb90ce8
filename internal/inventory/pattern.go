package inventory

import (
	"path"
	"strings"
)

// MatchesName reports whether a shell pattern matches a whole name. It also tries the parent of a
// periodic or dispatched job, which is named <parent>/<run>. A pattern that does not parse matches
// everything, since patterns only ever protect.
func MatchesName(pattern, name string) bool {
	pattern = strings.ReplaceAll(pattern, "[!", "[^") // The shell's negation, in Go's spelling.
	for ; name != "" && name != "." && name != "/"; name = path.Dir(name) {
		if ok, err := path.Match(pattern, name); ok || err != nil {
			return true
		}
	}
	return false
}
