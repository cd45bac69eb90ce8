// Package sandbox runs a test in process, mount, network and cgroup namespaces of its own. Code that
// signals and unmounts then sees only what the test made, even when a guard is broken.
package sandbox

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"reaper/internal/host"
)

const dirVariable = "REAPER_TEST_SANDBOX"

// Box is a small host with nothing on it but the test.
type Box struct {
	T testing.TB
	// Dir is for the test's own files, and holds AllocDir.
	Dir, AllocDir string
	Scope         host.Scope
	Hierarchy     host.Hierarchy
	// never is a pipe that nothing is written to. Reading it keeps a shell waiting with no child.
	never *os.File
}

// Run runs the test in a sandbox with cgroup v2. It must be all that the test does.
func Run(t *testing.T, test func(*Box)) { run(t, true, test) }

// RunV1 is Run with cgroup v1, where the machine has it.
func RunV1(t *testing.T, test func(*Box)) {
	if _, err := os.Stat(host.CgroupRoot + "/freezer"); err != nil {
		t.Skip("this machine has no cgroup v1")
	}
	run(t, false, test)
}

// RunBoth runs the test with each version of cgroups.
func RunBoth(t *testing.T, test func(*Box)) {
	t.Run("v1", func(t *testing.T) { RunV1(t, test) })
	t.Run("v2", func(t *testing.T) { Run(t, test) })
}

func run(t *testing.T, v2 bool, test func(*Box)) {
	if os.Geteuid() != 0 {
		t.Skip("namespaces need root")
	}
	if dir := os.Getenv(dirVariable); dir != "" {
		test(furnish(t, dir, v2))
		return
	}
	dir, err := os.MkdirTemp("", "reaper-sandbox-") //nolint:usetesting // Other users must be able to enter it.
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	script := ""
	for _, root := range []string{"", "/unified", "/freezer"} {
		hierarchy, name := host.Hierarchy{Root: host.CgroupRoot + root}, "/"+filepath.Base(dir)
		if _, err := os.Stat(hierarchy.Root + "/cgroup.procs"); err != nil {
			continue
		}
		script += "mkdir " + hierarchy.Root + name + "; echo $$ >" + hierarchy.Root + name + "/cgroup.procs; "
		t.Cleanup(func() {
			subtree, _ := hierarchy.Subtree(name)
			for _, cgroup := range subtree {
				_ = unix.Rmdir(hierarchy.Root + cgroup)
			}
		})
	}
	// A shell is process 1, so that the test is an ordinary process, as reaper is.
	script += `exec unshare --cgroup --net --pid --mount-proc --kill-child sh -c '"$@"; exit $?' sh "$@"`
	only := "^" + strings.ReplaceAll(regexp.QuoteMeta(t.Name()), "/", "$/^") + "$"
	cmd := exec.CommandContext(t.Context(), "sh", "-ec", script, "sh", os.Args[0], "-test.v", "-test.timeout=1m", "-test.run="+only)
	cmd.Env = []string{dirVariable + "=" + dir, "PATH=" + os.Getenv("PATH"), "GORACE=atexit_sleep_ms=0"}
	if output, err := cmd.CombinedOutput(); err != nil || !bytes.Contains(output, []byte("--- PASS: "+t.Name()+" ")) {
		t.Fatalf("in the sandbox: %v\n%s", err, output)
	}
}

func furnish(t *testing.T, dir string, v2 bool) *Box {
	b := &Box{T: t, Dir: dir, AllocDir: dir + "/data/alloc"}
	b.Scope = host.Scope{AllocDirs: []string{b.AllocDir}}
	b.Must(os.Chmod(dir, 0o755))
	b.Must(os.MkdirAll(b.AllocDir, 0o755))
	// As on a host, mounts reach the namespaces that are made later. They were cut off from the machine's.
	b.Must(unix.Mount("", "/", "", unix.MS_REC|unix.MS_SHARED, ""))
	b.Tmpfs(host.CgroupRoot)
	unified := host.CgroupRoot
	if !v2 {
		unified += "/unified"
		b.Mkdir(unified, host.CgroupRoot+"/freezer")
		b.Must(unix.Mount("cgroup", host.CgroupRoot+"/freezer", "cgroup", 0, "freezer"))
	}
	b.Must(unix.Mount("cgroup2", unified, "cgroup2", 0, ""))
	b.Hierarchy = host.Host{}.Hierarchy()
	never, writer, err := os.Pipe()
	b.Must(err)
	b.never = never
	t.Cleanup(func() {
		// The sandbox cannot end while it has a frozen process.
		subtree, _ := b.Hierarchy.Subtree("")
		for _, cgroup := range subtree {
			_ = os.WriteFile(b.Hierarchy.Root+cgroup+"/freezer.state", []byte("THAWED"), 0o600)
		}
		_ = writer.Close()
	})
	return b
}

// Must ends the test on an error.
func (b *Box) Must(err error) {
	b.T.Helper()
	if err != nil {
		b.T.Fatal(err)
	}
}

// Await polls until the condition holds.
func (b *Box) Await(what string, holds func() bool) {
	b.T.Helper()
	for deadline := time.Now().Add(20 * time.Second); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			b.T.Fatalf("gave up waiting for %s", what)
		}
	}
}
