package policy_test

import (
	"testing"

	"reaper/internal/policy"
)

func TestPlural(t *testing.T) {
	for noun, want := range map[string]string{
		"container": "2 containers", "directory": "2 directories", "address": "2 addresses",
		"process": "2 processes", "set of secrets": "2 sets of secrets",
	} {
		if one, two := policy.Plural(1, noun), policy.Plural(2, noun); one != "1 "+noun || two != want {
			t.Errorf("%s: %q and %q, want %q", noun, one, two, want)
		}
	}
}
