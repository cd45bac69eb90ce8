package cli

import (
	"context"
	"slices"

	"github.com/spf13/cobra"

	"reaper/internal/config"
	"reaper/internal/policy"
	"reaper/internal/report"
)

func (env Environment) explain() *cobra.Command {
	return env.bind(&cobra.Command{
		Use:   "explain CONTAINER|ALLOC",
		Short: "Show the evidence and the rule behind one decision",
		Long: `Show whose a container is, what the servers and the client said of its allocation,
the rule that decided, and the setting that would change the decision.

It takes a container's name, or a prefix of a container's or an allocation's ID.
It changes nothing.`,
		Example:           "  reaper explain 5f3a9c1e",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: cobra.NoFileCompletions,
	}, config.Sources|config.Rules|config.Replay, runExplain)
}

func runExplain(ctx context.Context, in invocation) error {
	v, err := in.openView()
	if err != nil {
		return err
	}
	defer v.close()
	// The whole host is judged, because the brake is shared among its allocations.
	result := v.look(ctx, nil, true)
	found, err := in.find(result, in.args[0], true)
	if err != nil {
		return err
	}

	s := result.Snapshot
	allocation := policy.Allocation{ID: found.alloc, Job: s.Listed[found.alloc].Job, Witnesses: s.Witnesses[found.alloc]}
	if i := slices.IndexFunc(result.Plan.Allocations, func(a policy.Allocation) bool { return a.ID == found.alloc }); i >= 0 {
		allocation = result.Plan.Allocations[i]
	}
	findings := slices.DeleteFunc(slices.Clone(result.Plan.Findings), func(f policy.Finding) bool { return f.Alloc != found.alloc || f.Alloc == "" })
	if err := report.WriteExplanation(in.Stdout, s, allocation, found.container, findings, in.palette()); err != nil {
		return err
	}
	return in.reportProblems(result)
}
