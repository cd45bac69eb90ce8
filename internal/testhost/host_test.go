package testhost_test

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"reaper/internal/testhost"
	"reaper/internal/testhost/hosttest"
)

const ownerVariable = "TESTHOST_DOOMED_OWNER"

// TestKilledOwnerLeavesNothing runs itself again as the owner of a busy host, and kills that owner.
func TestKilledOwnerLeavesNothing(t *testing.T) {
	hosttest.RequireHost(t, testhost.Options{})
	if os.Getenv(ownerVariable) != "" {
		ownHost(t)
		return
	}
	owner := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	owner.Env = append(os.Environ(), ownerVariable+"=1")
	stdout, err := owner.StdoutPipe()
	check(t, err)
	_, err = owner.StdinPipe()
	check(t, err)
	check(t, owner.Start())
	output := bufio.NewReader(stdout)
	line, _ := output.ReadString('\n')
	dir, booted := strings.CutPrefix(strings.TrimSpace(line), "booted ")
	if !booted {
		rest, _ := io.ReadAll(output)
		t.Fatalf("the owner did not boot (%v): %s%s", owner.Wait(), line, rest)
	}
	before := remains(dir)
	check(t, owner.Process.Kill())
	_ = owner.Wait() // It was killed.

	if len(before) < 10 {
		t.Fatalf("a running host shows only as %q", before)
	}
	check(t, testhost.Await(t.Context(), "the host to vanish", func() error {
		if left := remains(dir); len(left) > 0 {
			return fmt.Errorf("left: %q", left)
		}
		return nil
	}))
}

func ownHost(t *testing.T) {
	host := hosttest.Boot(t, testhost.Options{WithoutReaper: true})
	id, err := host.RunJob(t.Context(), testhost.Web("web", testhost.Docker, 8080))
	check(t, err)
	check(t, host.AwaitServing(t.Context(), 8080, id))
	// Under cgroup v1, a paused container outlives SIGKILL.
	_, err = host.Run(t.Context(), "docker", "pause", testhost.TaskName("web", id))
	check(t, err)
	fmt.Println("booted", filepath.Dir(host.DiskPath("/")))
	_, _ = io.Copy(io.Discard, os.Stdin)
}

// remains lists the directory, and the processes and control groups that bear its name.
func remains(dir string) []string {
	name := filepath.Base(dir)
	found, _ := filepath.Glob(dir)
	for depth := range 6 {
		groups, _ := filepath.Glob("/sys/fs/cgroup/" + strings.Repeat("*/", depth) + name)
		found = append(found, groups...)
	}
	for _, pattern := range []string{"/proc/[0-9]*/cgroup", "/proc/[0-9]*/cmdline"} {
		files, _ := filepath.Glob(pattern)
		for _, file := range files {
			if text, _ := os.ReadFile(file); strings.Contains(string(text), name) {
				found = append(found, file)
			}
		}
	}
	return found
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
