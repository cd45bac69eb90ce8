// Command demo shows reaper at work on a throwaway Nomad host. On a machine that cannot boot one,
// it replays a snapshot.
//
//	go run ./test/demo [-record FILE]
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"syscall"

	"reaper/internal/testhost"
)

func main() {
	record := flag.String("record", "", "save a snapshot of the host, taken before the sweep, in this `file`")
	flag.Parse()
	if flag.NArg() > 0 {
		flag.Usage()
		os.Exit(2)
	}
	if err := run(*record); err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func run(record string) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	options := testhost.Options{Podman: testhost.PodmanForJobs()}
	if obstacle := testhost.Check(ctx, options); obstacle != nil {
		if record != "" {
			return obstacle
		}
		return replay(ctx, obstacle)
	}
	say("Booting a throwaway host with systemd, Docker, Podman and Nomad.")
	host, err := testhost.Boot(ctx, options)
	if err != nil {
		return err
	}
	defer func() {
		say("Tearing the host down.")
		err = errors.Join(err, host.Close())
	}()
	d := &demo{host: host, record: record}
	for _, act := range []func(context.Context) error{d.makeOrphans, d.look, d.sweep, d.restartDocker, d.reloadFirewall} {
		if err := act(ctx); err != nil {
			return err
		}
	}
	return nil
}

func replay(ctx context.Context, obstacle error) error {
	snapshot, err := testhost.RepoFile(ctx, "examples/snapshot.json")
	if err != nil {
		return err
	}
	say(fmt.Sprintf("Replaying a recorded snapshot, since %v.", obstacle))
	cmd := exec.CommandContext(ctx, "go", "run", "reaper/cmd/reaper", "sweep", "--dry-run", "--from", snapshot)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	return cmd.Run()
}

func say(text string) { fmt.Printf("\n# %s\n", text) }
