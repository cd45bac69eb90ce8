package host_test

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	"reaper/internal/testhost"
)

const envFile = "/etc/reaper/reaper.env"

// Exit codes.
const (
	complete   = 0
	incomplete = 1
	badUsage   = 2
	workToDo   = 3
	findings   = 4
)

// report is what reaper promises to scripts. It shares no type with the product on purpose.
type report struct {
	Version    int
	Command    string
	DryRun     bool `json:"dry_run"`
	Paused     bool
	Complete   bool
	Sources    []source
	Containers []entry
	Networks   []entry
	Findings   []finding

	t      *testing.T
	stderr string
}

type source struct {
	Name, Address, Error string
	OK                   bool
}

// entry is a container or a network.
type entry struct {
	ID, Name, Engine, Kind, Job, Task, State string
	AllocID                                  string `json:"alloc_id"`
	Action, Reason, Evidence, Outcome, Error string
}

type finding struct {
	Code, Evidence, Next string
	AllocID              string `json:"alloc_id"`
}

// reaper runs the binary with exactly these arguments, and insists on the exit code.
func (h *host) reaper(exit int, args ...string) testhost.Result {
	h.t.Helper()
	result, err := h.Exec(h.ctx, append([]string{"reaper"}, args...)...)
	h.must(err)
	if result.ExitCode != exit {
		h.t.Fatalf("reaper %s: exit %d, want %d\n%s%s", strings.Join(args, " "), result.ExitCode, exit, result.Stderr, result.Stdout)
	}
	return result
}

// sweep runs a sweep with no grace, unless the arguments give one.
func (h *host) sweep(exit int, args ...string) *report {
	h.t.Helper()
	return h.decode(h.reaper(exit, append([]string{"sweep", "--json", "--grace=0s"}, args...)...))
}

func (h *host) prestart(exit int, args ...string) *report {
	h.t.Helper()
	return h.decode(h.reaper(exit, append([]string{"prestart", "--json", "--grace=0s"}, args...)...))
}

// stuckSoon is the flag under which whatever was wrong before outlastStuckAfter counts as stuck.
const stuckSoon = "--stuck-after=1s"

// outlastStuckAfter waits for the clock, with room for times that are kept in whole seconds. Load
// can only lengthen the wait, which is harmless.
func outlastStuckAfter() { time.Sleep(3 * time.Second) }

func (h *host) decode(result testhost.Result) *report {
	h.t.Helper()
	r := &report{t: h.t, stderr: result.Stderr}
	if err := json.Unmarshal([]byte(result.Stdout), r); err != nil {
		h.t.Fatalf("standard output is not one JSON object: %v\n%s%s", err, result.Stderr, result.Stdout)
	}
	if r.Version != 1 || r.Complete != (result.ExitCode != incomplete) {
		h.t.Errorf("version %d and complete=%t, with exit %d", r.Version, r.Complete, result.ExitCode)
	}
	for _, e := range slices.Concat(r.Containers, r.Networks) {
		if e.Reason == "" || e.Evidence == "" {
			h.t.Errorf("a decision is not explained: %+v", e)
		}
	}
	for _, f := range r.Findings {
		if f.Evidence == "" || f.Next == "" {
			h.t.Errorf("a finding lacks its evidence or its next command: %+v", f)
		}
	}
	return r
}

// decision is an entry's action, reason and outcome.
type decision struct{ action, reason, outcome string }

func kept(reason string) decision     { return decision{"keep", reason, ""} }
func doomed(reason string) decision   { return decision{"remove", reason, ""} }
func removed(reason string) decision  { return decision{"remove", reason, "removed"} }
func released(reason string) decision { return decision{"release", reason, "released"} }

// expect checks the decision on every container whose name ends in one of the suffixes: an
// allocation's ID, or a whole name.
func (r *report) expect(want decision, suffixes ...string) {
	r.t.Helper()
	for _, suffix := range suffixes {
		r.check("container", suffix, want, r.Containers, func(e entry) bool { return strings.HasSuffix(e.Name, suffix) })
	}
}

func (r *report) expectNetwork(want decision, allocs ...string) {
	r.t.Helper()
	for _, alloc := range allocs {
		r.check("network", alloc, want, r.Networks, func(e entry) bool { return e.AllocID == alloc })
	}
}

func (r *report) check(kind, name string, want decision, entries []entry, matches func(entry) bool) {
	r.t.Helper()
	if !slices.ContainsFunc(entries, matches) {
		r.t.Errorf("no %s of %s in the report: %+v", kind, name, entries)
	}
	for _, e := range entries {
		if matches(e) && (decision{e.Action, e.Reason, e.Outcome}) != want {
			r.t.Errorf("%s of %s: want %v, got %+v", kind, name, want, e)
		}
	}
}

func (r *report) expectAllKept() {
	r.t.Helper()
	if len(r.Containers)+len(r.Networks) == 0 {
		r.t.Error("the report is empty, and so shows nothing kept")
	}
	for _, e := range slices.Concat(r.Containers, r.Networks) {
		if e.Action != "keep" {
			r.t.Errorf("not kept: %+v", e)
		}
	}
}

// expectFinding looks for a finding about the allocation, or about the host if alloc is empty.
func (r *report) expectFinding(code, alloc string) {
	r.t.Helper()
	if !slices.ContainsFunc(r.Findings, func(f finding) bool { return f.Code == code && (alloc == "" || f.AllocID == alloc) }) {
		r.t.Errorf("no finding %s for %q among %+v", code, alloc, r.Findings)
	}
}

// expectSourceFailed returns the first source of that name that could not be asked.
func (r *report) expectSourceFailed(name string) source {
	r.t.Helper()
	i := slices.IndexFunc(r.Sources, func(s source) bool { return s.Name == name && !s.OK && s.Error != "" })
	if i < 0 {
		r.t.Fatalf("source %s has not failed: %+v", name, r.Sources)
	}
	return r.Sources[i]
}
