package main

import (
	"context"
	"fmt"
	"strings"
)

// powerCut kills the machine under running allocations. At the next boot prestart must clear their
// dead networks, and the same allocations must serve again.
func powerCut(ctx context.Context, g *guest) error {
	if err := g.install(ctx, currentDeb); err != nil {
		return err
	}
	const dropIn = "cp -r /usr/share/reaper/nomad.service.d /etc/systemd/system; systemctl daemon-reload"
	if _, err := g.run(ctx, dropIn); err != nil {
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
	if _, err := g.run(ctx, "sync"); err != nil {
		return err
	}

	g.say("cutting the power")
	g.cutPower()
	g.say("booting")
	if err := g.powerOn(ctx); err != nil {
		return err
	}
	if err := g.awaitAnswers(ctx, services...); err != nil {
		return err
	}
	prestart, err := g.run(ctx, "systemctl show --value --property=ExecStartPre nomad")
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
		if err := g.expectNewNetwork(s, before, after); err != nil {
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

// expectNewNetwork checks that a bridged service has nothing left of its network from before the
// power cut.
func (g *guest) expectNewNetwork(s service, before, after survey) error {
	old, now := before.addresses(s.alloc), after.addresses(s.alloc)
	if len(old) != 1 || len(now) != 1 || old[0] == now[0] {
		return fmt.Errorf("%s leased %s and now leases %s: want one address, and then another", s.name, old, now)
	}
	if s.driver == docker {
		pause := before.with("nomad_init_" + s.alloc).only(kindContainer).ids()
		if len(pause) != 1 || len(after.with(pause...)) > 0 {
			return fmt.Errorf("%s had the pause containers %s: want one, and that gone", s.name, pause)
		}
	}
	g.say("%s had %s, and now has %s", s.name, old[0], now[0])
	return nil
}
