package main

import (
	"log"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"reaper/internal/testhost/hosttest"
	"reaper/test/chaos/oracle"
)

// shortSeed has a reboot, lost state and a kill of reaper among its first faults.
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
	result := playFor(t, options{seed: shortSeed, faults: 15})
	for _, violation := range result.violations {
		t.Error(violation)
	}
	if result.Judged == 0 {
		t.Error("reaper did nothing, so the run shows nothing")
	}
}

func TestOracleCatchesTheMutant(t *testing.T) {
	result := playFor(t, options{seed: shortSeed, mutant: true})
	if !slices.ContainsFunc(result.violations, func(v oracle.Violation) bool { return v.Kind == oracle.Harm }) {
		t.Error("the oracle saw no harm from a reaper with no client witness")
	}
}

func TestMutationNeedsItsLine(t *testing.T) {
	if _, err := writeOverlay(t.Context(), t.TempDir()); err != nil {
		t.Error(err)
	}
	for _, source := range []string{"", witnessLine + "\n" + witnessLine} {
		if _, err := mutate(source); err == nil {
			t.Errorf("mutate(%q) gave no error", source)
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
	if !slices.EqualFunc(plan(7, 30), plan(7, 100)[:30], same) {
		t.Error("a shorter plan is not the beginning of a longer one")
	}
	if slices.EqualFunc(plan(7, 30), plan(8, 30), same) {
		t.Error("two seeds give one plan")
	}
	for _, k := range kinds() {
		if !slices.ContainsFunc(plan(7, roundLength), func(f fault) bool { return f.name == k.name }) {
			t.Errorf("a round has no %s", k.name)
		}
	}
}
