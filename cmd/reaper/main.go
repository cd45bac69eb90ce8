// Command reaper removes what Nomad has left behind on a client host, and repairs lost networks.
package main

import (
	"context"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"strings"
	"syscall"

	"github.com/coreos/go-systemd/v22/journal"

	"reaper/internal/cli"
	"reaper/internal/config"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// After the first signal, a second ends the process at once.
	context.AfterFunc(ctx, stop)

	// Go would end the process at a write to a closed stderr, as after journald was stopped. Ignoring
	// the signal instead would be handed down to the CNI plugins.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)

	// Most passes then need no garbage collection. The daemon collects after each pass.
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(400)
	}
	// Nothing reads the samples of allocations, whose table would grow to 1.4 MiB.
	runtime.MemProfileRate = 0
	// The CNI plugins run iptables, which is not on the PATH that cron gives.
	_ = os.Setenv("PATH", strings.TrimPrefix(os.Getenv("PATH")+":/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", ":"))
	variables := map[string]string{}
	for _, entry := range os.Environ() {
		name, value, _ := strings.Cut(entry, "=")
		variables[name] = value
	}
	toJournal, _ := journal.StderrIsJournalStream() // Anything else gets plain lines.
	os.Exit(cli.Run(ctx, os.Args[1:], cli.Environment{
		Stdout: os.Stdout, Stderr: os.Stderr, Variables: variables, StderrIsJournal: toJournal, Services: config.SystemdServices,
	}))
}
