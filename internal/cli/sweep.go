package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"reaper/internal/config"
	"reaper/internal/connect"
	"reaper/internal/inventory"
	"reaper/internal/observe"
	"reaper/internal/policy"
)

func (env Environment) sweep() *cobra.Command {
	return env.bind(&cobra.Command{
		Use:   "sweep [ALLOC...]",
		Short: "Find what dead allocations left behind, and remove it",
		Long: `Run one pass: find what dead allocations have left on this host, and remove it.
That covers containers, process tasks, networks, firewall rules, secrets and
Nomad's helper processes. Directories go only with --remove-dirs-after. A sweep
also repairs the networks of live allocations.

The table leaves out what is healthy, unless --all is given. It ends with the
findings: trouble that reaper leaves to you, with the next command to run.

Name allocations to deal with only those. A dry run takes a prefix of an ID.
A removal needs the whole ID.

` + exitCodes,
		Example: `  reaper sweep --dry-run
  reaper sweep --keep 'db-*' --json
  reaper sweep --dry-run --from snapshot.json`,
		ValidArgsFunction: cobra.NoFileCompletions,
	}, config.Sources|config.Deciding|config.Acting|config.Output|config.Report|config.Sweep|config.Replay, runSweep)
}

func runSweep(ctx context.Context, in invocation) error {
	settings := in.settings
	switch {
	case settings.Force && len(in.args) == 0:
		return usage(errors.New("--force needs the allocations that you vouch for: reaper sweep --force ALLOC"))
	case settings.IgnoreKeep && (len(in.args) == 0 || !settings.Typed("ignore-keep")):
		return usage(errors.New("--ignore-keep must be typed, with the allocations that it is for: reaper sweep --ignore-keep ALLOC"))
	case settings.FailUnlessEmpty && len(in.args) > 0:
		return usage(errors.New("--fail-unless-empty is about the whole host; name no allocation"))
	case settings.From != "" && !settings.DryRun:
		return usage(errors.New("--from needs --dry-run: nothing is ever removed on the word of a file"))
	}
	if err := in.checkReportFlags(); err != nil {
		return err
	}
	whole, prefixes, err := parseAllocs(in.args, settings.DryRun)
	if err != nil {
		return usage(err)
	}

	if settings.From != "" || len(prefixes) > 0 {
		v, err := in.openView()
		if err != nil {
			return err
		}
		defer v.close()
		if whole, err = in.resolve(ctx, v, whole, prefixes); err != nil {
			return err
		}
		return in.conclude(v.look(ctx, whole, false))
	}

	if err := connect.CheckTyped(settings); err != nil {
		return err
	}
	s, err := connect.Open(settings)
	if err != nil {
		return in.conclude(in.unopened(err))
	}
	defer s.Close()
	request := observe.Request{Inputs: in.inputs(policy.Mode{Only: whole}), AwaitSizes: settings.All}
	return in.conclude(in.onePass(ctx, s, request))
}

func parseAllocs(args []string, dryRun bool) (whole []inventory.AllocID, prefixes []string, err error) {
	for _, arg := range args {
		lower := strings.ToLower(arg)
		switch id, ok := inventory.ParseAllocID(lower); {
		case ok:
			whole = append(whole, id)
		case lower == "" || len(lower) >= inventory.AllocIDLength || strings.Trim(lower, "0123456789abcdef-") != "":
			return nil, nil, fmt.Errorf("%q is not an allocation ID; \"reaper sweep --dry-run\" lists them", arg)
		case !dryRun:
			return nil, nil, fmt.Errorf("a removal needs the whole allocation ID, not the prefix %s; \"reaper explain %s\" shows it", arg, arg)
		default:
			prefixes = append(prefixes, lower)
		}
	}
	return whole, prefixes, nil
}

// resolve adds the allocations that the prefixes stand for.
func (in invocation) resolve(ctx context.Context, v view, whole []inventory.AllocID, prefixes []string) ([]inventory.AllocID, error) {
	if len(prefixes) == 0 {
		return whole, nil
	}
	everything := v.look(ctx, nil, false)
	for _, prefix := range prefixes {
		found := allocationsByPrefix(everything, prefix)
		if err := in.exactlyOne(everything, prefix, found); err != nil {
			return nil, err
		}
		whole = append(whole, found[0].Alloc)
	}
	return whole, nil
}
