// Command helper does the two parts of a test host's life that need a process of their own.
//
//	helper init DIR      as process 1 of new namespaces: mount the host's files and become systemd
//	helper janitor DIR   clear DIR away once standard input closes, which it does when the owner dies
package main

import (
	"errors"
	"fmt"
	"io"
	"os"

	"reaper/internal/testhost/internal/workdir"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "helper:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	switch {
	case len(args) == 2 && args[0] == "init":
		return becomeSystemd(args[1])
	case len(args) == 2 && args[0] == "janitor":
		_, _ = io.Copy(io.Discard, os.Stdin) // However the pipe ends, the owner has gone.
		return workdir.Clear(args[1])
	default:
		return errors.New("usage: helper init|janitor DIR")
	}
}
