// Command vm tests reaper's Debian package and its units in a virtual machine with Debian 13 and
// pure cgroup v2. It needs root. See docs/testing.md.
//
//	go run ./test/vm [-run NAME,...] [-hold]
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

// A scenario gets a new guest in which Nomad is ready and reaper is not yet installed.
type scenario struct {
	name string
	play func(context.Context, *guest) error
}

func scenarios() []scenario {
	return []scenario{
		{"power-cut", powerCut},
		{"upgrade", upgrade},
		{"docker-restart", dockerRestart},
		{"firewall-reload", firewallReload},
		{"state-loss", stateLoss},
		{"reserved-cores", reservedCores},
	}
}

type options struct {
	patience    time.Duration
	hold        bool
	accelerator accelerator
}

func main() {
	opts := options{accelerator: fastestAccelerator()}
	names := flag.String("run", namesOf(scenarios()), "run only the scenarios with these `names`, joined by commas")
	flag.DurationVar(&opts.patience, "patience", 15*time.Minute, "the longest to wait for any one thing in the guest")
	flag.BoolVar(&opts.hold, "hold", false, "after a failure, keep the guest running until interrupted")
	flag.Parse()
	chosen, err := choose(*names)
	switch {
	case flag.NArg() > 0:
		err = fmt.Errorf("unexpected argument %q: name scenarios with -run", flag.Arg(0))
	case opts.patience <= 0:
		err = errors.New("-patience must be more than 0, such as 5m")
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "vm:", err)
		os.Exit(2)
	}
	if err := run(chosen, opts); err != nil {
		fmt.Fprintln(os.Stderr, "vm:", err)
		os.Exit(1)
	}
}

func choose(names string) ([]scenario, error) {
	all := scenarios()
	var chosen []scenario
	for name := range strings.SplitSeq(names, ",") {
		i := slices.IndexFunc(all, func(s scenario) bool { return s.name == strings.TrimSpace(name) })
		if i < 0 {
			return nil, fmt.Errorf("no scenario is called %q: choose from %s", name, namesOf(all))
		}
		chosen = append(chosen, all[i])
	}
	return chosen, nil
}

func namesOf(list []scenario) string {
	var names []string
	for _, s := range list {
		names = append(names, s.name)
	}
	return strings.Join(names, ",")
}

func run(chosen []scenario, opts options) (err error) {
	if os.Geteuid() != 0 {
		return errors.New("building the image and cutting the guest off from the network need root: run this with sudo")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()

	lock, err := claimCache()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(workDir), lock.Unlock()) }()
	image, err := cachedImage(ctx)
	if err != nil {
		return err
	}
	if err := buildCurrentDeb(ctx); err != nil {
		return err
	}
	if err = playAll(ctx, chosen, image, opts); errors.Is(err, errKVM) {
		fmt.Printf("%v\nStarting again under emulation, which is slower.\n", err)
		opts.accelerator = emulation
		err = playAll(ctx, chosen, image, opts)
	}
	return err
}

// playAll goes on after a scenario has failed, unless the fault is KVM's.
func playAll(ctx context.Context, chosen []scenario, image string, opts options) error {
	snapshot, err := cachedSnapshot(ctx, image, opts)
	if err != nil {
		return err
	}
	versions, err := os.ReadFile(filepath.Join(snapshot, versionsName))
	if err != nil {
		return err
	}
	fmt.Printf("\n%s", versions)

	var results []string
	var failed []scenario
	for _, s := range chosen {
		fmt.Printf("\n# %s\n", s.name)
		began, verdict := time.Now(), "ok"
		err := withGuest(ctx, s.name, image, opts, func(g *guest) error {
			if err := g.resume(ctx, snapshot); err != nil {
				return err
			}
			return s.play(ctx, g)
		})
		if errors.Is(err, errKVM) {
			return err
		}
		if err != nil {
			verdict, failed = "FAIL", append(failed, s)
		}
		results = append(results, fmt.Sprintf("%-4s  %-15s  %s", verdict, s.name, time.Since(began).Round(time.Second)))
		if ctx.Err() != nil {
			return errors.New("interrupted")
		}
	}
	fmt.Printf("\n%s\n", strings.Join(results, "\n"))
	if len(failed) > 0 {
		return fmt.Errorf("failed: %s", namesOf(failed))
	}
	return nil
}

// withGuest gives use a guest whose power is off, and reports a failure while the guest still runs.
func withGuest(ctx context.Context, name, image string, opts options, use func(*guest) error) error {
	g, err := newGuest(image, opts)
	if err != nil {
		return err
	}
	defer g.cutPower()
	if err = use(g); err == nil || ctx.Err() != nil {
		return err
	}
	if err := kvmFailure(consoleFile); err != nil {
		return err
	}
	g.say("FAIL: %v", err)
	if path, err := g.saveLogs(ctx, name); err != nil {
		g.say("could not save the logs: %v", err)
	} else {
		g.say("the console and the journal are in %s", path)
	}
	if opts.hold {
		g.say("holding until interrupted. For a shell: ssh %s", strings.Join(sessionArgs(), " "))
		<-ctx.Done()
	}
	return err
}
