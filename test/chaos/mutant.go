package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"reaper/internal/testhost"
)

// mutant is a build of reaper with one line changed, to show that the oracle can fail.
type mutant struct {
	file, line, changed string
	// scene is the part of every run's opening that catches it.
	scene scene
}

func mutants() map[string]mutant {
	return map[string]mutant{
		// It believes that the client tracks nothing.
		"witness": {
			"internal/observe/witnesses.go", "answers[i].Tracked = inventory.FactOf(local.tracked[suspect.ID])",
			"answers[i].Tracked = inventory.FactOf(false)", (*run).slowStop,
		},
		// It stops a process task on the servers' word alone.
		"processes": {
			"internal/policy/kind_process.go", "Decision { return v.verdict }",
			`Decision { if v.verdict.Wanted { return v.verdict }; return remove(Forgotten, "mutant") }`, (*run).slowStop,
		},
		// It follows the links in a directory that it deletes.
		"directories": {
			"internal/change/tree.go", "err := unix.Unlinkat(d.fd, name, 0)",
			"if fd, err := unix.Openat(d.fd, name, dirFlags, 0); err == nil { emptyTree(context.Background(), fd); closeFD(fd) }; err := unix.Unlinkat(d.fd, name, 0)",
			(*run).strayDirectory,
		},
		// It repairs a network without its routes, so that only the host and the bridge get an answer.
		"repair": {
			"internal/change/static.go", `config.IPAM.Type, config.IPAM.Addresses, config.IPAM.DNS = "static", nil, e.Result.DNS`,
			`config.IPAM.Type, config.IPAM.Addresses, config.IPAM.Routes = "static", nil, nil`, (*run).lostInterface,
		},
	}
}

// install replaces the host's reaper with the mutant.
func (m mutant) install(ctx context.Context, host *testhost.Host) error {
	dir, err := os.MkdirTemp("", "reaper-mutant")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	overlay, err := m.writeOverlay(ctx, dir)
	if err != nil {
		return err
	}
	program := filepath.Join(dir, "reaper")
	build := exec.CommandContext(ctx, "go", "build", "-trimpath", "-buildvcs=false", "-overlay", overlay, "-o", program, "reaper/cmd/reaper")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("build the mutant: %w\n%s", err, out)
	}
	return host.CopyFile(ctx, program, "/usr/bin/reaper", 0o755)
}

// writeOverlay writes the changed source into dir, and returns the file for "go build -overlay".
func (m mutant) writeOverlay(ctx context.Context, dir string) (string, error) {
	original, err := testhost.RepoFile(ctx, m.file)
	if err != nil {
		return "", err
	}
	source, err := os.ReadFile(original)
	if err != nil {
		return "", err
	}
	changed, err := m.mutate(string(source))
	if err != nil {
		return "", err
	}
	replacement, overlay := filepath.Join(dir, "mutant.go"), filepath.Join(dir, "overlay.json")
	index, err := json.Marshal(struct{ Replace map[string]string }{map[string]string{original: replacement}})
	return overlay, errors.Join(err, os.WriteFile(replacement, []byte(changed), 0o600), os.WriteFile(overlay, index, 0o600))
}

func (m mutant) mutate(source string) (string, error) {
	if n := strings.Count(source, m.line); n != 1 {
		return "", fmt.Errorf("%s has %q %d times, not once; point test/chaos/mutant.go at where that code is now", m.file, m.line, n)
	}
	return strings.Replace(source, m.line, m.changed, 1), nil
}
