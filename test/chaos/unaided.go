package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"path/filepath"
	"time"
)

// This file has the run without reaper.

// legLength is the number of faults after which such a run moves to a new host. Leftovers pile up
// without reaper, until the fifth round on one host takes several times as long as the first.
const legLength = 2 * roundLength

// playInLegs makes the faults of one seed, in order, on one host after another, even if one fails.
func playInLegs(ctx context.Context, opts options, log *log.Logger) (total summary, err error) {
	start := time.Now()
	for leg := opts; leg.skipped < opts.faults && ctx.Err() == nil; leg.skipped += legLength {
		if opts.limit > 0 {
			if leg.limit = opts.limit - time.Since(start); leg.limit <= 0 {
				break
			}
		}
		leg.faults = min(opts.faults, leg.skipped+legLength)
		if opts.logDir != "" {
			leg.logDir = filepath.Join(opts.logDir, fmt.Sprint("from-", leg.skipped+1))
		}
		result, failure := play(ctx, leg, log)
		total.add(result)
		err = errors.Join(err, failure)
	}
	total.duration = time.Since(start)
	return total, err
}
