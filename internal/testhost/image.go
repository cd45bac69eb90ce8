package testhost

import (
	"archive/tar"
	"bytes"
	"context"
	"debug/elf"
	"fmt"
	"os"
	"slices"
	"testing/fstest"

	"golang.org/x/sync/errgroup"
)

// Image is in every engine of a host: busybox's common applets, and a default command that idles.
const Image = "localhost/busybox:testhost"

const busybox = "/bin/busybox"

func (h *Host) loadImage(ctx context.Context) error {
	archive, err := imageArchive()
	if err != nil {
		return fmt.Errorf("make the image: %w", err)
	}
	group, ctx := errgroup.WithContext(ctx)
	for _, engine := range h.Engines() {
		group.Go(func() error {
			_, err := h.run(ctx, bytes.NewReader(archive), engine.CLI("import", "--change", `CMD ["/bin/idle"]`, "-", Image))
			return err
		})
	}
	return group.Wait()
}

func imageArchive() ([]byte, error) {
	program, err := os.ReadFile(busybox)
	if err != nil {
		return nil, err
	}
	root := fstest.MapFS{
		"bin":         {Mode: os.ModeDir | 0o755},
		"bin/busybox": {Mode: 0o755, Data: program},
		"bin/idle":    {Mode: 0o755, Data: []byte("#!/bin/sh\n" + Idle + "\n")},
	}
	for _, applet := range []string{"cat", "date", "false", "httpd", "ip", "ls", "mkdir", "rm", "sh", "sleep", "touch", "true", "wget"} {
		root["bin/"+applet] = &fstest.MapFile{Mode: os.ModeSymlink | 0o777, Data: []byte("busybox")}
	}
	var archive bytes.Buffer
	writer := tar.NewWriter(&archive)
	if err := writer.AddFS(root); err != nil {
		return nil, err
	}
	err = writer.Close()
	return archive.Bytes(), err
}

// isStatic reports whether the file is a program that runs in an image with no libraries.
func isStatic(path string) bool {
	program, err := elf.Open(path)
	if err != nil {
		return false
	}
	defer func() { _ = program.Close() }()
	return !slices.ContainsFunc(program.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP })
}
