package testhost

import (
	"fmt"
	"time"

	"github.com/hashicorp/nomad/api"
)

// Scripts for tasks and planted containers. Both end promptly on SIGTERM.
const (
	// Idle does nothing.
	Idle = `trap "exit 0" TERM INT; while :; do sleep 3600 & wait $!; done`
	// Serve answers HTTP on port 80 with the ID of its allocation.
	Serve = `mkdir -p /www; echo $NOMAD_ALLOC_ID >/www/index.html; httpd -h /www; ` + Idle
)

// Task returns a small task that runs a shell script in Image, with the engine's driver.
func Task(name string, engine Engine, script string) *api.Task {
	task := api.NewTask(name, engine.driver()).
		SetConfig("image", Image).
		SetConfig("command", "sh").
		SetConfig("args", []string{"-c", script})
	// The engines' default networks would add attachments that belong to no allocation.
	task.SetConfig("network_mode", "none")
	return small(task)
}

// The drivers that Options.ProcessDrivers turns on.
const (
	RawExec = "raw_exec"
	Exec    = "exec"
)

// ProcessTask returns a small task that runs a script in busybox's shell, with RawExec or Exec.
// Under Exec it runs as nobody, and can write only to /local, /alloc and /tmp.
func ProcessTask(name, driver, script string) *api.Task {
	return small(api.NewTask(name, driver).
		SetConfig("command", busybox).
		SetConfig("args", []string{"sh", "-c", script}))
}

// WithLogs has Nomad collect a task's output, which starts a logmon process, and for Docker a
// docker_logger. A Podman task also needs Options.PodmanLogs. It returns the task.
func WithLogs(task *api.Task) *api.Task {
	task.LogConfig.Disabled = new(false)
	return task
}

func small(task *api.Task) *api.Task {
	task.Resources = &api.Resources{CPU: new(10), MemoryMB: new(64)}
	// Collecting logs costs two copies of Nomad for each task.
	task.LogConfig = &api.LogConfig{Disabled: new(true), MaxFiles: new(1), MaxFileSizeMB: new(1)}
	return task
}

// Job returns a service with one group of the tasks, and no network. Tasks restart after a second,
// and there are no deployments. Callers may change anything before RunJob.
func Job(id string, tasks ...*api.Task) *api.Job {
	group := api.NewTaskGroup(id, 1)
	group.Tasks = tasks
	group.EphemeralDisk = &api.EphemeralDisk{SizeMB: new(10)}
	group.RestartPolicy = &api.RestartPolicy{
		Attempts: new(100), Interval: new(time.Hour), Delay: new(time.Second), Mode: new("delay"),
	}
	group.Update = &api.UpdateStrategy{MaxParallel: new(0)}
	return api.NewServiceJob(id, id, "global", 50).AddDatacenter("dc1").AddTaskGroup(group)
}

// Batch is Job for work that runs once.
func Batch(id string, tasks ...*api.Task) *api.Job {
	job := Job(id, tasks...)
	job.Type, job.TaskGroups[0].Update = new(api.JobTypeBatch), nil
	return job
}

// System is Job for a service that runs on every node.
func System(id string, tasks ...*api.Task) *api.Job {
	job := Job(id, tasks...)
	job.Type, job.TaskGroups[0].Update = new(api.JobTypeSystem), nil
	return job
}

// Bridged puts a job's tasks in a bridge network, and forwards a static port of the host, unless it
// is 0, to their port 80. It returns the job.
func Bridged(job *api.Job, port int) *api.Job {
	network := &api.NetworkResource{Mode: "bridge"}
	if port != 0 {
		network.ReservedPorts = []api.Port{{Label: "http", Value: port, To: 80}}
	}
	group := job.TaskGroups[0]
	group.Networks = []*api.NetworkResource{network}
	for _, task := range group.Tasks {
		delete(task.Config, "network_mode")
	}
	return job
}

// Web returns a bridged service whose task "web" answers on the port with its allocation's ID.
func Web(id string, engine Engine, port int) *api.Job {
	return Bridged(Job(id, Task("web", engine, Serve)), port)
}

// ProcessWeb is Web for RawExec or Exec, in the host's network. The listener is a child of the task.
func ProcessWeb(id, driver string, port int) *api.Job {
	script := fmt.Sprintf(`cd $NOMAD_TASK_DIR; echo $NOMAD_ALLOC_ID >index.html; httpd -f -p %d & %s`, port, Idle)
	job := Job(id, ProcessTask("web", driver, script))
	job.TaskGroups[0].Networks = []*api.NetworkResource{{Mode: "host", ReservedPorts: []api.Port{{Label: "http", Value: port}}}}
	return job
}
