package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"reaper/internal/store"
)

func (env Environment) releaseBrake() *cobra.Command {
	return &cobra.Command{
		Use:   "release-brake",
		Short: "Let the daemon stop another --max-stops running tasks",
		Long: `Forget the stops that the daemon has made in the last hour. At its next pass it
may stop up to --max-stops running orphans again. Restarting the daemon does not
release the brake.

First look at what would go: reaper sweep --dry-run`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			files := store.Default()
			unlock, _, err := files.Lock(command.Context())
			if err != nil {
				return exit{exitIncomplete, err}
			}
			defer unlock()
			if err := files.ReleaseBrake(); err != nil {
				return exit{exitIncomplete, err}
			}
			_, _ = fmt.Fprintln(env.Stdout, "Released the brake. The daemon goes on at its next pass.")
			return nil
		},
	}
}
