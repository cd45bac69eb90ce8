package testhost

import (
	"context"
	"fmt"
	"path/filepath"
)

const (
	// debianDockerVersion is what Debian 14 has.
	debianDockerVersion = "28.5.2"
	// sourceDockerVersion is the line of releases that mobyVersion is a snapshot of.
	sourceDockerVersion = "29.6"
	mobyModule          = "github.com/moby/moby/v2"
	mobyVersion         = "v2.0.0-beta.18"
)

func checkDocker(version string) error {
	switch version {
	case SystemDocker, debianDockerVersion, sourceDockerVersion:
		return nil
	}
	return fmt.Errorf("a test host has no Docker %s: choose %s, %s or %s", version, SystemDocker, debianDockerVersion, sourceDockerVersion)
}

// installDocker returns the directories to lay over a host's root, the last on top.
func installDocker(ctx context.Context, version string) ([]string, error) {
	if version == SystemDocker {
		return nil, nil
	}
	debian, err := debianDocker().unpack(ctx)
	if err != nil || version == debianDockerVersion {
		return []string{debian}, err
	}
	// Only the daemon is built. It runs with Debian's containerd, runc and client.
	dir := filepath.Join(cacheDir, "dockerd-from-source-"+mobyVersion)
	return []string{debian, dir}, installOnce(ctx, dir, func() error {
		if err := runInstaller(ctx, "mkdir", "-p", dir+"/etc"); err != nil {
			return err
		}
		return runInstaller(ctx, "env", "GOBIN="+dir+"/usr/sbin", "CGO_ENABLED=0", "go", "install",
			"-ldflags", "-X "+mobyModule+"/dockerversion.Version="+sourceDockerVersion+".0-snapshot", mobyModule+"/cmd/dockerd@"+mobyVersion)
	})
}

// dockerSettingsWithoutIptables is a daemon.json. Docker has nftables rules of its own from version 29.
func dockerSettingsWithoutIptables(version string) string {
	if version == sourceDockerVersion {
		// That back end will not start with forwarding off, unless it is told not to care.
		return `{"firewall-backend": "nftables", "ip-forward": false}`
	}
	return `{"iptables": false, "ip6tables": false}`
}
