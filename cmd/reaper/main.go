// Command reaper removes the containers and networks that Nomad has left behind on a client host.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"reaper/internal/cli"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// After the first signal, a second ends the process at once.
	context.AfterFunc(ctx, stop)
	os.Exit(cli.Run(ctx, os.Args[1:], cli.Environment{Stdout: os.Stdout, Stderr: os.Stderr, Getenv: os.Getenv}))
}
