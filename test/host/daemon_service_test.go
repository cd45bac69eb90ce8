package host_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"

	"reaper/internal/testhost"
)

const metricsURL = "http://127.0.0.1:4649/metrics"

// service is the daemon, run by the shipped unit with its sandbox.
type service struct {
	*host
	pid string
}

func (h *host) contribFile(name string) string {
	h.t.Helper()
	text, err := os.ReadFile("../../contrib/" + name)
	h.must(err)
	return string(text)
}

func (h *host) installUnit(name string) {
	h.t.Helper()
	h.must(h.WriteUnit(h.ctx, name, []byte(h.contribFile("systemd/"+name))))
}

func (h *host) unitProperty(unit, name string) string {
	h.t.Helper()
	return h.run("systemctl", "show", "--value", "--property", name, unit)
}

// configure adds settings to the shipped file, after some that hurry the daemon along.
func (h *host) configure(settings ...string) {
	h.t.Helper()
	h.write(envFile, h.contribFile("systemd/reaper.env")+
		"REAPER_GRACE=0s\nREAPER_INTERVAL=200ms\nREAPER_LOG_FORMAT=json\n"+strings.Join(settings, "\n")+"\n")
}

// startService starts the daemon, which stops again when the step ends.
func (h *host) startService(settings ...string) *service {
	h.t.Helper()
	h.configure(settings...)
	h.installUnit("reaper.service")
	h.undo("systemctl stop reaper; systemctl reset-failed; reaper release-brake")
	h.shell("systemctl start reaper || { journalctl --lines=10 --unit=reaper >&2; exit 1; }")
	return &service{h, h.unitProperty("reaper", "MainPID")}
}

// reload changes the settings, and waits until the daemon has logged that once more.
func (s *service) reload(settings ...string) {
	s.t.Helper()
	before := len(s.logged(reloaded))
	s.configure(settings...)
	s.run("systemctl", "reload", "reaper")
	s.await("the log to say "+reloaded, func() error { return unless(len(s.logged(reloaded)) > before, "it does not") })
}

const reloaded = "reloaded the settings"

type logLine struct {
	Time                                     time.Time
	Level, Msg, Subject, Name, Reason, Error string
}

// logged returns the daemon's log lines and audit entries that have the message, or all of them for "".
func (s *service) logged(message string) []logLine {
	s.t.Helper()
	var lines []logLine
	for text := range strings.Lines(s.shell("journalctl --sync; journalctl --quiet --all --output=json _PID=" + s.pid)) {
		line := s.parseLogLine(text)
		if message == "" || line.Msg == message {
			lines = append(lines, line)
		}
	}
	return lines
}

func (s *service) parseLogLine(text string) (line logLine) {
	s.t.Helper()
	var entry struct {
		Message string `json:"MESSAGE"`
		Micros  int64  `json:"__REALTIME_TIMESTAMP,string"`
		Name    string `json:"REAPER_NAME"`
		Reason  string `json:"REAPER_REASON"`
		Error   string `json:"REAPER_ERROR"`
	}
	s.must(json.Unmarshal([]byte(text), &entry))
	if entry.Reason != "" { // An audit entry is a headline, and then fields.
		start, _, _ := strings.Cut(entry.Message, "=")
		return logLine{Time: time.UnixMicro(entry.Micros), Msg: start[:strings.LastIndex(start, " ")], Name: entry.Name, Reason: entry.Reason, Error: entry.Error}
	}
	if err := json.Unmarshal([]byte(entry.Message), &line); err != nil {
		s.t.Fatalf("a log line is not JSON: %s", entry.Message)
	}
	return line
}

// expectLogged checks how many lines have the message and a subject that starts with the prefix.
func (s *service) expectLogged(want int, message, prefix string) {
	s.t.Helper()
	lines := slices.DeleteFunc(s.logged(message), func(l logLine) bool { return !strings.HasPrefix(l.Subject, prefix) })
	if len(lines) != want {
		s.t.Errorf("%d lines say %q of %q, want %d: %+v", len(lines), message, prefix, want, s.logged(""))
	}
}

// expectOutages checks that so many outages of a source were logged, each with its end. One outage
// can have several causes, as while an agent stops, but no cause may be logged twice.
func (s *service) expectOutages(want int, source string) {
	s.t.Helper()
	var causes []string
	ended := 0
	for _, line := range s.logged("") {
		switch {
		case !strings.HasPrefix(line.Subject, source):
		case line.Msg == "fault" && !slices.Contains(causes, line.Error):
			causes = append(causes, line.Error)
		case line.Msg == "recovered" && len(causes) > 0:
			causes, ended = nil, ended+1
		default:
			s.t.Errorf("this line repeats an earlier one: %+v", line)
		}
	}
	if ended != want || len(causes) > 0 {
		s.t.Errorf("%d outages of %s have ended, want %d and none open: %+v", ended, source, want, s.logged(""))
	}
}

// insideTransport connects from inside the host.
func (h *host) insideTransport() *http.Transport {
	return &http.Transport{DisableKeepAlives: true, DialContext: func(ctx context.Context, _, address string) (net.Conn, error) {
		return h.Dial(ctx, address)
	}}
}

// fetch returns the page, or an error that starts with a status other than 200.
func (h *host) fetch(transport *http.Transport, url string) (string, error) {
	response, err := (&http.Client{Transport: transport, Timeout: testhost.Patience}).Get(url)
	if err != nil {
		return "", err
	}
	defer func() { _ = response.Body.Close() }()
	page, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return "", fmt.Errorf("%s: %s", response.Status, page)
	}
	return string(page), err
}

// samples holds metrics by their name and labels, as the text format writes them.
type samples map[string]float64

func (h *host) parseSamples(text string) samples {
	h.t.Helper()
	parsed := samples{}
	for line := range strings.Lines(text) {
		if space := strings.LastIndex(line, " "); !strings.HasPrefix(line, "#") {
			value, err := strconv.ParseFloat(strings.TrimSpace(line[space+1:]), 64)
			h.must(err)
			parsed[line[:space]] = value
		}
	}
	return parsed
}

func (s samples) check(series string, want float64) error {
	got, found := s[series]
	return unless(found && got == want, fmt.Sprintf("%s is %v (present: %t), want %v", series, got, found, want))
}

func (s *service) scrape() samples {
	s.t.Helper()
	page, err := s.fetch(s.insideTransport(), metricsURL)
	s.must(err)
	return s.parseSamples(page)
}

func (s *service) awaitMetric(series string, want float64) {
	s.t.Helper()
	s.await(series, func() error { return s.scrape().check(series, want) })
}

// awaitPasses waits for that many more passes with the result, "complete" or "incomplete".
func (s *service) awaitPasses(count float64, result string) {
	s.t.Helper()
	series := `reaper_passes_total{result="` + result + `"}`
	goal := s.scrape()[series] + count
	s.await(series, func() error {
		got := s.scrape()[series]
		return unless(got >= goal, fmt.Sprintf("it is %v, short of %v", got, goal))
	})
}

// expectHeld checks that a planted container outlasts several whole passes.
func (s *service) expectHeld(c testhost.Container) {
	s.t.Helper()
	s.awaitPasses(3, "complete")
	if !slices.Contains(s.containers(), c) {
		s.t.Fatalf("%s is no longer %s: %+v", c.Name, c.State, s.logged(""))
	}
}

// awaitCleared waits until nothing is left of the allocations' containers and networks.
func (h *host) awaitCleared(allocs ...string) {
	h.t.Helper()
	for _, alloc := range allocs {
		h.await(alloc+" to be cleared", func() error {
			if slices.ContainsFunc(h.containers(), func(c testhost.Container) bool { return c.Of(alloc) }) {
				return errors.New("it has a container")
			}
			left := h.traces(alloc).All()
			return unless(len(left) == 0, "left:\n"+strings.Join(left, "\n"))
		})
	}
}

// applyPauseMeta does not wait the seconds that the servers take to hear: reaper asks the agent.
func (h *host) applyPauseMeta(value string) {
	h.t.Helper()
	_, err := h.Agent().Nodes().Meta().Apply(&api.NodeMetaApplyRequest{Meta: map[string]*string{"reaper.paused": &value}}, nil)
	h.must(err)
}

// plantAtOnce plants an orphan while the daemon is acting, and returns its allocation. One that
// had to start could be removed before it did.
func (h *host) plantAtOnce(engine testhost.Engine) string {
	h.t.Helper()
	return allocOf(h.plant(testhost.Seed{Engine: engine, State: "created"}))
}
