package main

import (
	"archive/tar"
	"bytes"
	"context"
	"embed"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"

	"reaper/internal/testhost"
)

var (
	//go:embed files/root
	rootFiles embed.FS
	//go:embed files/provision.sh
	provisionScript string
	//go:embed files/versions.sh
	versionsScript string
)

// provision boots a new guest, and makes it a Nomad host with the files of an archive.
func (g *guest) provision(ctx context.Context, archive []byte) error {
	err := runScript(ctx, workDir, `qemu-img create -q -f qcow2 -F raw -b "$1" "$2"`, filepath.Join(g.image, "disk"), diskFile)
	if err != nil {
		return err
	}
	g.say("booting")
	if err := g.powerOn(ctx); err != nil {
		return err
	}
	if err := g.expect(ctx, "the guest's default routes", "", "ip -4 route show default; ip -6 route show default"); err != nil {
		return err
	}
	g.say("starting Nomad")
	if _, err := g.feed(ctx, bytes.NewReader(archive), "tar -C / --extract --touch --no-overwrite-dir"); err != nil {
		return err
	}
	if _, err := g.run(ctx, provisionScript, testhost.Image); err != nil {
		return err
	}
	_, err = g.awaitNode(ctx)
	return err
}

// versions says what the guest runs, and fails unless that includes pure cgroup v2.
func (g *guest) versions(ctx context.Context) (string, error) {
	versions, err := g.run(ctx, versionsScript)
	if err == nil && !strings.Contains(versions, "cgroup2fs, 0 v1 mounts") {
		err = fmt.Errorf("the guest is not on pure cgroup v2:\n%s", versions)
	}
	return versions, err
}

func rootArchive() ([]byte, error) {
	root, err := fs.Sub(rootFiles, "files/root")
	if err != nil {
		return nil, err
	}
	var archive bytes.Buffer
	writer := tar.NewWriter(&archive)
	if err := writer.AddFS(root); err != nil {
		return nil, fmt.Errorf("pack the guest's files: %w", err)
	}
	err = writer.Close()
	return archive.Bytes(), err
}
