// Package hosttest boots test hosts for tests.
package hosttest

import (
	"errors"
	"os"
	"testing"

	"reaper/internal/testhost"
)

// Require skips a test that cannot have a host with the drivers of both engines.
func Require(tb testing.TB) {
	tb.Helper()
	RequireHost(tb, testhost.Options{})
	SkipFor(tb, testhost.CheckPodmanDriver())
}

// RequireHost skips a test that cannot have such a host, or that runs under -short. The host may
// lack the Podman driver.
func RequireHost(tb testing.TB, opts testhost.Options) {
	tb.Helper()
	if testing.Short() {
		SkipFor(tb, errors.New("host tests do not run under -short"))
	}
	SkipFor(tb, testhost.Check(tb.Context(), opts))
}

// SkipFor skips a test if there is an obstacle. With CI=true it fails the test instead, so that a
// green build always means that the host tests ran.
func SkipFor(tb testing.TB, obstacle error) {
	tb.Helper()
	if obstacle == nil {
		return
	}
	if os.Getenv("CI") == "true" {
		tb.Fatalf("with CI=true a host test may not be skipped: %v", obstacle)
	}
	tb.Skip(obstacle)
}

// Boot returns a host that lasts until the test ends. If the test fails, it shows the host's logs.
func Boot(tb testing.TB, opts testhost.Options) *testhost.Host {
	tb.Helper()
	RequireHost(tb, opts)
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
