package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"reaper/internal/config"
	"reaper/internal/connect"
	"reaper/internal/inventory"
	"reaper/internal/observe"
	"reaper/internal/policy"
	"reaper/internal/sweep"
)

func (env Environment) prestart() *cobra.Command {
	return env.bind(&cobra.Command{
		Use:   "prestart",
		Short: "Run one pass before the agent starts",
		Long: `Run one pass while the Nomad agent is stopped. It removes this agent's pause
containers (nomad_init_*) and networks that a reboot has made useless. Those of
an allocation with a running task stay, so it is safe on a plain restart. If
such an allocation has lost its bridge or firewall rules, prestart puts them
back, since the agent would fail it for want of them.

It asks the servers only if --nomad-addr or NOMAD_ADDR names one, and then also
removes what a sweep would. It waits a third of --deadline for Docker and
Podman, and always ends within --deadline.

Enabling reaper.service makes systemd run it before every start of Nomad. If that
service only observes, so does prestart.

` + exitCodes,
		Example: "  reaper prestart --dry-run",
		Args:    cobra.NoArgs,
	}, config.Sources|config.Deciding|config.Acting|config.Output|config.Report|config.Prestart, runPrestart)
}

func runPrestart(ctx context.Context, in invocation) error {
	if err := in.checkReportFlags(); err != nil {
		return err
	}
	deadline := in.settings.Deadline
	late := fmt.Errorf("the --deadline of %s is up", deadline)
	// The pass is told to end early enough to report. If it is caught in a call that cannot be
	// cancelled, such as a read from a hung mount, it is left behind.
	ctx, cancel := context.WithTimeoutCause(ctx, deadline*9/10, late)
	defer cancel()
	results := make(chan sweep.Result, 1)
	go func() { results <- in.prestartPass(ctx) }()
	select {
	case result := <-results:
		if result.Snapshot.Agent.Running == inventory.Yes {
			in.complain("the agent is running, so the rules for a stopped one were not applied")
		}
		return in.conclude(result)
	case <-time.After(deadline * 29 / 30):
		return in.conclude(in.unopened(late))
	}
}

func (in invocation) prestartPass(ctx context.Context) sweep.Result {
	s, err := connect.Open(in.settings)
	if err != nil {
		return in.unopened(err)
	}
	defer s.Close()
	s.BeforeAgent()
	return in.onePass(ctx, s, observe.Request{Inputs: in.inputs(policy.Mode{Prestart: true}), Patience: in.settings.Deadline / 3})
}
