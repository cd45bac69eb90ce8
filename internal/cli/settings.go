package cli

import (
	"strings"

	"github.com/spf13/cobra"

	"reaper/internal/config"
)

// settingsTopic is the page of "reaper help settings".
func settingsTopic() *cobra.Command {
	return &cobra.Command{
		Use:   "settings",
		Short: "Where settings come from",
		Long: `A flag beats the environment, which beats /etc/reaper/reaper.env, which beats the
agent's own configuration. Patterns for --keep add up from all three instead.

NOMAD_ADDR, NOMAD_TOKEN, NOMAD_HTTP_AUTH and Nomad's TLS variables work in the
environment and in the file. So does a variable for each flag, with commas
between the values of a repeatable one:

  ` + strings.Join(config.Variables(), "\n  "),
	}
}
