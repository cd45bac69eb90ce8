package testhost_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/hashicorp/nomad/api"

	"reaper/internal/testhost"
	"reaper/internal/testhost/hosttest"
)

func TestEveryDriverRunsATaskAndCollectsItsLogs(t *testing.T) {
	host := hosttest.Boot(t, testhost.Options{
		WithoutReaper: true, ProcessDrivers: true, PodmanLogs: true, Podman: testhost.PodmanForJobs(),
	})
	const script = "echo hello; " + testhost.Idle
	for _, task := range []*api.Task{
		testhost.ProcessTask("raw", testhost.RawExec, script), testhost.ProcessTask("chroot", testhost.Exec, script),
		testhost.Task("docker", testhost.Docker, script), testhost.Task("podman", testhost.Podman, script),
	} {
		t.Run(task.Name, func(t *testing.T) {
			if task.Driver == "podman" {
				hosttest.Require(t)
			}
			id, err := host.RunJob(t.Context(), testhost.Job(task.Name, testhost.WithLogs(task)))
			check(t, err)
			check(t, testhost.Await(t.Context(), "the task's output", func() error {
				log, err := os.ReadFile(host.DiskPath(testhost.AllocDir + "/" + id + "/alloc/logs/" + task.Name + ".stdout.0"))
				if !strings.Contains(string(log), "hello") {
					return fmt.Errorf("its log has %q, %w", log, err)
				}
				return nil
			}))
		})
	}
	for i, driver := range []string{testhost.RawExec, testhost.Exec} {
		id, err := host.RunJob(t.Context(), testhost.ProcessWeb("web-"+driver, driver, 8080+i))
		check(t, err)
		check(t, host.AwaitServing(t.Context(), 8080+i, id))
	}
	_, err := host.RunJob(t.Context(), testhost.System("system", testhost.ProcessTask("main", testhost.RawExec, testhost.Idle)))
	check(t, err)
	commands, err := host.Shell(t.Context(), `cat /proc/[0-9]*/cmdline 2>/dev/null | tr '\0' ' '`)
	check(t, err)
	for _, helper := range []string{"nomad logmon", "nomad docker_logger", "nomad executor"} {
		if !strings.Contains(commands, helper) {
			t.Errorf("no %q runs among: %s", helper, commands)
		}
	}
	_, err = host.Shell(t.Context(), "for plugin in ptp static tuning; do CNI_COMMAND=VERSION "+testhost.CNIPath+"/$plugin; done")
	check(t, err)
}
