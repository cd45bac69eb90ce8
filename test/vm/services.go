package main

import (
	"context"
	"fmt"
	"time"

	"github.com/hashicorp/nomad/api"

	"reaper/internal/testhost"
)

const (
	docker  = "docker"
	podman  = "podman"
	chroot  = testhost.Exec
	rawExec = testhost.RawExec
)

func drivers() []string { return []string{docker, podman, chroot, rawExec} }

// service is a job with one task, which answers on a port of the guest with its allocation's ID.
// A raw_exec task is in the guest's own network, and the others are in a bridge network.
type service struct {
	name   string
	driver string
	port   int
	// pinned gives the task a core of its own.
	pinned bool
	// alloc is the allocation that ran when the service was last awaited.
	alloc string
}

// onEveryDriver returns a service for each driver, on consecutive ports.
func onEveryDriver(prefix string, firstPort int) []service {
	var services []service
	for i, driver := range drivers() {
		services = append(services, service{name: prefix + "-" + driver, driver: driver, port: firstPort + i})
	}
	return services
}

func (s service) inContainer() bool { return s.driver == docker || s.driver == podman }

func (s service) bridged() bool { return s.driver != rawExec }

// processScript serves on a port, and ends if that is taken. It first leaves a process that has lost
// its parent and its environment, and ignores the polite signals: only the cgroup ties it to the task.
const processScript = `cd $NOMAD_TASK_DIR; echo $NOMAD_ALLOC_ID >index.html
	(trap '' INT TERM HUP; /bin/busybox env -i /bin/busybox setsid /bin/busybox sleep 999999 <&- >&- 2>&- &)
	/bin/busybox httpd -f -p $NOMAD_PORT_http & wait $!`

func (s service) job() *api.Job {
	var job *api.Job
	switch s.driver {
	case docker:
		job = testhost.Web(s.name, testhost.Docker, s.port)
	case podman:
		job = testhost.Web(s.name, testhost.Podman, s.port)
	default:
		job = testhost.Job(s.name, testhost.ProcessTask("web", s.driver, processScript))
		network := &api.NetworkResource{Mode: "host", ReservedPorts: []api.Port{{Label: "http", Value: s.port}}}
		if s.bridged() {
			network.Mode = "bridge"
		}
		job.TaskGroups[0].Networks = []*api.NetworkResource{network}
	}
	group := job.TaskGroups[0]
	testhost.WithLogs(group.Tasks[0])
	if s.pinned {
		resources := group.Tasks[0].Resources
		resources.CPU, resources.Cores = nil, new(1)
	}
	// A task whose port is taken would otherwise keep an emulated guest busy with restarts.
	group.RestartPolicy.Attempts, group.RestartPolicy.Delay = new(50), new(time.Minute)
	if s.bridged() {
		group.RestartPolicy.Delay = new(5 * time.Second)
	}
	return job
}

// deploy runs the services, and returns them with their allocations once those answer.
func (g *guest) deploy(ctx context.Context, services ...service) ([]service, error) {
	for _, s := range services {
		g.say("running the job %s", s.name)
		if _, _, err := g.server.Jobs().Register(s.job(), new(api.WriteOptions).WithContext(ctx)); err != nil {
			return nil, fmt.Errorf("register job %s: %w", s.name, err)
		}
	}
	placed, err := g.awaitAllocations(ctx, services, isRunning)
	if err != nil {
		return nil, err
	}
	return placed, g.awaitAnswers(ctx, placed...)
}

// ask returns what a neighbour gets from a port of the guest.
func (g *guest) ask(ctx context.Context, port int) (string, error) {
	return g.run(ctx, `ip netns exec neighbour curl --silent --show-error --fail --max-time 5 "$1"`,
		fmt.Sprintf("http://192.0.2.1:%d/", port))
}

// awaitAnswers waits until each service's port leads a neighbour to its allocation.
func (g *guest) awaitAnswers(ctx context.Context, services ...service) error {
	for _, s := range services {
		err := g.await(ctx, fmt.Sprintf("%s to answer from allocation %s", s.name, s.alloc), func() error {
			answer, err := g.ask(ctx, s.port)
			if err == nil && answer != s.alloc {
				return fmt.Errorf("the answer is %q", answer)
			}
			return err
		})
		if err != nil {
			return err
		}
		g.say("%s answers a neighbour from allocation %.8s", s.name, s.alloc)
	}
	return nil
}

func (g *guest) stopJob(ctx context.Context, s service) error {
	if _, _, err := g.server.Jobs().Deregister(s.name, false, new(api.WriteOptions).WithContext(ctx)); err != nil {
		return fmt.Errorf("stop job %s: %w", s.name, err)
	}
	return nil
}
