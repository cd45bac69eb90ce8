package main

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"time"
)

const (
	snapshotTag  = "ready"
	versionsName = "versions"
)

// cachedSnapshot returns a directory with the disk and the memory of a guest in which Nomad is ready,
// and with that guest's versions. Under emulation it takes minutes to get there, and seconds to resume.
func cachedSnapshot(ctx context.Context, image string, opts options) (string, error) {
	archive, err := rootArchive()
	if err != nil {
		return "", err
	}
	qemu, err := child(ctx, "qemu-system-x86_64", "--version").Output()
	if err != nil {
		return "", fmt.Errorf("ask QEMU for its version: %w", err)
	}
	key := sha256.Sum256(fmt.Append(archive, provisionScript, versionsScript, machineArgs(image, opts.accelerator), qemu))
	// Each accelerator has its own, so that an attempt with KVM does not evict the one that took minutes.
	return cached("snapshot-"+string(opts.accelerator), fmt.Sprintf("%x", key[:8]), func(dir string) error {
		fmt.Println("Preparing a guest.")
		return withGuest(ctx, "prepare", image, opts, func(g *guest) error {
			if err := g.provision(ctx, archive); err != nil {
				return err
			}
			versions, err := g.versions(ctx)
			if err != nil {
				return err
			}
			if err := g.suspend(ctx); err != nil {
				return fmt.Errorf("save the guest: %w", err)
			}
			return errors.Join(os.WriteFile(filepath.Join(dir, versionsName), []byte(versions+"\n"), 0o600),
				os.Rename(diskFile, filepath.Join(dir, diskName)))
		})
	})
}

// suspend saves the guest's memory in its disk, and ends QEMU.
func (g *guest) suspend(ctx context.Context) error {
	g.connection.kill()
	monitor, err := new(net.Dialer).DialContext(ctx, "unix", monitorFile)
	if err != nil {
		return err
	}
	defer func() { _ = monitor.Close() }()
	if err := monitor.SetDeadline(time.Now().Add(g.patience)); err != nil {
		return err
	}
	if _, err := fmt.Fprintf(monitor, "savevm %s\nquit\n", snapshotTag); err != nil {
		return err
	}
	said, err := io.ReadAll(monitor)
	if err != nil {
		return err
	}
	<-g.qemu.ended
	// The monitor has no exit status.
	if err := runScript(ctx, workDir, `qemu-img snapshot -l "$1" | grep -w "$2"`, diskFile, snapshotTag); err != nil {
		return fmt.Errorf("the disk has no snapshot (%w), and QEMU said %q", err, said)
	}
	return nil
}

// resume starts the guest from a copy of the snapshot. Its clock goes on from when that was made.
func (g *guest) resume(ctx context.Context, snapshot string) error {
	if err := runScript(ctx, snapshot, `cp "$1" "$2"`, diskName, diskFile); err != nil {
		return err
	}
	if err := g.powerOn(ctx, "-loadvm", snapshotTag); err != nil {
		return err
	}
	_, err := g.awaitNode(ctx)
	return err
}
