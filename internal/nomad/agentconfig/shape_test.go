package agentconfig

import (
	"fmt"
	"strings"
	"testing"

	"reaper/internal/limit"
)

// filled repeats the middle until the file is as large as it may be.
func filled(start, middle, end string) string {
	return start + strings.Repeat(middle, (int(limit.SmallFile)-len(start)-len(end))/len(middle)) + end
}

type costlyFile struct{ text, refusal string }

func costlyFiles() map[string]costlyFile {
	const deep, many, unknown = "limit of 32 levels", "limit of 100000 names", "neither HCL nor JSON"
	nested := func(depth int) string { return strings.Repeat("s3cret{", depth) + strings.Repeat("}", depth) }
	objects := `":[` + strings.Repeat("{},", 33_000) + "{}]}"
	var keys strings.Builder
	for n := range 33_000 {
		fmt.Fprintf(&keys, "key%d = 1\n", n)
	}
	return map[string]costlyFile{
		"past the depth":         {nested(limit.Depth + 1), deep},
		"blocks":                 {filled("", "a{", ""), deep},
		"lists":                  {filled("a=", "[", ""), deep},
		"blocks in lists":        {filled("", "a=[{", ""), deep},
		"blocks that stay open":  {filled("", "a=[{a{b=/**/}}a{b=}}", ""), deep},
		"closers in comments":    {filled("", "a{#}\n", ""), deep},
		"labels":                 {filled("plugin ", `"s3cret" `, "{}"), deep},
		"a long list":            {filled("a=[", "1,", "]"), many},
		"many keys":              {filled("", "a=1\n", ""), many},
		"many heredocs":          {filled("", "a=<<E\nE\n", ""), many},
		"JSON objects":           {filled("", `{"a":`, ""), deep},
		"JSON lists":             {filled(`{"a":`, "[", ""), deep},
		"JSON after a NUL":       {filled("{\"a\":{\x00,", `"a":{`, ""), unknown},
		"JSON with labels":       {filled("{", `"a" `, ":1}"), deep},
		"JSON with a long label": {filled(`{"`, "s3cret", `" "a`+objects), "key longer than"},
		"JSON with a long list":  {filled(`{"a":[`, "{},", "{}]}"), many},
		"JSON with a long key":   {filled(`{"`, "s3cret", objects), "key longer than the limit of 1024 bytes"},
		"bytes that are no text": {filled(`a="`, "\xff", `"`), "syntax error"},

		"JSON with the most labels": {text: strings.Repeat("{"+strings.Repeat(`"a" `, limit.Depth)+":", 30) + "{" + strings.Repeat(`"a":{},`, 19_000) + `"a":{}` + strings.Repeat("}", 31)},
		"at the depth":              {text: nested(limit.Depth)},
		"brackets in a string":      {text: filled(`data_dir="`, "{[", `"`)},
		"brackets in a heredoc":     {text: filled("data_dir=<<-E\n", " {[\n", " E\n")},
		"comments":                  {text: filled("", "#{\n", "")},
		"a long name":               {text: filled("", "a", "=1")},
		"a long heredoc marker":     {text: "a=<<" + strings.Repeat("E", 1<<18) + "\n" + strings.Repeat("E", 1<<18) + "\n"},
		"the most keys":             {text: "client { meta {" + keys.String() + "}}"},
		"the most heredocs":         {text: strings.Repeat("a=<<E\nE\n", 33_000)},
		"JSON with the most keys":   {text: `{"` + strings.Repeat("a", maxKeySize) + objects},
	}
}

func TestACostlyFileIsRefusedByNameAndALargeOneIsRead(t *testing.T) {
	for name, file := range costlyFiles() {
		_, err := Load(write(t, map[string]string{"large.hcl": file.text}))
		if file.refusal == "" {
			if err != nil {
				t.Errorf("%s: %v", name, err)
			}
			continue
		}
		if said := fmt.Sprint(err); !strings.Contains(said, file.refusal) || !strings.Contains(said, "large.hcl") || strings.Contains(said, "s3cret") {
			t.Errorf("%s: got %.300s, want %s", name, said, file.refusal)
		}
	}
}

func BenchmarkCostlyFiles(b *testing.B) {
	for name, file := range costlyFiles() {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if _, err := parse([]byte(file.text)); (err == nil) != (file.refusal == "") {
					b.Fatal(err)
				}
			}
		})
	}
}
