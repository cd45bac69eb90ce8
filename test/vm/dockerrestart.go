package main

import (
	"context"
	"fmt"
	"slices"
)

// dockerRestart restarts Docker under a bridged allocation, which leaves it running with a dead port.
// The daemon must bring the same allocation back at the same address.
func dockerRestart(ctx context.Context, g *guest) error {
	if err := g.install(ctx, currentDeb); err != nil {
		return err
	}
	services, err := g.deploy(ctx,
		service{name: "web-docker", driver: docker, port: 8080},
		service{name: "web-podman", driver: podman, port: 8081})
	if err != nil {
		return err
	}
	web, bystander := services[0], services[1]
	before, err := g.survey(ctx)
	if err != nil {
		return err
	}

	// The first restart has no daemon, to show that the port does not come back by itself.
	if err := g.restartDocker(ctx, web); err != nil {
		return err
	}
	if answer, err := g.ask(ctx, web.port); err == nil {
		return fmt.Errorf("the port answers %q with no repair, so this proves nothing", answer)
	}
	g.say("the task runs again, and its port is dead")
	if err := g.startDaemon(ctx); err != nil {
		return err
	}
	if err := g.awaitRepair(ctx, web, before); err != nil {
		return err
	}

	if err := g.restartDocker(ctx, web); err != nil {
		return err
	}
	if err := g.awaitRepair(ctx, web, before); err != nil {
		return err
	}
	if err := g.awaitAnswers(ctx, bystander); err != nil {
		return err
	}
	if err := g.expectUntouched(ctx, bystander.name, before.of(bystander)); err != nil {
		return err
	}

	g.say("stopping the job %s", web.name)
	if err := g.stopJob(ctx, web); err != nil {
		return err
	}
	if err := g.awaitGone(ctx, web.name, before.marksOf(web), kindContainer, kindRule, kindLease, kindCache); err != nil {
		return err
	}
	// Nomad's teardown looks for the old namespace, and so leaves the masquerade rules.
	if err := g.expectDeeds(ctx, "run", map[string][]string{web.alloc: {"repair repaired", "rules released"}}); err != nil {
		return err
	}
	return g.expectSteadyDaemon(ctx)
}

// restartDocker returns once Nomad has started the service's task again.
func (g *guest) restartDocker(ctx context.Context, s service) error {
	g.say("restarting Docker")
	if _, err := g.run(ctx, "systemctl restart docker"); err != nil {
		return err
	}
	return g.await(ctx, "Nomad to restart the task", func() error {
		return g.expect(ctx, "whether it runs", "true", `docker inspect --format '{{.State.Running}}' "$1"`, "web-"+s.alloc)
	})
}

// awaitRepair waits until the allocation answers, and checks that it has the address and the rules
// that it had before.
func (g *guest) awaitRepair(ctx context.Context, s service, before survey) error {
	if err := g.awaitAnswers(ctx, s); err != nil {
		return err
	}
	after, err := g.survey(ctx)
	if err != nil {
		return err
	}
	leased := before.addresses(s.alloc)
	if now := after.addresses(s.alloc); len(leased) != 1 || !slices.Equal(leased, now) {
		return fmt.Errorf("%s leased %s and now leases %s: want the same one address", s.name, leased, now)
	}
	const address = `nsenter --net --target "$(docker inspect --format '{{.State.Pid}}' "$1")" ip -4 -oneline address show scope global |
		awk '{ sub("/.*", "", $4); print $4 }'`
	if err := g.expect(ctx, "the task's address", leased[0], address, "web-"+s.alloc); err != nil {
		return err
	}
	old, now := before.of(s).only(kindRule), after.of(s).only(kindRule)
	if err := sameRules(old, now); err != nil {
		return err
	}
	g.say("%s has %s again, and the same %d rules", s.name, leased[0], len(now))
	return nil
}
