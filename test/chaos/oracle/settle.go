package oracle

import (
	"context"
	"errors"
	"fmt"
	"slices"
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
	// left holds the things of each unwanted allocation.
	left     map[string][]thing
	answered int
}

// has reports whether an unwanted allocation has a thing of one of the sorts.
func (c *calm) has(allocID string, sorts ...sort) bool {
	return slices.ContainsFunc(c.left[allocID], func(t thing) bool { return slices.Contains(sorts, t.sort) })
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
	deadlines := map[string]deadline{}
	for lastLook := time.Now(); ; time.Sleep(time.Second) {
		state := &calm{reported: o.reported, wrong: map[string]Violation{}, allowed: map[string]Allowance{}, left: map[string][]thing{}}
		if err := errors.Join(o.leftovers(ctx, state), o.callListeners(ctx, state)); err != nil {
			if ctx.Err() != nil || time.Since(lastLook) > testhost.Patience {
				return fmt.Errorf("see whether the host has settled: %w", err)
			}
			continue
		}
		lastLook = time.Now()
		for id, violation := range state.wrong {
			delay, err := o.delay(id, violation.Kind, state)
			if err != nil {
				return err
			}
			key := string(violation.Kind) + id
			timed := deadlines[key]
			wait, used := timed.look(lastLook, delay, patience)
			deadlines[key] = timed
			if used != "" {
				o.excuse(used, id)
			} else if !wait {
				o.violate(violation.Kind, violation.Detail)
				o.reported[id] = true
			}
			if !wait {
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
