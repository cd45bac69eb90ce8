package main

import (
	"context"
	"fmt"
	"regexp"
	"strings"
)

// metricsAddress is not the default, so that reaching the daemon shows that it has read reaper.env.
const metricsAddress = "127.0.0.1:4650"

// startDaemon does all that a first installation asks of an operator.
func (g *guest) startDaemon(ctx context.Context) error {
	g.say("systemctl enable --now reaper")
	_, err := g.run(ctx, "systemctl --quiet enable --now reaper")
	return err
}

// configure adds the settings to the installed reaper.env, and has a running daemon read them.
func (g *guest) configure(ctx context.Context, settings ...string) error {
	g.say("setting %s", strings.Join(settings, " "))
	_, err := g.run(ctx, `printf '%s\n' "$@" >>/etc/reaper/reaper.env
		if systemctl --quiet is-active reaper; then systemctl reload reaper; fi`, settings...)
	return err
}

// expectSteadyDaemon fails if the daemon is down, or systemd has had to restart it.
func (g *guest) expectSteadyDaemon(ctx context.Context) error {
	return g.expect(ctx, "the daemon's state and restarts", "active\n0",
		"systemctl show --value --property=ActiveState reaper; systemctl show --value --property=NRestarts reaper")
}

// awaitMetrics waits until each pattern begins a line of the daemon's metrics.
func (g *guest) awaitMetrics(ctx context.Context, patterns ...string) error {
	return g.await(ctx, "the daemon's metrics", func() error {
		page, err := g.run(ctx, `curl --silent --show-error --fail "$1"`, "http://"+metricsAddress+"/metrics")
		if err != nil {
			return err
		}
		for _, pattern := range patterns {
			if !regexp.MustCompile("(?m)^" + pattern).MatchString(page) {
				return fmt.Errorf("no line matches %s", pattern)
			}
		}
		return nil
	})
}
