package host_test

import (
	"encoding/json"
	"fmt"
	"net/url"
	"os/exec"
	"regexp"
	"slices"
	"strings"

	"reaper/internal/testhost"
	"reaper/test/contrib/debian"
)

const prometheusConfig = `
global: {scrape_interval: 1s, evaluation_interval: 1s}
rule_files: [alerts.yml]
scrape_configs:
  - job_name: reaper
    static_configs: [{targets: ["127.0.0.1:4649"]}]
`

func prometheusScrapes(h *host) {
	s := h.startService("REAPER_REPAIR_NETWORKS=false")
	h.startPrometheus()
	alloc := h.start(testhost.Web("watched", docker, 8080))[0]
	s.awaitMetric(`reaper_containers{action="keep",reason="live"}`, 2)

	page, err := h.fetch(h.insideTransport(), metricsURL)
	h.must(err)
	h.lintMetrics(page)

	awaitAlerts := func(want ...string) {
		h.t.Helper()
		h.await(fmt.Sprint("just the alerts ", want), func() error {
			firing, err := h.promQuery(`ALERTS{alertstate="firing"}`, "alertname")
			h.must(err)
			firing = slices.Compact(slices.Sorted(slices.Values(firing)))
			return unless(slices.Equal(firing, want), fmt.Sprint("firing: ", firing))
		})
	}
	// The earlier steps have left directories.
	awaitAlerts("ReaperLeftovers")
	// Docker brings the pause container back with only loopback, and Nomad does not notice.
	h.run("docker", "restart", "--time=0", testhost.PauseName(alloc))
	awaitAlerts("ReaperAllocationWithoutNetwork", "ReaperLeftovers")

	// Each query must find something, or a misspelt name would pass.
	for _, expr := range h.dashboardQueries() {
		h.await("a result for "+expr, func() error {
			found, err := h.promQuery(expr, "instance")
			if err != nil {
				return err
			}
			return unless(len(found) > 0, "there is none")
		})
	}
}

// startPrometheus runs Debian's build inside the host, with the shipped rules less their waits.
func (h *host) startPrometheus() {
	h.t.Helper()
	root, err := debian.Unpack(h.ctx, "prometheus")
	h.must(err)
	const dir = "/opt/prometheus"
	h.must(h.CopyFile(h.ctx, root+"/usr/bin/prometheus", dir+"/prometheus", 0o755))
	h.write(dir+"/prometheus.yml", prometheusConfig)
	h.write(dir+"/alerts.yml", regexp.MustCompile(`(?m)^ +for: .*$`).ReplaceAllString(h.contribFile("prometheus/alerts.yml"), ""))
	h.run("systemd-run", "--unit=prometheus", dir+"/prometheus",
		"--config.file="+dir+"/prometheus.yml", "--storage.tsdb.path="+dir+"/data", "--web.listen-address=127.0.0.1:9090")
	h.undo("systemctl stop prometheus")
}

// promQuery returns the label's value in each series of the result.
func (h *host) promQuery(expr, label string) ([]string, error) {
	page, err := h.fetch(h.insideTransport(), "http://127.0.0.1:9090/api/v1/query?query="+url.QueryEscape(expr))
	if err != nil {
		return nil, err
	}
	var reply struct {
		Data struct {
			Result []struct{ Metric map[string]string }
		}
	}
	err = json.Unmarshal([]byte(page), &reply)
	var values []string
	for _, series := range reply.Data.Result {
		values = append(values, series.Metric[label])
	}
	return values, err
}

// dashboardQueries fills in the variables as Grafana would.
func (h *host) dashboardQueries() []string {
	h.t.Helper()
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	h.must(json.Unmarshal([]byte(h.contribFile("prometheus/dashboard.json")), &dashboard))
	variables := strings.NewReplacer("$instance", ".*", "$__rate_interval", "1m")
	var queries []string
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			queries = append(queries, variables.Replace(target.Expr))
		}
	}
	if len(queries) == 0 {
		h.t.Fatal("the dashboard has no queries")
	}
	return queries
}

func (h *host) lintMetrics(text string) {
	h.t.Helper()
	promtool, err := debian.Promtool(h.ctx)
	h.must(err)
	lint := exec.CommandContext(h.ctx, promtool, "check", "metrics")
	lint.Stdin = strings.NewReader(text)
	if out, err := lint.CombinedOutput(); err != nil || len(out) > 0 {
		h.t.Errorf("promtool check metrics: %v\n%s", err, out)
	}
}
