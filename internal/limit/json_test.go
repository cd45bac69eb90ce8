package limit_test

import (
	"fmt"
	"strings"
	"testing"

	"reaper/internal/limit"
)

func list(element string, count int) string {
	return "[ " + strings.Repeat(element+", ", count-1) + element + " ]"
}

func keyed(count int) string {
	var text strings.Builder
	for n := range count {
		fmt.Fprintf(&text, `,"%d":null`, n)
	}
	return "{" + text.String()[1:] + "}"
}

func TestCheckJSON(t *testing.T) {
	nested := func(depth int) string { return strings.Repeat("[", depth) + strings.Repeat("]", depth) }
	const deep, entries, keys = "limit of 32 levels", "limit of 500000 objects and list elements", "limit of 100000 different keys"
	for name, test := range map[string]struct{ text, refusal string }{
		"at the depth":           {nested(limit.Depth), ""},
		"past the depth":         {nested(limit.Depth + 1), deep},
		"deep objects":           {strings.Repeat(`{"a":`, 1<<17), deep},
		"deep after closers":     {strings.Repeat("]", 99) + nested(99), deep},
		"deep after a backslash": {`["\\",` + nested(99) + `]`, deep},
		"brackets in a string":   {`["\"` + strings.Repeat("[{", 99) + `"]`, ""},
		"an unfinished string":   {`{"a\`, ""},
		"at the entries":         {list("{}", limit.Entries), ""},
		"as many empty lists":    {list("[]", limit.Entries), ""},
		"past the entries":       {list("{}", limit.Entries+1), entries},
		"objects in objects":     {list(`{"a":{}}`, limit.Entries/2+1), entries},
		"nulls":                  {list("null", limit.Entries+1), entries},
		"numbers":                {list("0", limit.Entries+1), entries},
		"at the keys":            {keyed(limit.Keys), ""},
		"past the keys":          {keyed(limit.Keys + 1), keys},
		"the same keys again":    {list(keyed(10), limit.Keys), ""},
	} {
		err := limit.CheckJSON([]byte(test.text))
		if (err == nil) != (test.refusal == "") || err != nil && !strings.HasSuffix(err.Error(), test.refusal) {
			t.Errorf("%s: got %v, want %q", name, err, test.refusal)
		}
	}
}

func BenchmarkCheckJSON(b *testing.B) {
	element := keyed(15)
	text := []byte(list(element, int(limit.Snapshot)/(len(element)+2)))
	b.SetBytes(int64(len(text)))
	for b.Loop() {
		if err := limit.CheckJSON(text); err != nil {
			b.Fatal(err)
		}
	}
}
