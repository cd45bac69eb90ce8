package main

import (
	"context"
	"fmt"
)

// firewallReload has Debian's nftables.service flush the rules of a bridged allocation of each driver.
// With no settings, the daemon must put them back, so well that a restarted agent keeps the allocations.
func firewallReload(ctx context.Context, g *guest) error {
	if err := g.install(ctx, currentDeb); err != nil {
		return err
	}
	services, err := g.deploy(ctx,
		service{name: "web-docker", driver: docker, port: 8080},
		service{name: "web-podman", driver: podman, port: 8081},
		service{name: "web-exec", driver: chroot, port: 8082})
	if err != nil {
		return err
	}
	before, err := g.survey(ctx)
	if err != nil {
		return err
	}

	// The first flush has no daemon, to show that the ports do not come back by themselves.
	if err := g.changeFirewall(ctx, "systemctl start nftables"); err != nil {
		return err
	}
	deeds := map[string][]string{}
	for _, s := range services {
		if answer, err := g.ask(ctx, s.port); err == nil {
			return fmt.Errorf("%s answers %q with no repair, so this proves nothing", s.name, answer)
		}
		deeds[s.alloc] = []string{"repair repaired"}
	}
	g.say("every port is dead")
	if err := g.startDaemon(ctx); err != nil {
		return err
	}
	if err := g.awaitSameNetworks(ctx, services, before); err != nil {
		return err
	}

	// With this policy a port needs its accept rules too.
	if err := g.changeFirewall(ctx, "systemctl reload nftables; iptables -P FORWARD DROP"); err != nil {
		return err
	}
	if err := g.awaitSameNetworks(ctx, services, before); err != nil {
		return err
	}

	if err := g.restartAgent(ctx); err != nil {
		return err
	}
	if err := g.awaitAnswers(ctx, services...); err != nil {
		return err
	}
	if err := g.expectUntouched(ctx, "the tasks", before.of(services...).only(kindContainer, kindCgroup, kindLease)); err != nil {
		return err
	}
	if err := g.expectDeeds(ctx, "run", deeds); err != nil {
		return err
	}
	return g.expectSteadyDaemon(ctx)
}

func (g *guest) changeFirewall(ctx context.Context, command string) error {
	g.say("%s", command)
	_, err := g.run(ctx, command)
	return err
}

// awaitSameNetworks waits until the services answer, and have the rules that they had before and no more.
func (g *guest) awaitSameNetworks(ctx context.Context, services []service, before survey) error {
	if err := g.awaitAnswers(ctx, services...); err != nil {
		return err
	}
	old := before.of(services...).only(kindRule)
	err := g.await(ctx, "the same rules", func() error {
		after, err := g.survey(ctx)
		if err != nil {
			return err
		}
		return sameRules(old, after.of(services...).only(kindRule))
	})
	if err == nil {
		g.say("they have the same %d rules", len(old))
	}
	return err
}

func sameRules(old, now survey) error {
	if len(old) != len(now) || len(old.missingFrom(now)) > 0 {
		return fmt.Errorf("the rules were:%s\nand are now:%s", old, now)
	}
	return nil
}
