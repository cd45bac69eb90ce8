package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/hashicorp/nomad/api"
)

const (
	diskName    = "disk.qcow2"
	diskFile    = workDir + "/" + diskName
	consoleFile = workDir + "/console.log"
	monitorFile = workDir + "/monitor.sock"
)

// guest is a virtual machine, whose disk is a throwaway layer over the image.
type guest struct {
	image       string
	accelerator accelerator
	patience    time.Duration
	began       time.Time
	server      *api.Client
	// Both are nil while the power is off.
	qemu, connection *process
}

func newGuest(image string, opts options) (*guest, error) {
	server, err := newServerClient()
	if err != nil {
		return nil, err
	}
	g := &guest{image: image, accelerator: opts.accelerator, patience: opts.patience, began: time.Now(), server: server}
	return g, os.WriteFile(consoleFile, nil, 0o600)
}

func (g *guest) say(format string, args ...any) {
	fmt.Printf("%4.0fs  %s\n", time.Since(g.began).Seconds(), fmt.Sprintf(format, args...))
}

// powerOn starts the guest, with any further arguments for QEMU, and waits until it takes commands.
func (g *guest) powerOn(ctx context.Context, more ...string) error {
	console, err := os.OpenFile(consoleFile, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	defer func() { _ = console.Close() }()

	// The guest has no route out twice over: restrict=on, and QEMU's namespace has only loopback.
	args := slices.Concat([]string{"-ec", `ip link set lo up; exec qemu-system-x86_64 "$@"`, "sh"}, machineArgs(g.image, g.accelerator), more)
	cmd := child(ctx, "sh", args...)
	cmd.SysProcAttr.Cloneflags = syscall.CLONE_NEWNET
	cmd.Stdout, cmd.Stderr = console, console
	if g.qemu, err = start(cmd); err != nil {
		return fmt.Errorf("start QEMU: %w", err)
	}
	if g.accelerator == kvm {
		go killOnKVMFailure(g.qemu)
	}
	return g.await(ctx, "the guest to take commands", func() error { return g.connect(ctx) })
}

// killOnKVMFailure ends a QEMU whose guest has halted, and with it every wait for that guest.
func killOnKVMFailure(qemu *process) {
	for kvmFailure(consoleFile) == nil {
		select {
		case <-qemu.ended:
			return
		case <-time.After(time.Second):
		}
	}
	qemu.kill()
}

func machineArgs(image string, a accelerator) []string {
	return append(a.args(),
		"-smp", "1", "-m", "3G", "-nodefaults", "-display", "none", "-serial", "stdio",
		"-monitor", "unix:"+monitorFile+",server=on,wait=off",
		"-kernel", filepath.Join(image, "kernel"), "-initrd", filepath.Join(image, "initrd"),
		"-append", "root=/dev/vda rw console=ttyS0 quiet mitigations=off norandmaps init_on_alloc=0 tsc=reliable",
		"-drive", "if=virtio,format=qcow2,cache=unsafe,file="+diskFile,
		"-device", "virtio-rng-pci",
		"-nic", "user,model=virtio-net-pci,restrict=on,hostfwd=tcp:127.0.0.1:22-:22",
	)
}

// cutPower kills QEMU. Whatever the guest had not written to its disk is lost.
func (g *guest) cutPower() {
	g.qemu.kill()
	g.connection.kill()
	g.qemu, g.connection = nil, nil
}

// await polls check until it returns nil. If it never does, the error has what check said last.
func (g *guest) await(ctx context.Context, what string, check func() error) error {
	deadline := time.Now().Add(g.patience)
	for {
		began := time.Now()
		err := check()
		if err == nil {
			return nil
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("waited %s for %s: %w", g.patience, what, err)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-g.qemu.ended:
			return fmt.Errorf("wait for %s: QEMU has ended; see the console", what)
		// An emulated guest's clock hardly moves while it is being asked, so it is left alone for as long again.
		case <-time.After(max(2*time.Second, time.Since(began))):
		}
	}
}

// saveLogs writes the console and the journal to a file that outlasts the run.
func (g *guest) saveLogs(ctx context.Context, name string) (string, error) {
	console, err := os.ReadFile(consoleFile)
	if err != nil {
		return "", err
	}
	journal, err := g.run(ctx, "journalctl --no-pager --output=short-precise")
	if err != nil {
		journal = "no journal: " + err.Error()
	}
	path := filepath.Join(cacheDir, name+".log")
	return path, os.WriteFile(path, fmt.Appendf(console, "\n%s\n", journal), 0o644)
}

// process is a child that runs in the background.
type process struct {
	*os.Process
	ended chan struct{}
}

func start(cmd *exec.Cmd) (*process, error) {
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	p := &process{Process: cmd.Process, ended: make(chan struct{})}
	go func() {
		_ = cmd.Wait() // Its output says why it ended.
		close(p.ended)
	}()
	return p, nil
}

// kill returns once the process, if there is one, has ended.
func (p *process) kill() {
	if p != nil {
		_ = p.Kill() // It may have ended already.
		<-p.ended
	}
}
