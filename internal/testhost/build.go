package testhost

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"

	"reaper/internal/testhost/internal/workdir"
)

// Each program is built once per run, and then held open with no name, so that none is left behind.
var (
	builtHelper = sync.OnceValues(func() (*os.File, error) {
		return buildNameless("reaper/internal/testhost/internal/helper")
	})
	builtReaper = sync.OnceValues(func() (*os.File, error) {
		if path := os.Getenv("TESTHOST_REAPER"); path != "" {
			return os.Open(path)
		}
		return buildNameless("reaper/cmd/reaper")
	})
)

// Build compiles the Go package pkg, as seen from the directory dir, into a static program.
func Build(ctx context.Context, dir, pkg, output string) error {
	cmd := exec.CommandContext(ctx, "go", "build", "-trimpath", "-buildvcs=false", "-o", output, pkg)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "CGO_ENABLED=0")
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("build %s: %w\n%s", pkg, err, out)
	}
	return nil
}

// RepoFile returns the path of a file in this repository, given relative to its root.
func RepoFile(ctx context.Context, name string) (string, error) {
	root, err := exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.Dir}}", "reaper").Output()
	if err != nil {
		return "", fmt.Errorf("find the repository: %w", err)
	}
	return filepath.Join(strings.TrimSpace(string(root)), name), nil
}

func buildNameless(pkg string) (_ *os.File, err error) {
	dir, err := workdir.New()
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, dir.Close()) }()
	output := filepath.Join(dir.Path, "program")
	// Every later host shares the result, so no one caller's context may cancel the build.
	if err := Build(context.Background(), "", pkg, output); err != nil {
		return nil, err
	}
	return os.Open(output)
}

func installProgram(built func() (*os.File, error), path string) error {
	program, err := built()
	if err != nil {
		return err
	}
	// A child forked meanwhile would hold the file open for writing, and running it would then
	// fail with "text file busy".
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o755)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, io.NewSectionReader(program, 0, math.MaxInt64))
	return errors.Join(err, file.Chmod(0o755), file.Close())
}
