package cli

import (
	"cmp"
	"context"
	"io"

	"github.com/spf13/cobra"

	"reaper/internal/config"
	"reaper/internal/connect"
)

func (env Environment) volumeSpec() *cobra.Command {
	return env.bind(&cobra.Command{
		Use:   "volume-spec VOLUME",
		Short: "Help to register a stranded host volume again",
		Long: `Write a specification that registers a dynamic host volume's directory on this
node, after a loss of state has stranded it. It changes nothing. It takes the
volume's ID, and needs a token with host-volume-read.`,
		Example: "  reaper volume-spec 93c7444e | nomad volume register -",
		Args:    cobra.ExactArgs(1),
	}, config.Sources, func(ctx context.Context, in invocation) error {
		h, err := connect.Open(in.settings)
		if err != nil {
			return err
		}
		defer h.Close()
		agent, err := h.Agent.Describe(ctx)
		if err := cmp.Or(h.NomadErr, err); err != nil {
			return err
		}
		spec, err := h.API.VolumeSpec(ctx, in.args[0], agent.NodeID)
		if err == nil {
			_, err = io.WriteString(in.Stdout, spec)
		}
		return err
	})
}
