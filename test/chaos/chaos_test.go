package main

import (
	"log"
	"maps"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"reaper/internal/testhost/hosttest"
	"reaper/test/chaos/oracle"
)

const shortSeed = 1

func playFor(t *testing.T, opts options) summary {
	t.Helper()
	hosttest.Require(t)
	t.Parallel()
	result, err := play(t.Context(), opts, log.New(t.Output(), "", log.Ltime|log.Lmicroseconds))
	t.Logf("\n%s", result)
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func TestShortRun(t *testing.T) {
	result := playFor(t, options{seed: shortSeed, faults: 15, plain: true})
	for _, violation := range result.violations {
		t.Error(violation)
	}
}

// builds groups the mutants whose flaws do not hide each other, since each build needs a host.
var builds = [][]string{
	{"witness", "silent"},
	{"processes", "directories", "repair"},
	{"only-copy", "kept-network", "sticky-disk", "torn-disk", "false-alarm", "unlogged"},
}

func TestOracleCatchesTheMutants(t *testing.T) {
	t.Parallel()
	if tried := slices.Sorted(slices.Values(slices.Concat(builds...))); !slices.Equal(tried, slices.Sorted(maps.Keys(mutants()))) {
		t.Errorf("only %v are tried", tried)
	}
	for _, names := range builds {
		t.Run(strings.Join(names, ","), func(t *testing.T) {
			result := playFor(t, options{seed: shortSeed, plain: true, mutants: names})
			for _, pattern := range uncaught(names, result.violations) {
				t.Errorf("no violation matches %q", pattern)
			}
		})
	}
}

func TestMutationNeedsItsLine(t *testing.T) {
	for name, m := range mutants() {
		if _, err := writeOverlay(t.Context(), t.TempDir(), []string{name}); err != nil {
			t.Error(err)
		}
		for _, source := range []string{"", m.line + "\n" + m.line} {
			if _, err := m.mutate(source); err == nil {
				t.Errorf("%s: mutate(%q) gave no error", name, source)
			}
		}
	}
}

func TestRunNeedsEveryReason(t *testing.T) {
	whole := func() summary {
		s := summary{holds: requiredHolds(), Tally: oracle.Tally{Answered: 1, FollowedData: 1, Changes: map[string]int{}}}
		for _, change := range requiredChanges() {
			s.Changes[change] = 1
		}
		return s
	}
	if err := whole().checkCoverage(); err != nil {
		t.Error(err)
	}
	for missing, spoil := range map[string]func(*summary){
		"stuck": func(s *summary) { delete(s.Changes, "container removed, stuck") },
		"brake": func(s *summary) {
			s.holds = slices.DeleteFunc(s.holds, func(reason string) bool { return reason == "brake" })
		},
		"neighbour": func(s *summary) { s.Answered = 0 },
		"sticky":    func(s *summary) { s.FollowedData = 0 },
	} {
		s := whole()
		spoil(&s)
		if err := s.checkCoverage(); err == nil || !strings.Contains(err.Error(), missing) {
			t.Errorf("without %s, the error is %v", missing, err)
		}
	}
}

func TestNoHostSkipsMoreFaultsThanItHas(t *testing.T) {
	for _, test := range []struct {
		faults, skipped, hosts int
		want                   bool
	}{{0, 0, 1, true}, {30, 10, 3, true}, {29, 10, 3, false}, {30, -1, 3, false}, {-1, 0, 1, false}, {30, 0, 0, false}} {
		if got := (options{faults: test.faults, skipped: test.skipped}).suit(test.hosts); got != test.want {
			t.Errorf("%+v: %v", test, got)
		}
	}
}

func TestSharesNoCodeWithReaper(t *testing.T) {
	listed, err := exec.CommandContext(t.Context(), "go", "list", "-deps", "./...").Output()
	if err != nil {
		t.Fatal(err)
	}
	for pkg := range strings.FieldsSeq(string(listed)) {
		within := func(tree string) bool { return strings.HasPrefix(pkg+"/", tree+"/") }
		if within("reaper") && !within("reaper/test/chaos") && !within("reaper/internal/testhost") {
			t.Errorf("the chaos run depends on %s", pkg)
		}
	}
}

func TestPlanFollowsTheSeed(t *testing.T) {
	same := func(a, b fault) bool {
		return a.name == b.name && a.gap == b.gap && a.outage == b.outage && a.variant == b.variant
	}
	if !slices.EqualFunc(plan(7, 30, kinds()), plan(7, 100, kinds())[:30], same) {
		t.Error("a shorter plan is not the beginning of a longer one")
	}
	if slices.EqualFunc(plan(7, 30, kinds()), plan(8, 30, kinds()), same) {
		t.Error("two seeds give one plan")
	}
	for _, k := range kinds() {
		if !slices.ContainsFunc(plan(7, roundLength, kinds()), func(f fault) bool { return f.name == k.name }) {
			t.Errorf("a round has no %s", k.name)
		}
	}
}
