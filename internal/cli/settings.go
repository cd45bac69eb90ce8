package cli

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"reaper/internal/config"
)

// settingsTopic is the page of "reaper help settings".
func settingsTopic() *cobra.Command {
	return &cobra.Command{
		Use:   "settings",
		Short: "Where settings come from",
		Long: `A setting comes from the first of these that gives it: a flag, the environment,
/etc/reaper/reaper.env, and the Nomad agent's own configuration. --keep is the
exception: the patterns from flags, the environment and the file all count.

A command also heeds what reaper's systemd units set: their patterns to keep, and
any longer wait or switch turned off that its own flags and environment leave open.

NOMAD_ADDR, NOMAD_TOKEN, NOMAD_HTTP_AUTH and Nomad's TLS variables work in the
environment and in the file. So does a variable for each flag, with commas
between the values of a repeatable one:

  ` + strings.Join(config.Variables(), "\n  "),
	}
}

func (env Environment) checkSettings() *cobra.Command {
	return env.bind(&cobra.Command{
		Use:   "check-settings",
		Short: "Check the settings and the token file",
		Long: `Read the settings and the token file as the daemon does, and exit 2 if it would
refuse them. It asks nothing of Nomad or the engines. reaper.service runs it
in a reload, so that "systemctl reload reaper" fails for a bad file.`,
		Example: "  reaper check-settings --env-file new.env",
		Args:    cobra.NoArgs,
	}, config.Sources|config.Deciding|config.Acting|config.Report|config.Prestart|config.Daemon, func(_ context.Context, in invocation) error {
		if _, err := in.settings.ReadToken(); err != nil {
			return usage(err)
		}
		return nil
	})
}
