package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"reaper/internal/connect"
	"reaper/internal/inventory"
	"reaper/internal/observe"
	"reaper/internal/replay"
	"reaper/internal/sweep"
)

// view is something to look at without changing it: the host, or a snapshot file.
type view struct {
	// look is a dry run, narrowed to some allocations if any are given.
	look  func(ctx context.Context, only []inventory.AllocID, thorough bool) sweep.Result
	close func()
}

func (in invocation) openView() (view, error) {
	if in.settings.From != "" {
		snapshot, recorded, err := replay.Read(in.settings.From)
		if err != nil {
			return view{}, usage(err)
		}
		return view{close: func() {}, look: func(_ context.Context, only []inventory.AllocID, _ bool) sweep.Result {
			rules := in.settings.Override(recorded)
			rules.Only = only
			return sweep.Judge(snapshot, rules)
		}}, nil
	}
	if err := connect.CheckTyped(in.settings); err != nil {
		return view{}, err
	}
	s, err := connect.Open(in.settings)
	if err != nil {
		return view{}, err
	}
	var observer observe.Observer
	return view{close: s.Close, look: func(ctx context.Context, only []inventory.AllocID, thorough bool) sweep.Result {
		rules := in.settings.Rules()
		rules.Only = only
		return sweep.Judge(observer.Observe(ctx, s.Sources, observe.Request{Rules: rules, Thorough: thorough}), rules)
	}}, nil
}

// target is an allocation, or one container and the allocation that it claims.
type target struct {
	alloc     inventory.AllocID
	container string
}

// find resolves a prefix of an allocation's ID or, with containers, a container's name or a
// prefix of its ID.
func (in invocation) find(r sweep.Result, word string, containers bool) (target, error) {
	var found []target
	prefix := strings.ToLower(word)
	allocation := func(id inventory.AllocID) {
		if match := (target{alloc: id}); id != "" && strings.HasPrefix(string(id), prefix) && !slices.Contains(found, match) {
			found = append(found, match)
		}
	}
	for _, a := range r.Plan.Allocations {
		allocation(a.ID)
		for _, c := range a.Containers {
			if containers && (c.Name == strings.TrimPrefix(word, "/") || strings.HasPrefix(c.ID, prefix)) {
				found = append(found, target{a.ID, c.ID})
			}
		}
	}
	for _, f := range r.Plan.Findings {
		allocation(f.Alloc)
	}
	for id := range r.Snapshot.Listed {
		allocation(id)
	}

	if len(found) == 1 {
		return found[0], nil
	}
	if len(found) > 1 {
		var names []string
		for _, t := range found[:min(len(found), 5)] {
			if t.container != "" {
				names = append(names, "container "+t.container[:min(len(t.container), 12)])
			} else {
				names = append(names, "allocation "+string(t.alloc))
			}
		}
		return target{}, usage(fmt.Errorf("%q matches %d things, such as %s; give more of an ID", word, len(found), strings.Join(names, ", ")))
	}
	if err := in.reportProblems(r); err != nil { // It may be on an engine that did not answer.
		return target{}, err
	}
	return target{}, usage(fmt.Errorf("nothing on this host matches %q; \"reaper sweep --dry-run\" lists what is here", word))
}
