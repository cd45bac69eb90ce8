package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"reaper/internal/config"
	"reaper/internal/history"
	"reaper/internal/policy"
	"reaper/internal/report"
	"reaper/internal/store"
	"reaper/internal/sweep"
)

func (env Environment) history() *cobra.Command {
	return env.bind(&cobra.Command{
		Use:   "history [JOB|ALLOC]",
		Short: "Show what reaper has done on this host",
		Long: `Print a line for each allocation that the daemon, prestart or a sweep has changed,
oldest first: when that began, the job, why, by which command, and what was done.
It ends with the bytes that were freed, and the networks that were repaired.

Name a job, or give the start of an allocation's ID, to see all that is known of
just that. "reaper explain" shows each step. The history outlasts a reboot, and
needs neither Nomad nor a journal.`,
		Example:           "  reaper history\n  reaper history --since 7d shop",
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: cobra.NoFileCompletions,
	}, config.History|config.Output, runHistory)
}

func runHistory(_ context.Context, in invocation) error {
	if slices.Contains(in.args, "") {
		return usage(errors.New("the job or allocation is empty; leave it out to see them all"))
	}
	changes, err := in.readHistory()
	if err != nil {
		return err
	}
	shown := report.History{Since: in.settings.Since, Zone: time.Local}
	if len(in.args) > 0 {
		if changes = history.Matching(changes, in.args[0]); len(changes) == 0 {
			in.complain(fmt.Sprintf("the history has no job or allocation %q", in.args[0]))
		}
		if in.settings.Origin("since") == "" {
			shown.Since = 0
		}
	}
	var from time.Time
	if shown.Since > 0 {
		from = time.Now().Add(-shown.Since)
	}
	shown.Stories = history.Stories(changes, from)
	shown.Earlier = len(changes) - len(slices.Concat(shown.Stories...))
	if in.settings.JSON {
		return shown.WriteJSON(in.Stdout)
	}
	return shown.Write(in.Stdout, in.style())
}

func (in invocation) readHistory() ([]store.Change, error) {
	h, err := store.Default().History()
	if h.Unreadable > 0 {
		in.complain("passed over " + policy.Plural(h.Unreadable, "line") + " of the history, as damaged or of a later release")
	}
	return h.Changes, err
}

// addToHistory never fails the step or its pass.
func (in invocation) addToHistory(step sweep.Step) {
	if err := in.recorder.Record(step); err != nil {
		in.logger(in.settings).Warn("the history will lack this change, which the audit log has", "error", err)
	}
}
