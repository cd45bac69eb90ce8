package oracle

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"reaper/internal/testhost"
)

const listenerPrefix = "web"

// Listener names a task that answers HTTP on a port of the host with its allocation's ID.
func Listener(port int) string { return listenerPrefix + strconv.Itoa(port) }

// portOf is the reverse of Listener.
func portOf(task string) (int, bool) {
	digits, named := strings.CutPrefix(task, listenerPrefix)
	port, err := strconv.Atoi(digits)
	return port, named && err == nil
}

// calm is one look at a host that should have settled.
type calm struct {
	// reported holds the allocations that are violations already.
	reported map[string]bool
	wrong    map[string]Violation
	allowed  map[string]Allowance
	answered int
}

// note takes in something that is wrong with an allocation, unless there is an allowance for it.
func (c *calm) note(allocID string, allowance Allowance, kind Kind, detail string) {
	switch {
	case allowance != "":
		c.allowed[allocID] = allowance
	case !c.reported[allocID]:
		c.wrong[allocID] = Violation{Kind: kind, Detail: allocID + " " + detail}
	}
}

// AwaitSettled waits until every wanted allocation answers a neighbour, and nothing is left of the
// others. Jobs go on ending and starting by themselves, so each allocation has the patience from when
// it is first seen to be wrong. After that it is a violation, once. It is for one goroutine at a time.
func (o *Oracle) AwaitSettled(ctx context.Context, patience time.Duration) error {
	wrongSince, delayedAt := map[string]time.Time{}, map[string]time.Time{}
	for lastLook := time.Now(); ; time.Sleep(time.Second) {
		state := &calm{reported: o.reported, wrong: map[string]Violation{}, allowed: map[string]Allowance{}}
		if err := errors.Join(o.leftovers(ctx, state), o.callListeners(ctx, state)); err != nil {
			if ctx.Err() != nil || time.Since(lastLook) > testhost.Patience {
				return fmt.Errorf("see whether the host has settled: %w", err)
			}
			continue
		}
		lastLook = time.Now()
		for id, violation := range state.wrong {
			key := string(violation.Kind) + id
			delayed, err := o.ledger.behindFailedKill(id, lastLook)
			if err != nil {
				return err
			}
			if delayed && violation.Kind == Leftover {
				delayedAt[key] = lastLook
			}
			since, seen := wrongSince[key]
			switch {
			case !seen:
				wrongSince[key] = lastLook
			case lastLook.Sub(since) <= patience:
			case lastLook.Sub(delayedAt[key]) <= patience:
				o.excuse(FailedKill, id)
			default:
				o.violate(violation.Kind, violation.Detail)
				o.reported[id] = true
				delete(state.wrong, id)
			}
		}
		if len(state.wrong) == 0 {
			o.accept(state)
			return nil
		}
	}
}

func (o *Oracle) accept(state *calm) {
	o.checkVolume()
	for id, allowance := range state.allowed {
		o.excuse(allowance, id)
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	o.answered += state.answered
}

// callListeners calls the port of every wanted allocation, from the neighbour.
func (o *Oracle) callListeners(ctx context.Context, state *calm) error {
	ports, err := o.ledger.ports()
	if err != nil {
		return err
	}
	for id, port := range ports {
		page, failure := o.host.Get(ctx, testhost.Neighbour, port)
		if page == id {
			state.answered++
			continue
		}
		allowance, err := o.silenceAllowance(ctx, id, port, ports[page] == port, state)
		if err != nil {
			return err
		}
		state.note(id, allowance, Unreachable, fmt.Sprintf("does not answer on port %d: the page is %q, and the error %v", port, page, failure))
	}
	return nil
}
