package host_test

import (
	"os"
	"os/exec"
	"strings"
	"testing"
)

// TestAStepAfterAFailedOneDoesNotRun runs itself again, since its steps have to fail.
func TestAStepAfterAFailedOneDoesNotRun(t *testing.T) {
	const variable = "TESTHOST_FAILING_STEPS"
	if os.Getenv(variable) != "" {
		h := &host{t: t, ctx: t.Context()}
		h.step("first", func(h *host) { h.t.Error("broken") })
		h.step("second", func(h *host) { h.t.Error("the body ran") })
		return
	}
	again := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	again.Env = append(os.Environ(), variable+"=1")
	out, _ := again.CombinedOutput() // It fails on purpose.
	if !strings.Contains(string(out), "--- FAIL: "+t.Name()+"/second") || strings.Contains(string(out), "the body ran") {
		t.Errorf("the second step should fail without running:\n%s", out)
	}
}
