package manual_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

var (
	fenced      = regexp.MustCompile("(?ms)^```.*?^```")
	heading     = regexp.MustCompile(`(?m)^#+ (.+)$`)
	punctuation = regexp.MustCompile(`[^\pL\pN _-]`)
	link        = regexp.MustCompile(`\]\(([^)]+)\)`)
	runbookLink = regexp.MustCompile(`(?m)^ +runbook: file:///usr/share/doc/reaper/(\S+)$`)
)

// prose is a file without its fenced blocks, whose lines are neither headings nor links.
func prose(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return fenced.ReplaceAllString(string(text), "")
}

// anchors names a page's headings as GitHub does.
func anchors(t *testing.T, page string) (names []string) {
	t.Helper()
	for _, match := range heading.FindAllStringSubmatch(prose(t, page), -1) {
		names = append(names, strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-"))
	}
	return names
}

// brokenLinks lists the links in a file that lead nowhere from that directory.
func brokenLinks(t *testing.T, file string, pattern *regexp.Regexp, dir string) (broken []string) {
	t.Helper()
	for _, match := range pattern.FindAllStringSubmatch(prose(t, file), -1) {
		if strings.Contains(match[1], "://") {
			continue
		}
		path, anchor, hasAnchor := strings.Cut(match[1], "#")
		target := filepath.Join(dir, path)
		if path == "" {
			target = file
		}
		if _, err := os.Stat(target); err != nil || hasAnchor && !slices.Contains(anchors(t, target), anchor) {
			broken = append(broken, match[1])
		}
	}
	return broken
}

func TestLinksLeadSomewhere(t *testing.T) {
	pages, _ := filepath.Glob("../../docs/*.md")
	for _, page := range append(pages, "../../README.md") {
		for _, target := range brokenLinks(t, page, link, filepath.Dir(page)) {
			t.Errorf("%s links to %s, which does not exist", page, target)
		}
	}
	for _, target := range brokenLinks(t, "../../contrib/prometheus/alerts.yml", runbookLink, "../../docs") {
		t.Errorf("an alert links to %s, which does not exist", target)
	}
}

func TestABrokenLinkIsFound(t *testing.T) {
	dir := t.TempDir()
	page := filepath.Join(dir, "page.md")
	good, bad := []string{"page.md", "#4-the-agents-files", "page.md#4-the-agents-files"}, []string{"gone.md", "#gone", "page.md#comment"}
	text := "## 4. The agent's files?\n```sh\n# comment\n```\n"
	for _, target := range slices.Concat(good, bad) {
		text += fmt.Sprintf("[text](%s)\n", target)
	}
	if err := os.WriteFile(page, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(bad, brokenLinks(t, page, link, dir)); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}
