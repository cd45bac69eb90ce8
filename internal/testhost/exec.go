package testhost

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"strconv"
	"strings"
	"syscall"
	"time"
)

const searchPath = "/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// Result is how a command ended.
type Result struct {
	Stdout, Stderr string
	// ExitCode is -1 if a signal ended it.
	ExitCode int
}

// Command prepares a command that runs inside the host, as root, in /, with a bare environment.
// Cancelling the context kills it and its children with SIGKILL.
func (h *Host) Command(ctx context.Context, argv ...string) *exec.Cmd {
	sys, err := h.running()
	if err != nil {
		return &exec.Cmd{Path: "nsenter", Err: err}
	}
	enter := []string{"--target", strconv.Itoa(sys.init.Pid), "--mount", "--pid", "--net", "--uts", "--ipc", "--cgroup", "--"}
	cmd := exec.CommandContext(ctx, "nsenter", append(enter, argv...)...)
	cmd.Env = []string{"PATH=" + searchPath, "HOME=/root", "USER=root", "TERM=dumb", "CHECKPOINT_DISABLE=1"}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if sys.scope != nil {
		// Under cgroup v2, Podman can place a container only from within the host's own groups.
		cmd.SysProcAttr.UseCgroupFD, cmd.SysProcAttr.CgroupFD = true, int(sys.scope.Fd())
	}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	cmd.WaitDelay = 10 * time.Second
	return cmd
}

// Exec runs a command inside the host. An exit code other than 0 is a result, not an error.
func (h *Host) Exec(ctx context.Context, argv ...string) (Result, error) {
	return h.exec(ctx, nil, argv)
}

// Run runs a command that must succeed, and returns its output without surrounding white space.
func (h *Host) Run(ctx context.Context, argv ...string) (string, error) { return h.run(ctx, nil, argv) }

// Shell is Run for a shell script, which stops at its first failing command.
func (h *Host) Shell(ctx context.Context, script string) (string, error) {
	return h.Run(ctx, "sh", "-ec", script)
}

// Systemctl runs systemctl inside the host.
func (h *Host) Systemctl(ctx context.Context, args ...string) error {
	_, err := h.Run(ctx, append([]string{"systemctl"}, args...)...)
	return err
}

// WriteFile writes a file inside the host, and the directories that lead to it. The path must be
// under /etc, /usr, /run or a directory that DiskPath knows: the rest is shared with the machine.
func (h *Host) WriteFile(ctx context.Context, name string, data []byte, mode fs.FileMode) error {
	if !private(name) {
		return fmt.Errorf("write %s: the host shares that path with the machine", name)
	}
	_, err := h.run(ctx, bytes.NewReader(data), []string{"install", "-D", "-m", fmt.Sprintf("%o", mode.Perm()), "/dev/stdin", name})
	return err
}

// CopyFile copies a file from the machine into the host, as WriteFile would write it.
func (h *Host) CopyFile(ctx context.Context, from, to string, mode fs.FileMode) error {
	data, err := os.ReadFile(from)
	if err != nil {
		return err
	}
	return h.WriteFile(ctx, to, data, mode)
}

// WriteUnit installs a systemd unit, or a drop-in such as "nomad.service.d/x.conf", and reloads.
func (h *Host) WriteUnit(ctx context.Context, name string, text []byte) error {
	if err := h.WriteFile(ctx, path.Join(UnitDir, name), text, 0o644); err != nil {
		return err
	}
	return h.Systemctl(ctx, "daemon-reload")
}

func private(name string) bool {
	for _, dir := range []string{"/etc/", "/usr/", "/run/", "/opt/", "/root/", "/tmp/", "/var/lib/", "/var/log/"} {
		if strings.HasPrefix(path.Clean(name), dir) {
			return true
		}
	}
	return false
}

func (h *Host) exec(ctx context.Context, stdin io.Reader, argv []string) (Result, error) {
	var stdout, stderr strings.Builder
	cmd := h.Command(ctx, argv...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = stdin, &stdout, &stderr
	err := cmd.Run()
	result := Result{Stdout: stdout.String(), Stderr: stderr.String(), ExitCode: cmd.ProcessState.ExitCode()}
	if _, exited := errors.AsType[*exec.ExitError](err); exited {
		err = ctx.Err()
	}
	if err != nil {
		return result, fmt.Errorf("run %q: %w", argv, err)
	}
	return result, nil
}

func (h *Host) run(ctx context.Context, stdin io.Reader, argv []string) (string, error) {
	result, err := h.exec(ctx, stdin, argv)
	if err == nil && result.ExitCode != 0 {
		err = fmt.Errorf("run %q: exit %d: %s", argv, result.ExitCode, strings.TrimSpace(result.Stderr))
	}
	return strings.TrimSpace(result.Stdout), err
}
