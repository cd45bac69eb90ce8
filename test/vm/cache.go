package main

import (
	"context"
	"crypto/sha256"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"github.com/gofrs/flock"

	"reaper/internal/testhost"
)

const (
	cacheDir = "/var/cache/reaper-testhost/vm"
	// workDir holds what lasts for one run.
	workDir = cacheDir + "/run"
)

//go:embed files/build-image.sh
var imageRecipe string

// claimCache keeps other runs out, and empties workDir of what a killed run left.
func claimCache() (*flock.Flock, error) {
	if err := os.MkdirAll(cacheDir, 0o755); err != nil {
		return nil, err
	}
	lock := flock.New(filepath.Join(cacheDir, "lock"))
	locked, err := lock.TryLock()
	if err != nil {
		return nil, err
	}
	if !locked {
		return nil, fmt.Errorf("another run holds %s: wait for it to end", lock.Path())
	}
	if err := errors.Join(os.RemoveAll(workDir), os.Mkdir(workDir, 0o700)); err != nil {
		return nil, errors.Join(err, lock.Unlock())
	}
	return lock, nil
}

// cachedImage returns the directory that holds what files/build-image.sh makes.
func cachedImage(ctx context.Context) (string, error) {
	err := testhost.InstallPackages(ctx, "debian-archive-keyring", "e2fsprogs", "iproute2", "mmdebstrap",
		"openssh-client", "qemu-system-x86", "qemu-utils")
	if err != nil {
		return "", err
	}
	key := sha256.Sum256([]byte(imageRecipe))
	return cached("image", fmt.Sprintf("%x", key[:8]), func(dir string) error {
		fmt.Println("Building the guest's image.")
		if err := runScript(ctx, dir, imageRecipe); err != nil {
			return fmt.Errorf("build the image: %w", err)
		}
		return nil
	})
}

// cached returns the directory name/key of the cache. If it is not there, it replaces those of other
// keys. fill makes its contents elsewhere, so that a build that is cut short is never taken for a whole one.
func cached(name, key string, fill func(dir string) error) (string, error) {
	parent, partial := filepath.Join(cacheDir, name), filepath.Join(workDir, name)
	dir := filepath.Join(parent, key)
	if _, err := os.Stat(dir); err == nil {
		return dir, nil
	}
	if err := errors.Join(os.RemoveAll(parent), os.Mkdir(parent, 0o700), os.Mkdir(partial, 0o700)); err != nil {
		return "", err
	}
	if err := fill(partial); err != nil {
		return "", err
	}
	return dir, os.Rename(partial, dir)
}

// runScript runs a shell script on the machine. It has PID and mount namespaces of its own, so that
// its processes and mounts all go when it is killed.
func runScript(ctx context.Context, dir, script string, args ...string) error {
	cmd := child(ctx, "unshare", append([]string{"--pid", "--kill-child", "--mount-proc", "sh", "-ec", script, "sh"}, args...)...)
	cmd.Dir = dir
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%w\n%s", err, out)
	}
	return nil
}

// child returns a command that the kernel kills when this program ends, however it ends.
func child(ctx context.Context, name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return cmd
}
