// Package debian gives tests the files of Debian packages without installing them, since
// installing Prometheus would start it on the machine, and installing OpenRC would displace its init.
package debian

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// Unpack returns a directory that holds the files of the packages, without their dependencies.
// It is kept in the user's cache.
func Unpack(ctx context.Context, packages ...string) (_ string, err error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	cache = filepath.Join(cache, "reaper-test")
	root := filepath.Join(cache, strings.Join(packages, "+"))
	if exists(root) {
		return root, nil
	}
	if err := os.MkdirAll(cache, 0o755); err != nil {
		return "", err
	}
	work, err := os.MkdirTemp(cache, "download")
	if err != nil {
		return "", err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(work)) }()

	const script = `apt-get download "$@" || { apt-get update; apt-get download "$@"; }
		for deb in *.deb; do dpkg-deb --extract "$deb" root; done`
	cmd := exec.CommandContext(ctx, "sh", append([]string{"-ec", script, "sh"}, packages...)...)
	cmd.Dir = work
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("unpack Debian's %s: %w\n%s", strings.Join(packages, ", "), err, out)
	}
	// Another test may have got there first.
	if err := os.Rename(filepath.Join(work, "root"), root); err != nil && !exists(root) {
		return "", err
	}
	return root, nil
}

// Promtool returns the path of promtool, which has a package of its own from Debian 13 on.
func Promtool(ctx context.Context) (string, error) {
	const program = "usr/bin/promtool"
	root, err := Unpack(ctx, "prometheus")
	if err == nil && !exists(filepath.Join(root, program)) {
		root, err = Unpack(ctx, "promtool")
	}
	return filepath.Join(root, program), err
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
