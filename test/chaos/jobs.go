package main

import (
	"fmt"
	"time"

	"github.com/hashicorp/nomad/api"

	"reaper/internal/testhost"
	"reaper/test/chaos/oracle"
)

// This file has the parts that jobs are made of.

// The drivers, besides testhost.RawExec and testhost.Exec.
const (
	docker = string(testhost.Docker)
	podman = string(testhost.Podman)
)

const volumeName = "data"

// prologue gives every task a secret, and a link from its directory to the volume.
const prologue = `cd $NOMAD_TASK_DIR; echo secret >$NOMAD_SECRETS_DIR/key; /bin/busybox ln -sfn ` + oracle.Volume + ` volume; `

func inContainer(driver string) bool { return driver == docker || driver == podman }

func newTask(name, driver, script string) *api.Task {
	if inContainer(driver) {
		return testhost.Task(name, testhost.Engine(driver), prologue+script)
	}
	return testhost.ProcessTask(name, driver, prologue+script)
}

// serve answers on the slot's port with the allocation's ID, as soon as no orphan holds that port.
func serve(slot int) string {
	return fmt.Sprintf(`echo $NOMAD_ALLOC_ID >index.html; while :; do httpd -f -p %d; sleep 1; done & %s`, firstPort+slot, testhost.Idle)
}

// newListener returns a task that the oracle will call. Its job must be given to listening or hostListening.
func newListener(slot int, driver string) *api.Task {
	return newTask(oracle.Listener(firstPort+slot), driver, serve(slot))
}

// listening puts the job in a bridge network, with the slot's port.
func listening(job *api.Job, slot int) *api.Job {
	testhost.Bridged(job, firstPort+slot).TaskGroups[0].Networks[0].ReservedPorts[0].To = firstPort + slot
	return job
}

// hostListening reserves the slot's port for a listener that is not in a container.
func hostListening(job *api.Job, slot int) *api.Job {
	job.TaskGroups[0].Networks = []*api.NetworkResource{{Mode: "host", ReservedPorts: []api.Port{{Label: "http", Value: firstPort + slot}}}}
	return job
}

// withVolume mounts the host's volume in every task whose driver can.
func withVolume(job *api.Job) *api.Job {
	group := job.TaskGroups[0]
	group.Volumes = map[string]*api.VolumeRequest{volumeName: {Name: volumeName, Type: "host", Source: volumeName}}
	for _, task := range group.Tasks {
		if task.Driver != testhost.RawExec {
			task.VolumeMounts = []*api.VolumeMount{{Volume: new(volumeName), Destination: new("/data")}}
		}
	}
	return job
}

// dataPrefix begins the name of each file of data.
const dataPrefix = "written-by-"

// withStickyDisk has each task write a file of data, once, before it does anything else.
// One that cannot goes no further: Nomad runs the poststop task of an allocation that it never set up, without alloc/data.
// It must not fail, or Nomad would restart it for ever, as the job asks.
func withStickyDisk(job *api.Job, migrate bool) *api.Job {
	write := `data=$NOMAD_ALLOC_DIR/data/` + dataPrefix + `$NOMAD_TASK_NAME-$NOMAD_ALLOC_ID; [ -s $data ] || echo $data $RANDOM `
	if migrate {
		write += oracle.Migrates
	}
	for _, task := range job.TaskGroups[0].Tasks {
		if args, ok := task.Config["args"].([]string); ok {
			args[len(args)-1] = write + " >$data || exit 0; " + args[len(args)-1]
		}
	}
	disk := job.TaskGroups[0].EphemeralDisk
	disk.Sticky, disk.Migrate = new(true), new(migrate)
	return job
}

// registered publishes the job's port in Nomad's own catalogue.
func registered(job *api.Job) *api.Job {
	job.TaskGroups[0].Services = []*api.Service{{Name: oracle.Service, Provider: "nomad", PortLabel: "http"}}
	return job
}

func withDisconnect(job *api.Job, lostAfter time.Duration) *api.Job {
	job.TaskGroups[0].Disconnect = &api.DisconnectStrategy{LostAfter: new(lostAfter)}
	return job
}

// rescheduled has a failed allocation replaced soon, however often.
func rescheduled(job *api.Job) *api.Job {
	if *job.Type != api.JobTypeSystem {
		job.TaskGroups[0].ReschedulePolicy = &api.ReschedulePolicy{
			Attempts: new(0), Unlimited: new(true), Delay: new(5 * time.Second), DelayFunction: new("constant"),
		}
	}
	return job
}
