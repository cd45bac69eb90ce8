package change

import (
	"os"
	"os/exec"
	"syscall"
	"testing"
)

// inOwnNamespaces reports whether the test is running in PID, network and mount namespaces of its
// own. If it is not, it runs the test again in such. As in a systemd sandbox, the mounts of the test
// are not those of process 1.
func inOwnNamespaces(t *testing.T) bool {
	t.Helper()
	const marker = "REAPER_TEST_IN_OWN_NAMESPACES"
	if os.Getenv(marker) != "" {
		return true
	}
	if os.Geteuid() != 0 && os.Getenv("CI") != "true" {
		t.Skip("making namespaces needs root")
	}
	const script = `mount --make-rprivate / && mount -t proc proc /proc && unshare --mount "$@"; exit $?`
	again := exec.CommandContext(t.Context(), "sh", "-c", script, "sh", os.Args[0], "-test.run=^"+t.Name()+"$")
	again.Env = append(os.Environ(), marker+"=1")
	again.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWPID | syscall.CLONE_NEWNET | syscall.CLONE_NEWNS}
	if output, err := again.CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, output)
	}
	return false
}
