package cli

import (
	"context"

	"github.com/spf13/cobra"

	"reaper/internal/config"
	"reaper/internal/doctor"
)

func (env Environment) doctor() *cobra.Command {
	return env.bind(&cobra.Command{
		Use:   "doctor",
		Short: "Check that reaper is set up to work on this host",
		Long: `Check the agent, the token, the state file, every engine, the CNI plugins, the
services and the journal, and give a fix for each check that is not ok. Then show
the settings that are not defaults, with where each came from.

It changes nothing, and takes the other commands' flags only to check them.
It exits 1 if a check fails, and 0 if there are only warnings.`,
		Args: cobra.NoArgs,
	}, config.Sources|config.Deciding|config.Acting|config.Output|config.Prestart|config.Daemon, runDoctor)
}

func runDoctor(ctx context.Context, in invocation) error {
	report := doctor.Examine(ctx, in.settings)
	var err error
	if in.settings.JSON {
		err = report.WriteJSON(in.Stdout, version)
	} else {
		err = report.Write(in.Stdout, in.style())
	}
	if err != nil || report.Failed() {
		return exit{exitIncomplete, err}
	}
	return nil
}
