package main

import (
	"context"
	"regexp"
	"slices"
)

// upgrade installs the working tree's package over the released one, under a running daemon with
// edited settings. The new daemon must take over with those settings, and disturb no task.
func upgrade(ctx context.Context, g *guest) error {
	g.say("installing the package of commit %s", releasedCommit)
	released, err := releasedDeb(ctx)
	if err != nil {
		return err
	}
	if err := g.install(ctx, released); err != nil {
		return err
	}
	if err := g.configure(ctx, "REAPER_GRACE=10s", "REAPER_KEEP=precious", "REAPER_WEB_LISTEN_ADDRESS="+metricsAddress); err != nil {
		return err
	}
	if err := g.startDaemon(ctx); err != nil {
		return err
	}
	services, err := g.deploy(ctx,
		service{name: "precious", driver: docker, port: 8080},
		service{name: "process", driver: rawExec, port: 8081},
		service{name: "web", driver: podman, port: 8082})
	if err != nil {
		return err
	}
	before, err := g.survey(ctx)
	if err != nil {
		return err
	}

	if err := g.upgradePackage(ctx); err != nil {
		return err
	}
	if err := g.configure(ctx, "REAPER_STOP_PROCESSES=false", "REAPER_REMOVE_SECRETS=false"); err != nil {
		return err
	}
	if err := g.expectUntouched(ctx, "the running allocations", before.of(services...).running()); err != nil {
		return err
	}

	// The new daemon removes an orphan, but not what the old settings keep, or what is switched off.
	precious, process, web := services[0], services[1], services[2]
	replacement, err := g.loseState(ctx, []service{web})
	if err != nil {
		return err
	}
	if err := g.awaitGone(ctx, "the orphan", before.marksOf(web), kindContainer, kindHelper, kindRule, kindLease, kindCache); err != nil {
		return err
	}
	if err := g.awaitAnswers(ctx, replacement...); err != nil {
		return err
	}
	err = g.awaitMetrics(ctx, `reaper_containers\{.*reason="keep-pattern"\} [1-9]`,
		`reaper_items\{.*kind="process",reason="switched-off"\} 1`, `reaper_items\{.*kind="secrets",reason="switched-off"\} [1-9]`)
	if err != nil {
		return err
	}
	kept := slices.Concat(before.of(precious, process), before.of(web).only(kindDirectory), before.only(kindMount).with(web.alloc+"/web/secrets"))
	if err := g.expectUntouched(ctx, "what the settings keep", kept); err != nil {
		return err
	}
	return g.expectSteadyDaemon(ctx)
}

func (g *guest) upgradePackage(ctx context.Context) error {
	if err := g.awaitVersion(ctx, releasedVersion); err != nil {
		return err
	}
	const settings = `cd /etc/reaper; stat --format='%a %U' reaper.env; sha256sum reaper.env; systemctl is-enabled reaper`
	before, err := g.run(ctx, settings)
	if err != nil {
		return err
	}
	g.say("upgrading")
	if err := g.install(ctx, currentDeb); err != nil {
		return err
	}
	if err := g.expect(ctx, "the settings, and whether the unit is enabled", before, settings); err != nil {
		return err
	}
	const daemonIsInstalled = `cmp /usr/bin/reaper "/proc/$(systemctl show --value --property=MainPID reaper)/exe"`
	if _, err := g.run(ctx, daemonIsInstalled); err != nil {
		return err
	}
	return g.awaitVersion(ctx, currentVersion)
}

// awaitVersion waits until the daemon is of that version, and has made a complete pass.
func (g *guest) awaitVersion(ctx context.Context, version string) error {
	err := g.awaitMetrics(ctx, `reaper_build_info\{.*\bversion="`+regexp.QuoteMeta(version)+`"`, `reaper_last_success_timestamp_seconds [1-9]`)
	if err == nil {
		g.say("the daemon is version %s, and has made a complete pass", version)
	}
	return err
}
