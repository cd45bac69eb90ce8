package main

import (
	"context"
	"fmt"
	"os"
	"strings"

	"reaper/internal/testhost"
)

const (
	apiPort  = 8080
	shopPort = 8081
)

// demo is the host, and the allocations that ought to answer on its ports.
type demo struct {
	host      *testhost.Host
	record    string
	api, shop string
}

func (d *demo) makeOrphans(ctx context.Context) (err error) {
	// Everything here is seconds old, and the default grace would keep it for a minute.
	if err := d.host.WriteFile(ctx, "/etc/reaper/reaper.env", []byte("REAPER_GRACE=0s\n"), 0o644); err != nil {
		return err
	}
	mailerEngine := testhost.Podman
	if obstacle := testhost.CheckPodmanDriver(); obstacle != nil {
		mailerEngine = testhost.Docker
		say(fmt.Sprintf("Running two jobs, shop and mailer, both on Docker, since %v.", obstacle))
	} else {
		say("Running two jobs: shop on Docker, and mailer on Podman.")
	}
	if _, err := d.host.RunJob(ctx, testhost.Web("shop", testhost.Docker, shopPort)); err != nil {
		return err
	}
	if _, err := d.host.RunJob(ctx, testhost.Job("mailer", testhost.Task("worker", mailerEngine, testhost.Idle))); err != nil {
		return err
	}
	say("The agent dies and loses its state; mailer is stopped meanwhile. Nomad starts shop again, and a new job, api.")
	if err := d.host.LoseState(ctx, "mailer"); err != nil {
		return err
	}
	if d.shop, err = d.host.AwaitRunning(ctx, "shop"); err != nil {
		return err
	}
	if d.api, err = d.host.RunJob(ctx, testhost.Web("api", testhost.Docker, apiPort)); err != nil {
		return err
	}
	if _, err := d.host.Run(ctx, "docker", "run", "--detach", "--network=none", "--name=backup", testhost.Image); err != nil {
		return err
	}
	say("The old containers still run, and the old shop still takes the new one's traffic.")
	return d.showPorts(ctx)
}

func (d *demo) look(ctx context.Context) error {
	if d.record != "" {
		snapshot, err := d.host.Run(ctx, "reaper", "snapshot")
		if err != nil {
			return err
		}
		if err := os.WriteFile(d.record, []byte(snapshot+"\n"), 0o644); err != nil {
			return err
		}
	}
	say("A dry run explains what is left over, and changes nothing. (reaper.env sets the grace to 0s.)")
	return d.show(ctx, "reaper", "sweep", "--dry-run")
}

func (d *demo) sweep(ctx context.Context) error {
	say("A sweep removes the orphans, and releases their network. A switch lets it take their directories too.")
	if err := d.show(ctx, "reaper", "sweep", "--remove-dirs-after", "0"); err != nil {
		return err
	}
	if err := d.awaitServices(ctx); err != nil {
		return err
	}
	say("The live job still answers, and the new shop has its port.")
	return d.showPorts(ctx)
}

func (d *demo) restartDocker(ctx context.Context) error {
	say("Docker restarts, as in every upgrade. Nomad starts the tasks again and calls them running, but their ports are dead.")
	fmt.Println("$ systemctl restart docker")
	if err := d.host.RestartDocker(ctx, d.api, d.shop); err != nil {
		return err
	}
	return d.repair(ctx)
}

func (d *demo) reloadFirewall(ctx context.Context) error {
	say("The firewall is reloaded, which takes the allocations' rules with it. Nomad notices nothing.")
	if err := d.show(ctx, "nft", "flush", "ruleset"); err != nil {
		return err
	}
	return d.repair(ctx)
}

func (d *demo) repair(ctx context.Context) error {
	for _, s := range d.services() {
		if answer, err := d.host.Get(ctx, testhost.Neighbour, s.port); err == nil {
			return fmt.Errorf("port %d should be dead, but %s answers", s.port, answer)
		}
		fmt.Printf("%-4s  port %d does not answer\n", s.job, s.port)
	}
	say("A repair puts each network back in place. It stops nothing, and only reads from Nomad.")
	if err := d.show(ctx, "reaper", "sweep"); err != nil {
		return err
	}
	if err := d.awaitServices(ctx); err != nil {
		return err
	}
	say("The same allocations answer again.")
	return d.showPorts(ctx)
}

// service is a job, and the allocation that ought to answer on its port.
type service struct {
	job, alloc string
	port       int
}

func (d *demo) services() []service {
	return []service{{"api", d.api, apiPort}, {"shop", d.shop, shopPort}}
}

func (d *demo) awaitServices(ctx context.Context) error {
	for _, s := range d.services() {
		if err := d.host.AwaitServing(ctx, s.port, s.alloc); err != nil {
			return err
		}
	}
	return nil
}

// show runs a command in the host, as if typed there.
func (d *demo) show(ctx context.Context, argv ...string) error {
	fmt.Println("$", strings.Join(argv, " "))
	cmd := d.host.Command(ctx, argv...)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("%s: %w", strings.Join(argv, " "), err)
	}
	return nil
}

func (d *demo) showPorts(ctx context.Context) error {
	for _, service := range d.services() {
		var answer string
		err := testhost.Await(ctx, service.job+" to answer", func() (err error) {
			answer, err = d.host.Get(ctx, testhost.Neighbour, service.port)
			return err
		})
		if err != nil {
			return err
		}
		verdict := "the live allocation"
		if answer != service.alloc {
			verdict = "an orphan"
		}
		fmt.Printf("%-4s  port %d is answered by %.8s, %s\n", service.job, service.port, answer, verdict)
	}
	return nil
}
