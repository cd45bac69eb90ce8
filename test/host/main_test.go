// Package host_test runs the reaper binary on real test hosts, as an operator would. The tests know
// only its flags, exit codes and JSON, and check every claim against the engines and the firewall.
package host_test

import (
	"flag"
	"log"
	"runtime"
	"strconv"
	"testing"
)

func TestMain(m *testing.M) {
	// A host spends half its time waiting. The command line, parsed later, overrides this.
	if err := flag.Set("test.parallel", strconv.Itoa(min(2*runtime.NumCPU(), 8))); err != nil {
		log.Fatal(err)
	}
	m.Run()
}
