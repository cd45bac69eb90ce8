package main

import (
	"context"
	"fmt"
)

// reserveSlice holds the cgroups of the tasks that have cores of their own.
const reserveSlice = "/sys/fs/cgroup/nomad.slice/reserve.slice/"

// reservedCores has the agent forget a task that holds the guest's one core. With no settings, the
// daemon must stop it and remove its cgroup, so that new allocations start.
func reservedCores(ctx context.Context, g *guest) error {
	if err := g.install(ctx, currentDeb); err != nil {
		return err
	}
	dead, err := g.deploy(ctx, service{name: "pinned", driver: rawExec, port: 8080, pinned: true})
	if err != nil {
		return err
	}
	if _, err := g.loseState(ctx, nil); err != nil {
		return err
	}
	// A replacement would take the core again.
	if err := g.stopJob(ctx, dead[0]); err != nil {
		return err
	}
	if err := g.awaitAnswers(ctx, dead...); err != nil {
		return err
	}
	before, err := g.survey(ctx)
	if err != nil {
		return err
	}
	if len(before.of(dead...).only(kindCgroup).with(reserveSlice)) == 0 {
		return fmt.Errorf("the orphan has no cgroup in %s, so this proves nothing:%s", reserveSlice, before.of(dead...))
	}

	if err := g.startDaemon(ctx); err != nil {
		return err
	}
	if err := g.awaitGone(ctx, "the orphan", before.marksOf(dead...), kindProcess, kindHelper, kindCgroup, kindMount); err != nil {
		return err
	}
	if err := g.awaitGone(ctx, "anything in reserve.slice", []string{reserveSlice}, kindCgroup); err != nil {
		return err
	}
	if _, err := g.deploy(ctx, service{name: "next", driver: rawExec, port: 8080}); err != nil {
		return err
	}
	deeds := map[string][]string{dead[0].alloc: {"process stopped", "helper stopped", "secrets removed"}}
	if err := g.expectDeeds(ctx, "run", deeds); err != nil {
		return err
	}
	return g.expectSteadyDaemon(ctx)
}
