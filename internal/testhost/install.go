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

const cacheDir = "/var/cache/reaper-testhost"

// missingPackages goes by programs, so that Docker's own packages can stand in for Debian's.
func missingPackages() []string {
	var missing []string
	for program, pkg := range map[string]string{
		"catatonit": "catatonit", "conmon": "conmon", "dockerd": "docker.io", "fuse-overlayfs": "fuse-overlayfs",
		"ip": "iproute2", "iptables": "iptables", "journalctl": "systemd", "newuidmap": "uidmap", "nft": "nftables",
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

// condaPackage is one version of a package of conda-forge's.
type condaPackage struct{ name, version string }

func (p condaPackage) prefix() string { return filepath.Join(cacheDir, p.name+"-"+p.version) }

func (p condaPackage) available() bool {
	return exists(filepath.Join(p.prefix(), marker)) || findConda() != ""
}

// file returns the path of a file in an available package, which it installs if need be.
func (p condaPackage) file(ctx context.Context, name string) (string, error) {
	return filepath.Join(p.prefix(), name), installOnce(ctx, p.prefix(), func() error {
		return runInstaller(ctx, findConda(), "create", "--yes", "--quiet", "--prefix", p.prefix(),
			"--override-channels", "--channel", "conda-forge", p.name+"="+p.version)
	})
}

// unpackPackage returns a directory with the etc and usr of a Debian package.
func unpackPackage(ctx context.Context, pkg string) (string, error) {
	const script = `mkdir -p "$0/etc" "$0/usr" && cd "$0" && { apt-get download "$1" || { apt-get update && apt-get download "$1"; }; } &&
		dpkg-deb --fsys-tarfile ./*.deb | tar --extract --transform 's,^\./lib/,./usr/lib/,'`
	dir := filepath.Join(cacheDir, "unpacked-"+pkg)
	return dir, installOnce(ctx, dir, func() error { return runInstaller(ctx, "sh", "-c", script, dir, pkg) })
}

// marker is the file that an installation writes last.
const marker = ".complete"

// installOnce has install fill the directory, unless an earlier call has.
func installOnce(ctx context.Context, dir string, install func() error) error {
	if exists(filepath.Join(dir, marker)) {
		return nil
	}
	return withInstallLock(ctx, func() error {
		if exists(filepath.Join(dir, marker)) {
			return nil
		}
		if err := os.RemoveAll(dir); err != nil { // An interrupted attempt.
			return err
		}
		slog.Info("installing for the test host", "directory", dir)
		if err := install(); err != nil {
			return err
		}
		return os.WriteFile(filepath.Join(dir, marker), nil, 0o644)
	})
}

// findConda returns "" if there is none.
func findConda() string {
	for _, name := range []string{"micromamba", "mamba", "conda"} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	return ""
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
