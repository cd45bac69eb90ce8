package main

import (
	"context"
	"fmt"
)

// stateLoss has the agent forget an allocation of every driver. With no settings, the daemon must leave
// only their directories, free their ports for the replacements, and disturb no live allocation. The
// directories must go once it is told to remove them.
func stateLoss(ctx context.Context, g *guest) error {
	if err := g.install(ctx, currentDeb); err != nil {
		return err
	}
	dead, err := g.deploy(ctx, onEveryDriver("web", 8080)...)
	if err != nil {
		return err
	}
	replacements, err := g.loseState(ctx, dead)
	if err != nil {
		return err
	}
	live, err := g.deploy(ctx, onEveryDriver("live", 9080)...)
	if err != nil {
		return err
	}
	g.say("the dead allocations still hold their ports")
	if err := g.awaitAnswers(ctx, dead...); err != nil {
		return err
	}
	before, err := g.survey(ctx)
	if err != nil {
		return err
	}
	for _, s := range append(dead, live...) {
		if err := g.expectEveryKind(s, before.of(s)); err != nil {
			return err
		}
	}

	if err := g.startDaemon(ctx); err != nil {
		return err
	}
	if err := g.awaitDefaultCleanUp(ctx, dead, before); err != nil {
		return err
	}
	if err := g.configure(ctx, "REAPER_REMOVE_DIRS_AFTER=0s"); err != nil {
		return err
	}
	if err := g.awaitGone(ctx, "the dead allocations", before.marksOf(dead...), kindsOf(service{driver: docker})...); err != nil {
		return err
	}
	if err := g.awaitAnswers(ctx, append(replacements, live...)...); err != nil {
		return err
	}
	if err := g.expectUntouched(ctx, "the live allocations", before.of(live...)); err != nil {
		return err
	}
	// A replacement in the guest's own network restarts until its port is free.
	for _, s := range replacements {
		if s.bridged() {
			if err := g.expectUntouched(ctx, "the replacement of "+s.name, before.of(s)); err != nil {
				return err
			}
		}
	}
	deeds := map[string][]string{}
	for _, s := range dead {
		deeds[s.alloc] = cleanUpOf(s)
	}
	if err := g.expectDeeds(ctx, "run", deeds); err != nil {
		return err
	}
	return g.expectSteadyDaemon(ctx)
}

// awaitDefaultCleanUp waits until the dead services have lost their tasks, networks and secrets, and
// checks that they still have their directories.
func (g *guest) awaitDefaultCleanUp(ctx context.Context, dead []service, before survey) error {
	err := g.awaitGone(ctx, "the dead allocations", before.marksOf(dead...),
		kindContainer, kindProcess, kindHelper, kindCgroup, kindRule, kindLease, kindCache)
	if err != nil {
		return err
	}
	var secrets []string
	for _, s := range dead {
		dir := s.alloc + "/web/secrets"
		if len(before.only(kindMount).with(dir)) == 0 {
			return fmt.Errorf("the survey shows no secrets of %s", s.name)
		}
		secrets = append(secrets, dir)
	}
	if err := g.awaitGone(ctx, "their secrets", secrets, kindMount); err != nil {
		return err
	}
	return g.expectUntouched(ctx, "their directories", before.of(dead...).only(kindDirectory))
}

// cleanUpOf lists what the audit log must say of a dead service.
func cleanUpOf(s service) []string {
	// On cgroup v2 Nomad makes a cgroup for a container's task too. It is empty, and goes as a process task does.
	deeds := []string{"process stopped", "helper stopped", "secrets removed", "directory removed"}
	if s.inContainer() {
		deeds = append(deeds, "container stopped", "container removed")
	}
	if s.bridged() {
		deeds = append(deeds, "network released")
	}
	// Without Docker's pause container, the namespace is a file of Nomad's.
	if s.bridged() && s.driver != docker {
		deeds = append(deeds, "network removed")
	}
	return deeds
}

// kindsOf returns the kinds of trace that a running service has.
func kindsOf(s service) []kind {
	kinds := []kind{kindProcess, kindHelper, kindCgroup, kindMount, kindDirectory}
	if s.inContainer() {
		kinds = append(kinds, kindContainer)
	}
	if s.bridged() {
		kinds = append(kinds, kindRule, kindLease, kindCache)
	}
	return kinds
}

// expectEveryKind fails if the survey is blind to a kind, whose absence would later prove nothing.
func (g *guest) expectEveryKind(s service, traces survey) error {
	var counts string
	for _, k := range kindsOf(s) {
		n := len(traces.only(k))
		if n == 0 {
			return fmt.Errorf("the survey shows no %s of %s, only:%s", k, s.name, traces)
		}
		counts += fmt.Sprintf(" %s=%d", k, n)
	}
	g.say("%s has%s", s.name, counts)
	return nil
}
