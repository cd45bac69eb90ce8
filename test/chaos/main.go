// Command chaos runs reaper on a test host through a seeded series of faults, and has an oracle judge
// all that it does and leaves. It needs root. It exits with 1 on a violation, and with 2 if the run
// itself fails or never meets a reason that it is meant to exercise.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"maps"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
)

func main() { os.Exit(exitCode()) }

func exitCode() int {
	var opts options
	flag.Uint64Var(&opts.seed, "seed", 1, "seed of the faults and the jobs")
	flag.IntVar(&opts.faults, "faults", 500, "number of faults")
	flag.DurationVar(&opts.limit, "for", 0, "begin no further round after this `time`, even if faults are left")
	flag.BoolVar(&opts.plain, "plain", false, "as in CI: no ACLs, TLS, native services or UDP, and only the common faults")
	known := slices.Sorted(maps.Keys(mutants()))
	flag.Func("mutant", "in place of a run, try the oracle on a build with this `flaw`; repeatable: "+strings.Join(known, ", "), func(name string) error {
		if opts.mutants = append(opts.mutants, name); !slices.Contains(known, name) {
			return errors.New("no such mutant")
		}
		return nil
	})
	flag.StringVar(&opts.logDir, "logs", "", "`directory` in which to save the agent's log and the journal")
	flag.Parse()
	if flag.NArg() > 0 || opts.faults < 0 {
		flag.Usage()
		return 2
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	result, err := play(ctx, opts, log.New(os.Stderr, "", log.Ltime|log.Lmicroseconds))
	fmt.Print(result)
	switch {
	case err != nil:
		fmt.Fprintln(os.Stderr, "chaos:", err)
		return 2
	case len(result.violations) > 0:
		return 1
	}
	return 0
}
