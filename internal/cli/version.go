package cli

import (
	"fmt"
	"runtime"

	"github.com/spf13/cobra"
)

// version is the one place that has the release's number. The packaging scripts read it from this line.
var version = "1.0.0"

func versionLine() string {
	return fmt.Sprintf("reaper %s (%s, %s/%s)", version, runtime.Version(), runtime.GOOS, runtime.GOARCH)
}

func (env Environment) version() *cobra.Command {
	return &cobra.Command{
		Use: "version", Short: "Print the version", Args: cobra.NoArgs,
		Run: func(command *cobra.Command, _ []string) { command.Println(versionLine()) },
	}
}
