package cli

import (
	"context"
	"slices"

	"github.com/spf13/cobra"

	"reaper/internal/config"
	"reaper/internal/report"
)

func (env Environment) explain() *cobra.Command {
	return env.bind(&cobra.Command{
		Use:   "explain JOB|ALLOC|CONTAINER",
		Short: "Show why reaper keeps or removes something",
		Long: `Show an allocation's findings, and what the servers and the client said of it.
Then show what reaper decides about each thing that the allocation has on this
host, why, and which setting would change that.

It takes a job's or a container's name, or a prefix of an allocation's or a
container's ID. It changes nothing.`,
		Example:           "  reaper explain shop\n  reaper explain 5f3a9c1e",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: cobra.NoFileCompletions,
	}, config.Sources|config.Deciding|config.Replay, runExplain)
}

func runExplain(ctx context.Context, in invocation) error {
	v, err := in.openView()
	if err != nil {
		return err
	}
	defer v.close()
	// The whole host is judged, because the brake is shared among its allocations.
	result := v.look(ctx, nil, true)
	word := in.args[0]
	targets, byID := allocationsOfJob(result, word), append(allocationsByPrefix(result, word), containersBy(result, word)...)
	if len(targets) == 0 {
		if err := in.exactlyOne(result, word, byID); err != nil {
			return err
		}
	}
	if len(byID) == 1 && !slices.Contains(targets, byID[0]) {
		targets = append(byID, targets...)
	}
	if err := report.WriteExplanation(in.Stdout, result, targets, in.style()); err != nil {
		return err
	}
	return in.reportProblems(result)
}
