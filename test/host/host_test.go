package host_test

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/hashicorp/nomad/api"

	"reaper/internal/testhost"
	"reaper/internal/testhost/hosttest"
)

const (
	docker = testhost.Docker
	podman = testhost.Podman
	// oldNomad has the faults that later versions repair by themselves.
	oldNomad = "1.5.6"
)

// host is a test host whose operations fail the test rather than return errors.
type host struct {
	*testhost.Host
	t   *testing.T
	ctx context.Context
}

// boot makes the test parallel, and gives it a host.
func boot(t *testing.T, opts testhost.Options) *host {
	t.Helper()
	t.Parallel()
	return &host{Host: hosttest.Boot(t, opts), t: t, ctx: t.Context()}
}

// bootForPodmanJobs is boot for tests in which Nomad itself must start Podman tasks.
func bootForPodmanJobs(t *testing.T, opts testhost.Options) *host {
	t.Helper()
	hosttest.Require(t)
	opts.Podman = testhost.PodmanForJobs()
	return boot(t, opts)
}

// step runs a subtest on the same host. Steps run in order, and may build on one another, so once
// the test has failed the later ones fail without running.
func (h *host) step(name string, test func(h *host)) {
	h.t.Helper()
	failed := h.t.Failed()
	h.t.Run(name, func(t *testing.T) {
		if failed {
			t.Fatal("not run, because the test failed before this step")
		}
		test(&host{Host: h.Host, t: t, ctx: t.Context()})
	})
}

func (h *host) must(err error) {
	h.t.Helper()
	if err != nil {
		h.t.Fatal(err)
	}
}

func (h *host) await(what string, check func() error) {
	h.t.Helper()
	var checking sync.Mutex
	err := testhost.Await(h.ctx, what, func() error {
		checking.Lock()
		defer checking.Unlock()
		return check()
	})
	if err != nil {
		// A hung check fails when the test's context ends, and would panic if the test were over by then.
		h.t.Cleanup(func() {
			_ = testhost.Await(context.WithoutCancel(h.ctx), "the check to end", func() error { return unless(checking.TryLock(), "it hangs") })
		})
	}
	h.must(err)
}

func (h *host) run(argv ...string) string {
	h.t.Helper()
	out, err := h.Run(h.ctx, argv...)
	h.must(err)
	return out
}

func (h *host) shell(script string) string {
	h.t.Helper()
	return h.run("sh", "-ec", script)
}

// signal signals the main process of a unit.
func (h *host) signal(unit, name string) {
	h.t.Helper()
	h.must(h.Systemctl(h.ctx, "kill", "--kill-who=main", "--signal="+name, unit))
}

func (h *host) write(path, text string) {
	h.t.Helper()
	h.must(h.WriteFile(h.ctx, path, []byte(text), 0o755))
}

// writeForStep writes a file that is removed again when the step ends.
func (h *host) writeForStep(path, text string) {
	h.t.Helper()
	h.write(path, text)
	h.undo("rm -f " + path)
}

// undo runs a script when the step ends.
func (h *host) undo(script string) {
	h.t.Cleanup(func() {
		_, err := h.Shell(context.WithoutCancel(h.ctx), script)
		h.must(err)
	})
}

// installDropIn installs the file that the project ships. The grace goes, since everything on a
// test host is seconds old.
func (h *host) installDropIn() {
	h.t.Helper()
	const name = "nomad.service.d/reaper.conf"
	text, err := os.ReadFile("../../contrib/systemd/" + name)
	h.must(err)
	h.must(h.WriteUnit(h.ctx, name, text))
	h.write(envFile, "REAPER_GRACE=0s\n")
}

// start runs the jobs, and returns the ID of each one's allocation.
func (h *host) start(jobs ...*api.Job) []string {
	h.t.Helper()
	for _, job := range jobs {
		h.must(h.Submit(h.ctx, job))
	}
	var allocs []string
	for _, job := range jobs {
		allocs = append(allocs, h.running(*job.ID))
	}
	return allocs
}

func (h *host) running(jobID string) string {
	h.t.Helper()
	alloc, err := h.AwaitRunning(h.ctx, jobID)
	h.must(err)
	return alloc
}

// abandon runs the jobs and has the agent lose its state, which leaves their allocations running,
// lost and not replaced.
func (h *host) abandon(jobs ...*api.Job) []string {
	h.t.Helper()
	allocs := h.start(jobs...)
	var ids []string
	for _, job := range jobs {
		ids = append(ids, *job.ID)
	}
	h.must(h.LoseState(h.ctx, ids...))
	return allocs
}

// plant gives the seed an allocation that Nomad has never heard of, unless it has one.
func (h *host) plant(seed testhost.Seed) testhost.Container {
	h.t.Helper()
	if seed.AllocID == "" {
		seed.AllocID = testhost.NewAllocID()
	}
	planted, err := h.Plant(h.ctx, seed)
	h.must(err)
	return planted
}

func (h *host) awaitContainer(name string, states ...string) testhost.Container {
	h.t.Helper()
	container, err := h.AwaitContainer(h.ctx, name, states...)
	h.must(err)
	return container
}

func (h *host) awaitTask(alloc, task, state string) {
	h.t.Helper()
	h.must(h.AwaitAllocation(h.ctx, alloc, "task "+task+" to be "+state, func(a *api.Allocation) bool {
		return a.TaskStates[task] != nil && a.TaskStates[task].State == state
	}))
}

func (h *host) containers() []testhost.Container {
	h.t.Helper()
	containers, err := h.Containers(h.ctx)
	h.must(err)
	return containers
}

func (h *host) traces(alloc string) testhost.Traces {
	h.t.Helper()
	traces, err := h.Traces(h.ctx, alloc)
	h.must(err)
	return traces
}

// removesOnly checks that act removes every container whose name ends in one of the suffixes (an
// allocation's ID, or a whole name), and leaves every other in the state it was in.
func (h *host) removesOnly(suffixes []string, act func()) {
	h.t.Helper()
	want := h.containers()
	for _, suffix := range suffixes {
		count := len(want)
		if want = slices.DeleteFunc(want, func(c testhost.Container) bool { return c.Of(suffix) }); len(want) == count {
			h.t.Fatalf("there is no container of %s to remove, among %v", suffix, want)
		}
	}
	act()
	// Podman calls a container that has ended "stopped", until it has cleaned up after it.
	same := func(now, before testhost.Container) bool {
		if before.State == "stopped" && now.State == "exited" {
			before.State = now.State
		}
		return now == before
	}
	if got := h.containers(); !slices.EqualFunc(got, want, same) {
		h.t.Errorf("containers afterwards (-want +got):\n%s", cmp.Diff(want, got))
	}
}

// changesNothing checks that act leaves the containers, the firewall, the leases and the CNI cache
// as they were.
func (h *host) changesNothing(act func()) {
	h.t.Helper()
	const list = `iptables -S; iptables -t nat -S; find /var/lib/cni /run/cni /run/netns -type f 2>/dev/null | sort`
	before := h.shell(list)
	h.removesOnly(nil, act)
	if diff := cmp.Diff(before, h.shell(list)); diff != "" {
		h.t.Errorf("the network changed (-before +after):\n%s", diff)
	}
}

// expectGone checks that nothing is left of the allocations' containers and networks.
func (h *host) expectGone(allocs ...string) {
	h.t.Helper()
	containers := h.containers()
	for _, alloc := range allocs {
		left := h.traces(alloc).All()
		for _, container := range containers {
			if container.Of(alloc) {
				left = append(left, "container "+container.Name)
			}
		}
		if len(left) > 0 {
			h.t.Errorf("left of %s:\n%s", alloc, strings.Join(left, "\n"))
		}
	}
}

// expectServing checks the port from loopback and from the neighbour.
func (h *host) expectServing(port int, alloc string) {
	h.t.Helper()
	h.must(h.AwaitServing(h.ctx, port, alloc))
}

// expectText checks that the text has each of the words.
func (h *host) expectText(what, text string, words ...string) {
	h.t.Helper()
	for _, word := range words {
		if !strings.Contains(text, word) {
			h.t.Errorf("%s lacks %q:\n%s", what, word, text)
		}
	}
}

// unless turns a condition into a check for await.
func unless(met bool, complaint string) error {
	if met {
		return nil
	}
	return errors.New(complaint)
}

// idle is a job with one task, "main", and no network.
func idle(id string, engine testhost.Engine) *api.Job {
	return testhost.Job(id, testhost.Task("main", engine, testhost.Idle))
}

func withHook(task *api.Task, hook string, sidecar bool) *api.Task {
	task.Lifecycle = &api.TaskLifecycle{Hook: hook, Sidecar: sidecar}
	return task
}

// allocOf takes the allocation's ID from the end of a container's name.
func allocOf(container testhost.Container) string { return container.Name[len(container.Name)-36:] }
