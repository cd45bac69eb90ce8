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
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"
)

func main() { os.Exit(exitCode()) }

func exitCode() int {
	var opts options
	flag.Uint64Var(&opts.seed, "seed", 1, "seed of the faults and the jobs")
	flag.IntVar(&opts.faults, "faults", 500, "number of faults")
	hosts := flag.Int("hosts", 1, "number of hosts that share the faults, each with the next seed")
	flag.BoolVar(&opts.withoutReaper, "without-reaper", false, "leave the host to Nomad, and see only when its ports answer")
	flag.IntVar(&opts.skipped, "skip", 0, "leave out this `number` of each host's first faults, so that two runs can share a seed")
	flag.DurationVar(&opts.limit, "for", 0, "begin no further round after this `time`, even if faults are left")
	flag.BoolVar(&opts.plain, "plain", false, "as in CI: no ACLs, TLS, native services or UDP, and only the common faults")
	known := slices.Sorted(maps.Keys(mutants()))
	flag.Func("mutant", "in place of a run, try the oracle on a build with this `flaw`; repeatable: "+strings.Join(known, ", "), func(name string) error {
		if opts.mutants = append(opts.mutants, name); !slices.Contains(known, name) {
			return errors.New("no such mutant")
		}
		return nil
	})
	flag.StringVar(&opts.logDir, "logs", "", "`directory` in which to save Nomad's logs and the journal")
	flag.Parse()
	if flag.NArg() > 0 || !opts.suit(*hosts) {
		flag.Usage()
		return 2
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	result, err := playSideBySide(ctx, opts, *hosts)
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

// suit reports whether there is a host, and each has at least the faults that it is to skip.
func (o options) suit(hosts int) bool {
	return hosts > 0 && o.skipped >= 0 && o.faults >= hosts*o.skipped
}

// hostGap is the time between the boots of two hosts, so that their openings do not all need the processors at once.
const hostGap = 10 * time.Second

// playSideBySide deals the faults out to the hosts. A run is mostly waiting, so two cores carry several.
func playSideBySide(ctx context.Context, opts options, hosts int) (summary, error) {
	results, failures := make([]summary, hosts), make([]error, hosts)
	playSeed := play
	if opts.withoutReaper {
		playSeed = playInLegs
	}
	var runs sync.WaitGroup
	for i := range hosts {
		own := opts
		own.seed, own.faults = opts.seed+uint64(i), (opts.faults+hosts-1-i)/hosts
		name := fmt.Sprint("seed-", own.seed)
		if own.logDir != "" {
			own.logDir = filepath.Join(opts.logDir, name)
		}
		runs.Go(func() {
			pause(ctx, time.Duration(i)*hostGap)
			timeline := log.New(os.Stderr, name+" ", log.Ltime|log.Lmicroseconds)
			if results[i], failures[i] = playSeed(ctx, own, timeline); failures[i] != nil {
				timeline.Print("the run has failed: ", failures[i])
				failures[i] = fmt.Errorf("%s: %w", name, failures[i])
			}
		})
	}
	runs.Wait()
	total := summary{options: opts}
	for _, result := range results {
		total.add(result)
	}
	return total, errors.Join(failures...)
}
