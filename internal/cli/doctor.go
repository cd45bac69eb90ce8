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
		Short: "Show each setting with its origin, and check each source",
		Long: `Show each setting with where it came from. Then check the agent, the token, the
state file, every engine's socket and the CNI plugins, and give a fix for each
that fails. It changes nothing, and exits 1 if a check fails.`,
		Args: cobra.NoArgs,
	}, config.Sources|config.Rules|config.Acting|config.Prestart|config.Daemon, runDoctor)
}

func runDoctor(ctx context.Context, in invocation) error {
	report := doctor.Examine(ctx, in.settings)
	if err := report.Write(in.Stdout); err != nil || report.Failed() {
		return exit{exitIncomplete, err}
	}
	return nil
}
