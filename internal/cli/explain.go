package cli

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"reaper/internal/config"
	"reaper/internal/history"
	"reaper/internal/report"
)

func (env Environment) explain() *cobra.Command {
	return env.bind(&cobra.Command{
		Use:   "explain JOB|ALLOC|CONTAINER",
		Short: "Show why reaper keeps or removes something",
		Long: `Show an allocation's findings, and what the servers and the client said of it.
Then show what reaper decides about each thing that the allocation has on this
host, why, and which setting would change that. Last comes what reaper has
already done to it, which is known even once nothing of it is left.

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
	if len(byID) == 1 && !slices.Contains(targets, byID[0]) {
		targets = append(byID, targets...)
	}
	past := report.History{Stories: in.storiesOf(word, targets), Zone: time.Local}
	if len(targets) == 0 && (len(byID) > 1 || len(past.Stories) == 0) {
		return in.exactlyOne(result, word, byID)
	}
	if err := report.WriteExplanation(in.Stdout, result, targets, in.style()); err != nil {
		return err
	}
	if len(targets) > 0 && len(past.Stories) > 0 {
		_, _ = fmt.Fprintln(in.Stdout) // The next write reports a failure.
	}
	if err := past.Explain(in.Stdout, in.style()); err != nil {
		return err
	}
	return in.reportProblems(result)
}

// mostStories is how many allocations explain tells the history of.
const mostStories = 10

// storiesOf finds the latest stories that the word means, or that are the targets'.
func (in invocation) storiesOf(word string, targets []report.Target) []history.Story {
	if in.settings.From != "" || word == "" { // A replay is not about this host.
		return nil
	}
	changes, err := in.readHistory()
	if err != nil {
		in.complain(err.Error())
	}
	meant := history.Matching(changes, word)
	if len(meant) == 0 && len(targets) == 1 && targets[0].Alloc != "" { // The word may be a container's ID.
		meant = history.Matching(changes, string(targets[0].Alloc))
	}
	stories := history.Stories(meant, time.Time{})
	if len(stories) > mostStories {
		in.complain(fmt.Sprintf("this has the history of only the last %d allocations; \"reaper history\" lists all %d", mostStories, len(stories)))
	}
	return stories[max(0, len(stories)-mostStories):]
}
