package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"al.essio.dev/pkg/shellescape"
)

const (
	controlSocket = workDir + "/ssh.sock"
	// serverSocket leads to the HTTP port of the guest's Nomad server.
	serverSocket = workDir + "/nomad.sock"
)

// connect opens the one SSH connection that carries every command, from QEMU's network namespace.
func (g *guest) connect(ctx context.Context) error {
	if err := errors.Join(os.RemoveAll(controlSocket), os.RemoveAll(serverSocket)); err != nil {
		return err
	}
	cmd := child(ctx, "nsenter", fmt.Sprintf("--net=/proc/%d/ns/net", g.qemu.Pid),
		"ssh", "-F", "none", "-N", "-M", "-S", controlSocket, "-L", serverSocket+":127.0.0.1:5646",
		"-i", filepath.Join(g.image, "key"), "-o", "IdentityAgent=none", "-o", "BatchMode=yes", "-o", "ConnectTimeout=60",
		"-o", "StrictHostKeyChecking=no", "-o", "UserKnownHostsFile=/dev/null", "root@127.0.0.1")
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	connection, err := start(cmd)
	if err != nil {
		return err
	}
	for deadline := time.Now().Add(g.patience); time.Now().Before(deadline); {
		select {
		case <-connection.ended:
			return fmt.Errorf("ssh: %s", bytes.TrimSpace(stderr.Bytes()))
		case <-time.After(100 * time.Millisecond):
		}
		if _, err := os.Stat(controlSocket); err == nil {
			g.connection = connection
			return nil
		}
	}
	connection.kill()
	return errors.New("ssh: the login hangs")
}

// sessionArgs are the arguments of an ssh that uses the open connection. The ProxyCommand keeps it
// from making one of its own when that has gone.
func sessionArgs() []string {
	return []string{"-F", "none", "-S", controlSocket, "-o", "ProxyCommand=false", "guest"}
}

// run runs a bash script in the guest, with -e and the arguments, and returns its trimmed output.
func (g *guest) run(ctx context.Context, script string, args ...string) (string, error) {
	return g.feed(ctx, nil, script, args...)
}

// feed is run with standard input.
func (g *guest) feed(ctx context.Context, stdin io.Reader, script string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, g.patience)
	defer cancel()
	remote := shellescape.QuoteCommand(append([]string{"exec", "bash", "-ec", script, "bash"}, args...))
	cmd := child(ctx, "ssh", append(sessionArgs(), remote)...)
	var stdout, stderr bytes.Buffer
	cmd.Stdin, cmd.Stdout, cmd.Stderr = stdin, &stdout, &stderr
	// The connection's process holds the pipes too, and outlives a session that is killed.
	cmd.WaitDelay = 10 * time.Second
	if err := cmd.Run(); err != nil {
		firstLine, _, _ := strings.Cut(script, "\n")
		return "", fmt.Errorf("in the guest, %q: %w: %s", firstLine, errors.Join(ctx.Err(), err), strings.TrimSpace(cmp.Or(stderr.String(), stdout.String())))
	}
	return strings.TrimSpace(stdout.String()), nil
}

// expect fails unless a script prints exactly what is wanted.
func (g *guest) expect(ctx context.Context, what, want, script string, args ...string) error {
	got, err := g.run(ctx, script, args...)
	if err == nil && got != want {
		return fmt.Errorf("%s: got %q, want %q", what, got, want)
	}
	return err
}
