package main

import (
	"context"
	"fmt"
	"regexp"
	"strings"
)

// metricsAddress is not the default, so that reaching the daemon shows that it has read reaper.env.
const metricsAddress = "127.0.0.1:4650"

// startDaemon adds the settings to the installed reaper.env, and starts the shipped unit.
func (g *guest) startDaemon(ctx context.Context, settings ...string) error {
	settings = append(settings, "REAPER_WEB_LISTEN_ADDRESS="+metricsAddress)
	g.say("starting reaper.service with %s", strings.Join(settings, " "))
	_, err := g.run(ctx, `printf '%s\n' "$@" >>/etc/reaper/reaper.env; systemctl --quiet enable --now reaper`, settings...)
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
