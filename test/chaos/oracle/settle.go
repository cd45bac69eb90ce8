package oracle

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"time"

	"reaper/internal/testhost"
)

// Person is whoever looks after the host. It is shown, at every look, each finding whose trouble the
// oracle has confirmed and reaper may not mend. It reports whether the finding gives a way to end that trouble.
type Person func(ctx context.Context, f Finding) (mendable bool)

// trouble is something that is wrong with an allocation.
type trouble struct {
	kind            Kind
	allocID, detail string
	// allowance is why reaper may leave it so, if it may, and named the allocation that its finding must name.
	allowance Allowance
	named     string
}

func (t trouble) reportedBy(f Finding) bool {
	return f.AllocID == t.named && slices.Contains(t.allowance.demands(), f.Code)
}

func (t trouble) isCopy() bool { return t.allowance == OnlyCopy }

// breach returns the violation that the trouble is if it lasts, given the findings that are up.
func (t trouble) breach(findings []Finding) (Kind, string) {
	switch codes := t.allowance.demands(); {
	case t.allowance == "":
		return t.kind, t.allocID + " " + t.detail
	case !slices.ContainsFunc(findings, t.reportedBy):
		return Unreported, fmt.Sprintf("no finding %v names %s, although %s %s (%s)", codes, t.named, t.allocID, t.detail, t.allowance)
	}
	return "", ""
}

// calm is one look at a host that should have settled.
type calm struct {
	wanted []string
	// dying are those that the server has given up, and the client fails to kill. Their things are leftovers, and nobody needs their answer.
	dying []string
	// left holds the things of each unwanted allocation.
	left map[string][]thing
	// seconds are the second client's allocations that have things.
	seconds  map[string]bool
	rows     []row
	troubles []trouble
	answered int
	// deferred holds the keys of the breaches whose patience has yet to begin.
	deferred map[string]bool
}

// has reports whether an unwanted allocation has a thing of one of the sorts.
func (c *calm) has(allocID string, sorts ...sort) bool {
	return slices.ContainsFunc(c.left[allocID], func(t thing) bool { return slices.Contains(sorts, t.sort) })
}

// durations adds up how long each breach has lasted. The time between two of its spells does not count.
type durations struct {
	total map[string]time.Duration
	// last is the latest look, and seen its breaches.
	last time.Time
	seen map[string]Violation
}

func (d *durations) see(now time.Time, breaches map[string]Violation, deferred map[string]bool) {
	for key := range d.seen {
		d.total[key] += now.Sub(d.last)
	}
	for key := range breaches {
		if deferred[key] {
			d.total[key] = 0
		}
	}
	d.last, d.seen = now, breaches
}

// noStorage matches Podman's error about a container whose files are gone. One such fails its whole list.
var noStorage = regexp.MustCompile(`(container|layer) not known`)

// AwaitSettled waits until every wanted allocation answers a neighbour, nothing is left of the others,
// and the findings say no more and no less than what remains. Jobs go on ending and starting by themselves, so each
// breach may last for the patience, all its spells together. After that it is a violation, once. It is for one goroutine at a time.
func (o *Oracle) AwaitSettled(ctx context.Context, patience time.Duration, person Person) error {
	lasted := durations{total: map[string]time.Duration{}}
	for lastLook := time.Now(); ; time.Sleep(time.Second) {
		state := &calm{left: map[string][]thing{}, seconds: map[string]bool{}, deferred: map[string]bool{}}
		breaches, err := o.look(ctx, state, person)
		if err != nil {
			if ctx.Err() != nil || time.Since(lastLook) > testhost.Patience {
				return fmt.Errorf("see whether the host has settled: %w", err)
			}
			continue
		}
		lastLook = time.Now()
		settled := true
		lasted.see(lastLook, breaches, state.deferred)
		for key, breach := range breaches {
			switch {
			case o.reported[key]:
			case lasted.total[key] > patience:
				o.violate(breach.Kind, breach.Detail)
				o.reported[key] = true
			default:
				settled = false
			}
		}
		if settled {
			o.accept(state)
			return nil
		}
	}
}

// look returns what is amiss now, by a key that says which is which, and shows the person what is theirs to do.
func (o *Oracle) look(ctx context.Context, state *calm, person Person) (map[string]Violation, error) {
	findings, err := o.scrape(ctx)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(o.deadAddresses(ctx, state), o.leftovers(ctx, state), o.callListeners(ctx, state)); err != nil {
		for _, f := range findings {
			if f.Code == "storage-record" && noStorage.MatchString(err.Error()) {
				person(ctx, f)
			}
		}
		return nil, err
	}
	if err := o.CheckData(); err != nil {
		return nil, err
	}
	retried, err := o.retried()
	if err != nil {
		return nil, err
	}
	breaches := map[string]Violation{}
	for _, t := range state.troubles {
		if kind, detail := t.breach(findings); kind != "" {
			key := string(kind) + string(t.kind) + t.allocID
			breaches[key], state.deferred[key] = Violation{Kind: kind, Detail: detail}, kind == Unreachable && t.awaitsKill(retried, findings)
		} else {
			o.excuse(t.allowance, t.allocID)
		}
	}
	for _, f := range findings {
		switch ground, err := o.groundOf(ctx, f, state); {
		case err != nil:
			return nil, err
		case ground == noTrouble:
			breaches[string(Unfounded)+f.String()] = Violation{Kind: Unfounded, Detail: "there is no trouble behind " + f.String()}
		case ground == personsTrouble && person(ctx, f):
			breaches[string(Unmended)+f.String()] = Violation{Kind: Unmended, Detail: fmt.Sprintf("%s outlasts its command, %s", f, f.Next)}
		}
	}
	return breaches, nil
}

func (o *Oracle) accept(state *calm) {
	o.checkVolume()
	o.mu.Lock()
	defer o.mu.Unlock()
	o.answered += state.answered
	clear(o.rewired)
}
