// Package cli is the command line: a file for each command, and the exit codes.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"reaper/internal/config"
	"reaper/internal/history"
	"reaper/internal/store"
)

// The exit codes.
const (
	exitComplete   = 0
	exitIncomplete = 1
	exitUsage      = 2
	exitWorkToDo   = 3
	exitFindings   = 4
)

// Environment is what a command has of its process.
type Environment struct {
	Stdout, Stderr io.Writer
	Variables      map[string]string
	// StderrIsJournal reports that systemd has connected standard error to the journal.
	StderrIsJournal bool
	// Services, unless nil, says how the host's init starts reaper.
	Services func(context.Context) ([]config.Service, error)
}

// exit ends a command with a code. Its error, if there is one, is yet to be printed.
type exit struct {
	code int
	err  error
}

func (e exit) Error() string { return fmt.Sprint(e.err) }

func usage(err error) error { return exit{exitUsage, err} }

// Run runs a command line, and returns the exit code.
func Run(ctx context.Context, args []string, env Environment) int {
	if err := checkSwitches(args); err != nil {
		env.complain(err.Error())
		return exitUsage
	}
	root := Root(env)
	root.SetArgs(doubleDashes(args))
	command, err := root.ExecuteContextC(ctx)
	if err == nil {
		return exitComplete
	}
	ended, ok := errors.AsType[exit](err)
	if !ok { // Cobra has refused the command line. It puts suggestions on lines of their own.
		ended = exit{exitUsage, fmt.Errorf("%s; see \"%s --help\"", strings.Join(strings.Fields(err.Error()), " "), command.CommandPath())}
	}
	if ended.err != nil && !errors.Is(ended.err, syscall.EPIPE) { // A reader such as head has seen enough.
		env.complain(ended.err.Error())
	}
	return ended.code
}

// Root builds the tree of commands.
func Root(env Environment) *cobra.Command {
	root := &cobra.Command{
		Use:   "reaper",
		Short: "Remove what Nomad has left behind on this host, and repair lost networks",
		Long: `reaper compares Nomad's allocations with this host's containers, processes,
networks and directories, and removes what dead allocations have left behind.
It also puts back the network that a live allocation loses when Docker
restarts. When in doubt it changes nothing, and says why.

It finds the Nomad agent by itself. Start with these, which change nothing:

  reaper doctor
  reaper sweep --dry-run`,
		Version:       version,
		SilenceErrors: true, SilenceUsage: true, DisableAutoGenTag: true,
	}
	root.SetVersionTemplate(versionLine() + "\n")
	root.SetUsageTemplate(strings.ReplaceAll(root.UsageTemplate(), ".FlagUsages ", fmt.Sprintf(".FlagUsagesWrapped %d ", env.width())))
	root.SetOut(env.Stdout)
	root.SetErr(env.Stderr)
	root.AddCommand(env.sweep(), env.prestart(), env.run(), env.explain(), env.history(), env.doctor(), env.snapshot(), env.releaseBrake(),
		env.checkSettings(), env.volumeSpec(), env.version(), settingsTopic())
	return root
}

// checkSwitches refuses "--remove-secrets false", which would turn the switch on and leave a stray word.
func checkSwitches(args []string) error {
	for i := 1; i < len(args); i++ {
		if args[i] != "false" || !strings.HasPrefix(args[i-1], "-") {
			continue
		}
		if flag := config.Flags(^config.Group(0)).Lookup(strings.TrimLeft(args[i-1], "-")); flag != nil && flag.NoOptDefVal != "" {
			return fmt.Errorf("to turn it off, write --%s=false", flag.Name)
		}
	}
	return nil
}

// doubleDashes lets a long flag be typed with one dash, as Nomad's own are.
func doubleDashes(args []string) []string {
	flags := config.Flags(^config.Group(0))
	args = slices.Clone(args)
	for i := 0; i < len(args) && args[i] != "--"; i++ {
		name, _, hasValue := strings.Cut(strings.TrimLeft(args[i], "-"), "=")
		if !strings.HasPrefix(args[i], "-") || len(name) < 2 {
			continue
		}
		args[i] = "--" + strings.TrimLeft(args[i], "-")
		// The word after a flag that takes a value is that value, whatever it looks like.
		if flag := flags.Lookup(name); flag != nil && flag.NoOptDefVal == "" && !hasValue {
			i++
		}
	}
	return args
}

// invocation is one run of a command.
type invocation struct {
	Environment
	name     string
	args     []string
	settings *config.Settings
	// reload works the settings out again.
	reload   func() (*config.Settings, error)
	recorder *history.Recorder
}

// typedFlag notes a flag for config.Load, which checks it as it checks a variable.
type typedFlag struct {
	pflag.Value
	name  string
	given *[]config.Given
}

func (r typedFlag) Set(value string) error {
	// "--keep --dry-run" must not become a real sweep that keeps "--dry-run".
	if strings.HasPrefix(value, "-") && r.Type() != "duration" && r.Type() != "number" {
		return errors.New("that is another flag; the value is missing")
	}
	*r.given = append(*r.given, config.Given{Name: r.name, Value: value})
	return nil
}

func (env Environment) heedServices(ctx context.Context, settings *config.Settings) error {
	services, err := env.Services(ctx)
	if err != nil {
		return exit{exitIncomplete, err}
	}
	for _, service := range services {
		if err := settings.Heed(service); err != nil {
			return usage(err)
		}
	}
	return nil
}

// bind gives a command its flags and its work. An error from run that is not an exit means exit 1.
func (env Environment) bind(command *cobra.Command, groups config.Group, run func(context.Context, invocation) error) *cobra.Command {
	var given []config.Given
	command.Flags().SortFlags = false
	config.Flags(groups).VisitAll(func(flag *pflag.Flag) {
		flag.Value = typedFlag{flag.Value, flag.Name, &given}
		command.Flags().AddFlag(flag)
	})
	command.RunE = func(command *cobra.Command, args []string) error {
		load := func() (*config.Settings, error) {
			settings, err := config.Load(groups, given, env.Variables)
			if err != nil {
				return nil, usage(err)
			}
			// The daemon is the service, and a replay is not about this host.
			if env.Services != nil && groups&config.Deciding != 0 && !slices.Contains([]string{"run", "check-settings"}, command.Name()) && settings.From == "" {
				err = env.heedServices(command.Context(), settings)
			}
			return settings, err
		}
		settings, err := load()
		if err != nil {
			return err
		}
		err = run(command.Context(), invocation{env, command.Name(), args, settings, load, history.NewRecorder(command.Name(), store.Default())})
		if _, coded := errors.AsType[exit](err); err != nil && !coded {
			return exit{exitIncomplete, err}
		}
		return err
	}
	return command
}
