package main

import (
	"context"
	"fmt"
	"strings"
)

// powerCut kills the machine under running allocations. Enabling the daemon must be enough for
// prestart to clear their dead networks at the next boot, and the same allocations must serve again.
func powerCut(ctx context.Context, g *guest) error {
	if err := g.install(ctx, currentDeb); err != nil {
		return err
	}
	if err := g.startDaemon(ctx); err != nil {
		return err
	}
	services, err := g.deploy(ctx, onEveryDriver("web", 8080)...)
	if err != nil {
		return err
	}
	before, err := g.survey(ctx)
	if err != nil {
		return err
	}
	// A host that has been up for a minute has written all this out.
	now, err := g.run(ctx, "sync; date --utc --date='10 seconds' +%FT%T")
	if err != nil {
		return err
	}

	g.say("cutting the power")
	g.cutPower()
	g.say("booting")
	// The guest's clock is as old as the snapshot, and a jump to the present could expire Nomad's tokens.
	// The power is off so briefly that the pause container may still be within the grace.
	if err := g.powerOn(ctx, "-rtc", "clock=vm,base="+now); err != nil {
		return err
	}
	if err := g.awaitAnswers(ctx, services...); err != nil {
		return err
	}
	prestart, err := g.run(ctx, "systemctl show --value --property=ExecStart reaper-prestart")
	if err != nil {
		return err
	}
	if !strings.Contains(prestart, "code=exited ; status=0") {
		return fmt.Errorf("prestart did not succeed: %s", prestart)
	}
	after, err := g.survey(ctx)
	if err != nil {
		return err
	}
	deeds := map[string][]string{}
	for _, s := range services {
		if !s.bridged() {
			continue
		}
		if err := expectNewNetwork(s, before, after); err != nil {
			return err
		}
		deeds[s.alloc] = []string{"network released"}
		if s.driver == docker {
			deeds[s.alloc] = append(deeds[s.alloc], "container stopped", "container removed")
		}
	}
	// A current Nomad mends some of this by itself, so only the audit log shows that prestart did.
	if err := g.expectDeeds(ctx, "prestart", deeds); err != nil {
		return err
	}
	return g.expectSteadyDaemon(ctx)
}

// expectNewNetwork checks that a bridged service has one address, and not the pause container from
// before the power cut.
func expectNewNetwork(s service, before, after survey) error {
	// The leases were in /run, so the address may be the same again or another.
	if leased := after.addresses(s.alloc); len(leased) != 1 {
		return fmt.Errorf("%s leases %s: want one address", s.name, leased)
	}
	if s.driver == docker {
		pause := before.with("nomad_init_" + s.alloc).only(kindContainer).ids()
		if len(pause) != 1 || len(after.with(pause...)) > 0 {
			return fmt.Errorf("%s had the pause containers %s: want one, and that gone", s.name, pause)
		}
	}
	return nil
}
