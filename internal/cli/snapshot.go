package cli

import (
	"context"

	"github.com/spf13/cobra"

	"reaper/internal/config"
	"reaper/internal/replay"
)

func (env Environment) snapshot() *cobra.Command {
	return env.bind(&cobra.Command{
		Use:   "snapshot",
		Short: "Write what reaper sees as JSON, to replay anywhere",
		Long: `Write all that a pass observes to standard output, as versioned JSON.

The file holds names, IDs, paths and states, but no token, variable or job
specification. "reaper sweep --dry-run --from FILE" judges it on any machine.
If Nomad or another source could not be asked, the file records that, and the
exit code is 1.

To replay what prestart or the daemon decided, give them --snapshot-file.`,
		Example: "  reaper snapshot > snapshot.json",
		Args:    cobra.NoArgs,
	}, config.Sources|config.Deciding, runSnapshot)
}

func runSnapshot(ctx context.Context, in invocation) error {
	v, err := in.openView()
	if err != nil {
		return err
	}
	defer v.close()
	result := v.look(ctx, nil, true)
	if err := replay.Write(in.Stdout, result.Snapshot, result.Inputs, version); err != nil {
		return err
	}
	return in.reportProblems(result)
}
