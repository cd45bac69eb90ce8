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

// The one change that takes the client witness out: reaper then believes that the client tracks nothing.
const (
	witnessFile = "internal/observe/witnesses.go"
	witnessLine = "answers[i].Tracked = inventory.FactOf(local.tracked[suspect.ID])"
	mutantLine  = "answers[i].Tracked = inventory.FactOf(false)"
)

// installMutant replaces the host's reaper with a build that has no client witness.
func installMutant(ctx context.Context, host *testhost.Host) error {
	dir, err := os.MkdirTemp("", "reaper-mutant")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	overlay, err := writeOverlay(ctx, dir)
	if err != nil {
		return err
	}
	program := filepath.Join(dir, "reaper")
	build := exec.CommandContext(ctx, "go", "build", "-buildvcs=false", "-overlay", overlay, "-o", program, "reaper/cmd/reaper")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("build the mutant: %w\n%s", err, out)
	}
	return host.CopyFile(ctx, program, "/usr/bin/reaper", 0o755)
}

// writeOverlay writes the changed source into dir, and returns the file for "go build -overlay".
func writeOverlay(ctx context.Context, dir string) (string, error) {
	original, err := testhost.RepoFile(ctx, witnessFile)
	if err != nil {
		return "", err
	}
	source, err := os.ReadFile(original)
	if err != nil {
		return "", err
	}
	changed, err := mutate(string(source))
	if err != nil {
		return "", err
	}
	replacement, overlay := filepath.Join(dir, "mutant.go"), filepath.Join(dir, "overlay.json")
	index, err := json.Marshal(struct{ Replace map[string]string }{map[string]string{original: replacement}})
	return overlay, errors.Join(err, os.WriteFile(replacement, []byte(changed), 0o600), os.WriteFile(overlay, index, 0o600))
}

func mutate(source string) (string, error) {
	if n := strings.Count(source, witnessLine); n != 1 {
		return "", fmt.Errorf("%s has %q %d times, not once; point test/chaos/mutant.go at where the client witness is now", witnessFile, witnessLine, n)
	}
	return strings.Replace(source, witnessLine, mutantLine, 1), nil
}
