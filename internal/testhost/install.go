package testhost

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"
)

const (
	cacheDir     = "/var/cache/reaper-testhost"
	systemPodman = "/usr/bin/podman"
)

// tools are the paths, on the machine, of the programs that a host runs in a chosen version.
type tools struct{ nomad, podmanDriver, cniPlugins, podman string }

func installTools(ctx context.Context, opts Options) (t tools, err error) {
	if err := InstallPackages(ctx, missingPackages()...); err != nil {
		return t, err
	}
	if t.nomad, err = condaFile(ctx, "nomad", opts.Nomad, "bin/nomad"); err != nil {
		return t, err
	}
	if t.podmanDriver, err = condaFile(ctx, "nomad-driver-podman", "0.5.2", "bin/nomad-driver-podman"); err != nil {
		return t, err
	}
	if t.cniPlugins, err = condaFile(ctx, "cni-plugins", "1.3.0", "lib/cni"); err != nil {
		return t, err
	}
	t.podman = systemPodman
	if opts.Podman != SystemPodman && opts.Podman != systemPodmanVersion(ctx) {
		t.podman, err = condaFile(ctx, "podman", opts.Podman, "bin/podman")
	}
	return t, err
}

func systemPodmanVersion(ctx context.Context) string {
	out, _ := exec.CommandContext(ctx, systemPodman, "--version").Output() // No answer matches no version.
	return strings.TrimPrefix(strings.TrimSpace(string(out)), "podman version ")
}

// missingPackages goes by programs, so that Docker's own packages can stand in for Debian's.
func missingPackages() []string {
	var missing []string
	for program, pkg := range map[string]string{
		"catatonit": "catatonit", "conmon": "conmon", "dockerd": "docker.io", "fuse-overlayfs": "fuse-overlayfs",
		"ip": "iproute2", "iptables": "iptables", "journalctl": "systemd", "newuidmap": "uidmap",
		"nsenter": "util-linux", "podman": "podman", "runc": "runc", "slirp4netns": "slirp4netns",
	} {
		if !exists("/usr/bin/"+program) && !exists("/usr/sbin/"+program) {
			missing = append(missing, pkg)
		}
	}
	if !isStatic(busybox) {
		missing = append(missing, "busybox-static")
	}
	slices.Sort(missing)
	return missing
}

// InstallPackages installs those of the Debian packages that the machine lacks. Hosts that boot
// afterwards have their programs.
func InstallPackages(ctx context.Context, packages ...string) error {
	if len(packages) == 0 {
		return nil
	}
	return withInstallLock(ctx, func() error {
		missing := slices.DeleteFunc(slices.Clone(packages), func(pkg string) bool {
			status, _ := exec.CommandContext(ctx, "dpkg-query", "-W", "-f", "${db:Status-Status}", pkg).Output()
			return string(status) == "installed"
		})
		if len(missing) == 0 {
			return nil
		}
		if _, err := exec.LookPath("apt-get"); err != nil {
			return fmt.Errorf("no apt-get here: install the equivalents of Debian's %s", strings.Join(missing, ", "))
		}
		slog.Info("installing Debian packages for the test host", "packages", missing)
		if err := runInstaller(ctx, "apt-get", "update"); err != nil {
			return err
		}
		return runInstaller(ctx, "apt-get", append([]string{"install", "--yes", "--no-install-recommends"}, missing...)...)
	})
}

// condaFile returns the path of a file in a conda-forge package, which it installs if need be.
func condaFile(ctx context.Context, pkg, version, file string) (string, error) {
	prefix := filepath.Join(cacheDir, pkg+"-"+version)
	path, complete := filepath.Join(prefix, file), filepath.Join(prefix, ".complete")
	if exists(complete) {
		return path, nil
	}
	return path, withInstallLock(ctx, func() error {
		if exists(complete) {
			return nil
		}
		conda, err := findConda()
		if err != nil {
			return fmt.Errorf("install %s %s: %w", pkg, version, err)
		}
		if err := os.RemoveAll(prefix); err != nil { // An interrupted attempt.
			return err
		}
		slog.Info("installing from conda-forge for the test host", "package", pkg, "version", version)
		err = runInstaller(ctx, conda, "create", "--yes", "--quiet", "--prefix", prefix,
			"--override-channels", "--channel", "conda-forge", pkg+"="+version)
		if err != nil {
			return err
		}
		return os.WriteFile(complete, nil, 0o644)
	})
}

func findConda() (string, error) {
	for _, name := range []string{"micromamba", "mamba", "conda"} {
		if path, err := exec.LookPath(name); err == nil {
			return path, nil
		}
	}
	return "", errors.New("it comes from conda-forge, and root's PATH has no micromamba, mamba or conda. " +
		"micromamba is a single program: follow \"Micromamba Installation\" in the Mamba documentation, " +
		"put it in /usr/local/bin, and run this again")
}

func withInstallLock(ctx context.Context, install func() error) error {
	if err := os.MkdirAll(cacheDir, 0o755); err != nil {
		return err
	}
	lock := flock.New(filepath.Join(cacheDir, ".lock"))
	if _, err := lock.TryLockContext(ctx, 200*time.Millisecond); err != nil {
		return fmt.Errorf("wait for another installation: %w", err)
	}
	return errors.Join(install(), lock.Unlock())
}

func runInstaller(ctx context.Context, name string, args ...string) error {
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.Env = append(os.Environ(), "DEBIAN_FRONTEND=noninteractive")
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", cmd, err, out)
	}
	return nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
