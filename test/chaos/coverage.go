package main

import (
	"context"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"

	"reaper/internal/testhost"
)

// This file takes reaper's own word, from its audit log and its metrics. That decides only whether a
// run has shown enough, never whether reaper was right.

// requiredChanges are the outcomes that every run must have in the audit log.
func requiredChanges() []string {
	return []string{
		"container stopped, forgotten", "container removed, forgotten", "container removed, finished", "container removed, stuck",
		"container stopped, superseded", "container removed, unwired", "container removed, untracked",
		"network released, forgotten", "network released, unwired", "network released, no-namespace",
		"process stopped, forgotten", "helper stopped, forgotten", "secrets removed, forgotten", "directory removed, forgotten",
		"rules released, finished", "repair repaired, lost-interface",
	}
}

// requiredHolds are the reasons for which the daemon must have kept something in every run.
func requiredHolds() []string {
	return []string{"live", "tracked", "not-nomad", "unconfirmed", "brake", "keep-pattern", "retained", "migrating"}
}

// checkCoverage fails a run that never met something that it is meant to exercise.
func (s summary) checkCoverage() error {
	missing := slices.Concat(
		slices.DeleteFunc(requiredChanges(), func(change string) bool { return s.Changes[change] > 0 }),
		slices.DeleteFunc(requiredHolds(), func(reason string) bool { return slices.Contains(s.holds, reason) }),
	)
	if s.Answered == 0 {
		missing = append(missing, "an answer to the neighbour")
	}
	if len(missing) > 0 {
		return fmt.Errorf("these never came up: %s", strings.Join(missing, "; "))
	}
	return nil
}

// keptItems matches a line of the metrics that counts kept items, if there are any.
var keptItems = regexp.MustCompile(`(?m)^reaper_items\{action="keep",kind="\w+",reason="([\w-]+)"\} [1-9]`)

// holds collects the reasons for which the daemon has kept something.
type holds struct {
	client *http.Client

	mu      sync.Mutex
	reasons map[string]bool
}

func newHolds(host *testhost.Host) *holds {
	dial := func(ctx context.Context, _, address string) (net.Conn, error) { return host.Dial(ctx, address) }
	transport := &http.Transport{DialContext: dial, DisableKeepAlives: true, DisableCompression: true}
	return &holds{client: &http.Client{Transport: transport, Timeout: 10 * interval}, reasons: map[string]bool{}}
}

// follow reads the daemon's metrics after about every pass, until the context ends.
func (h *holds) follow(ctx context.Context) {
	for pause(ctx, interval*9/10) {
		response, err := h.client.Get("http://127.0.0.1:4649/metrics")
		if err != nil {
			continue // The daemon is often away.
		}
		page, _ := io.ReadAll(response.Body)
		_ = response.Body.Close()
		h.mu.Lock()
		for _, match := range keptItems.FindAllSubmatch(page, -1) {
			h.reasons[string(match[1])] = true
		}
		h.mu.Unlock()
	}
}

func (h *holds) seen() []string {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Sorted(maps.Keys(h.reasons))
}
