// Command chaos runs reaper on a test host through a seeded series of faults, and has an oracle judge
// all that it does and leaves. It needs root. It exits with 1 on a violation, and with 2 if the run
// itself fails.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"syscall"
)

func main() { os.Exit(exitCode()) }

func exitCode() int {
	var opts options
	flag.Uint64Var(&opts.seed, "seed", 1, "seed of the faults and the jobs")
	flag.IntVar(&opts.faults, "faults", 500, "number of faults")
	flag.BoolVar(&opts.mutant, "mutant", false, "run a build with the client witness taken out; the oracle should report harm")
	flag.BoolVar(&opts.dryRun, "dry-run", false, "run reaper with --dry-run; the oracle should report leftovers")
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
