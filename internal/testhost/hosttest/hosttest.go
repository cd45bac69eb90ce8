// Package hosttest boots test hosts for tests.
package hosttest

import (
	"os"
	"testing"

	"reaper/internal/testhost"
)

// Require skips a test that cannot have a host: without root, or under -short. With CI=true it fails
// the test instead, so that a green build always means that the host tests ran.
func Require(tb testing.TB) {
	tb.Helper()
	var obstacle string
	switch {
	case os.Geteuid() != 0:
		obstacle = "host tests need root"
	case testing.Short():
		obstacle = "host tests do not run under -short"
	default:
		return
	}
	if os.Getenv("CI") == "true" {
		tb.Fatal(obstacle + ", and with CI=true they may not be skipped")
	}
	tb.Skip(obstacle)
}

// Boot returns a host that lasts until the test ends. If the test fails, it shows the host's logs.
func Boot(tb testing.TB, opts testhost.Options) *testhost.Host {
	tb.Helper()
	Require(tb)
	host, err := testhost.Boot(tb.Context(), opts)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() {
		if tb.Failed() {
			tb.Log(host.Logs())
		}
		if err := host.Close(); err != nil {
			tb.Errorf("close the test host: %v", err)
		}
	})
	return host
}
