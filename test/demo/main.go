// Command demo shows reaper at work on a throwaway Nomad host. It needs root.
//
//	go run ./test/demo [-record FILE]
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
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

	say("Booting a throwaway host with systemd, Docker, Podman and Nomad.")
	host, err := testhost.Boot(ctx, testhost.Options{Podman: testhost.PodmanForJobs()})
	if err != nil {
		return err
	}
	defer func() {
		say("Tearing the host down.")
		err = errors.Join(err, host.Close())
	}()
	d := &demo{host: host, record: record}
	for _, act := range []func(context.Context) error{d.makeOrphans, d.look, d.sweep} {
		if err := act(ctx); err != nil {
			return err
		}
	}
	return nil
}

func say(text string) { fmt.Printf("\n# %s\n", text) }
