// Package contrib_test checks the shipped files as far as that needs no host.
package contrib_test

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"reaper/internal/cli"
	"reaper/internal/config"
	"reaper/internal/policy"
	"reaper/test/contrib/debian"
)

const repo = "../../"

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// matches returns the first group of every match in a file of the repository, and insists on one.
func matches(t *testing.T, name, pattern string) []string {
	t.Helper()
	var found []string
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(read(t, repo+name), -1) {
		found = append(found, match[1])
	}
	if len(found) == 0 {
		t.Fatalf("nothing in %s matches %s", name, pattern)
	}
	return found
}

func TestAlertRules(t *testing.T) {
	if testing.Short() {
		t.Skip("it may have to download promtool")
	}
	promtool, err := debian.Promtool(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	for _, args := range [][]string{{"check", "rules", "alerts.yml"}, {"test", "rules", "alerts_test.yml"}, {"test", "rules", findingTests(t)}} {
		cmd := exec.CommandContext(t.Context(), promtool, args...)
		cmd.Dir = repo + "contrib/prometheus"
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Errorf("%s: %v\n%s", cmd, err, out)
		}
	}
}

// findingTest is a finding that lasts on one host, and passes within a scrape or two on another.
const findingTest = `
  - interval: 15s
    input_series:
      - {series: 'reaper_findings{instance="troubled", code="CODE"}', values: 1x300}
      - {series: 'reaper_findings{instance="mended", code="CODE"}', values: 1x2 0x300}
      - {series: 'reaper_finding_last_seen_timestamp_seconds{instance="troubled", code="CODE", alloc_id="5f3a9c1e-0", nomad_job="shop", next="mend it", caveat="look first"}', values: 1x300}
      - {series: 'reaper_finding_last_seen_timestamp_seconds{instance="troubled", code="other", next="not this"}', values: 1x300}
    alert_rule_test:
      - {alertname: ALERT, eval_time: 45s, exp_alerts: []}
      - alertname: ALERT
        eval_time: DUE
        exp_alerts:
          - exp_labels: {severity: SEVERITY, instance: troubled, code: CODE}
            exp_annotations:
              summary: SUMMARY
              next: "Job shop, allocation 5f3a9c1e: mend it  # look first\n"
              node: ''
              runbook: file:///usr/share/doc/reaper/runbook.md#CODE
`

// findingTests writes a test of every finding: its alert names the job and the command, and pages
// within 90 s if work is down.
func findingTests(t *testing.T) (path string) {
	rules, err := filepath.Abs(repo + "contrib/prometheus/alerts.yml")
	text := "rule_files: [" + rules + "]\nevaluation_interval: 15s\ntests:"
	for _, alert := range policy.Alerts() {
		due, severity := "61m", "warning"
		if alert.WorkIsDown {
			due, severity = "90s", "critical"
		}
		summary := matches(t, "contrib/prometheus/alerts.yml", `(?s)alert: `+alert.Name+`\n.*?summary: ([^\n]*)`)[0]
		for _, code := range alert.Codes {
			filled := strings.NewReplacer("{{ $labels.instance }}", "troubled", "{{ $labels.code }}", string(code)).Replace(summary)
			text += strings.NewReplacer("ALERT", alert.Name, "CODE", string(code), "DUE", due, "SEVERITY", severity, "SUMMARY", filled).Replace(findingTest)
		}
	}
	path = filepath.Join(t.TempDir(), "findings_test.yml")
	if err := errors.Join(err, os.WriteFile(path, []byte(text), 0o600)); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestEveryAlertHasATest(t *testing.T) {
	tested := matches(t, "contrib/prometheus/alerts_test.yml", `alertname: (\w+)`)
	for _, alert := range matches(t, "contrib/prometheus/alerts.yml", `alert: (\w+)`) {
		onFindings := slices.ContainsFunc(policy.Alerts(), func(a policy.Alert) bool { return a.Name == alert })
		if !slices.Contains(tested, alert) && !onFindings {
			t.Errorf("%s has none", alert)
		}
	}
}

func TestEveryFindingHasOneAlert(t *testing.T) {
	selectors := matches(t, "contrib/prometheus/alerts.yml", `reaper_findings\{code=~?"([^"]+)"\}`)
	alerted := strings.Split(strings.Join(selectors, "|"), "|")
	for _, code := range policy.Codes() {
		rules := slices.DeleteFunc(slices.Clone(alerted), func(other string) bool { return other != string(code) })
		if len(rules) != 1 {
			t.Errorf("%s is matched by %d rules in alerts.yml, want 1", code, len(rules))
		}
	}
}

func TestEveryFindingNamesItsAlert(t *testing.T) {
	for _, alert := range policy.Alerts() {
		selected := strings.Split(matches(t, "contrib/prometheus/alerts.yml", `alert: `+alert.Name+`\n.*code=~?"([^"]+)"`)[0], "|")
		for _, code := range alert.Codes {
			if !slices.Contains(selected, string(code)) {
				t.Errorf("the rule %s does not select %s", alert.Name, code)
			}
		}
	}
	for _, code := range matches(t, "internal/policy/finding.go", `Code = "(.+)"`) {
		if !slices.Contains(policy.Codes(), policy.Code(code)) {
			t.Errorf("%s is missing from policy.Alerts", code)
		}
	}
}

// The table puts the findings that mean that work is down last, and shows more of them.
func TestTheFindingsThatPageAreThoseThatTheTableCallsUrgent(t *testing.T) {
	selectors := matches(t, "contrib/prometheus/alerts.yml", `reaper_findings\{code=~?"([^"]+)"\}.*\n.*\n +labels:\n +severity: critical`)
	paging := strings.Split(strings.Join(selectors, "|"), "|")
	for _, code := range policy.Codes() {
		if pages := slices.Contains(paging, string(code)); pages != code.WorkIsDown() {
			t.Errorf("%s: pages is %t, but WorkIsDown is %t", code, pages, code.WorkIsDown())
		}
	}
}

// The rules' own tests make up their series, and would pass with a name that reaper does not export.
func TestAlertsAndTheDashboardUseRealMetrics(t *testing.T) {
	documented := matches(t, "docs/metrics.md", `(reaper_\w+)`)
	used := slices.Concat(matches(t, "contrib/prometheus/alerts.yml", `(reaper_\w+)`), matches(t, "contrib/prometheus/dashboard.json", `(reaper_\w+)`))
	for _, metric := range slices.Compact(slices.Sorted(slices.Values(used))) {
		if !slices.Contains(documented, strings.TrimSuffix(metric, "_bucket")) {
			t.Errorf("there is no %s", metric)
		}
	}
}

func TestRunbookCoversAlertsAndFindings(t *testing.T) {
	// An alert on findings leads to the entry of its finding.
	want := slices.DeleteFunc(matches(t, "contrib/prometheus/alerts.yml", `alert: (\w+)`), func(name string) bool {
		return slices.ContainsFunc(policy.Alerts(), func(a policy.Alert) bool { return a.Name == name })
	})
	for _, code := range policy.Codes() {
		want = append(want, string(code))
	}
	if diff := cmp.Diff(want, matches(t, "docs/runbook.md", `(?m)^### (.+)$`)); diff != "" {
		t.Errorf("the runbook's entries (-want +got):\n%s", diff)
	}
}

func TestBothServicesHaveOneSandbox(t *testing.T) {
	const sandbox = `(?s)(# The sandbox.*?\n)(?:\n|$)`
	if diff := cmp.Diff(matches(t, "contrib/systemd/reaper.service", sandbox), matches(t, "contrib/systemd/reaper-sweep.service", sandbox)); diff != "" {
		t.Errorf("-daemon +sweep:\n%s", diff)
	}
}

func TestSettingsFile(t *testing.T) {
	const name = "contrib/systemd/reaper.env"
	if active := regexp.MustCompile(`(?m)^[^#\n].*`).FindString(read(t, repo+name)); active != "" {
		t.Errorf("it must change no default, yet has %s", active)
	}
	path := filepath.Join(t.TempDir(), "reaper.env")
	if err := os.WriteFile(path, []byte(strings.Join(matches(t, name, `(?m)^#(\w+=.*)$`), "\n")), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := config.Load(^config.Group(0), []config.Given{{Name: "env-file", Value: path}}, nil); err != nil {
		t.Errorf("with every example turned on: %v", err)
	}
}

func TestTheChangelogBeginsWithThisVersion(t *testing.T) {
	var out strings.Builder
	cli.Run(t.Context(), []string{"version"}, cli.Environment{Stdout: &out, Stderr: &out})
	if newest := matches(t, "CHANGELOG.md", `(?m)^## (\S+)`)[0]; !strings.HasPrefix(out.String(), "reaper "+newest+" ") {
		t.Errorf("the changelog has %s, and this is %s", newest, &out)
	}
}
