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
		Long: `The daemon stops at most --max-stops running tasks in an hour. That limit is the
brake. This command sets its count back to zero, so that the daemon may stop as
many again from its next pass on. Restarting the daemon does not do that.

First look at what would go: reaper sweep --dry-run --max-stops 1000`,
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
