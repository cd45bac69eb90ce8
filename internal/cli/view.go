package cli

import (
	"context"
	"time"

	"reaper/internal/connect"
	"reaper/internal/inventory"
	"reaper/internal/observe"
	"reaper/internal/policy"
	"reaper/internal/replay"
	"reaper/internal/store"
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
			inputs := recorded
			inputs.Settings = in.settings.Override(recorded.Settings)
			if len(only) > 0 {
				typed := in.inputs(policy.Mode{})
				inputs.Only, inputs.Force, inputs.Discard, inputs.IgnoreKeep = only, typed.Force, typed.Discard, typed.IgnoreKeep
			}
			inputs.Retiring = inputs.Retiring || in.settings.FailUnlessEmpty
			return sweep.Judge(snapshot, inputs)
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
		inputs, faults := sweep.Recall(store.Default(), in.inputs(policy.Mode{Only: only}))
		if in.name == "explain" { // What the daemon's brake holds is still there for that reason.
			inputs.Charged, _ = store.Default().Charged(time.Now())
		}
		result := sweep.Judge(observer.Observe(ctx, s.Sources, observe.Request{Inputs: inputs, Thorough: thorough}), inputs)
		result.Faults = faults
		return result
	}}, nil
}
