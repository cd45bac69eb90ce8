package main

import (
	"context"
	"fmt"
	"time"

	"github.com/hashicorp/nomad/api"

	"reaper/internal/testhost"
	"reaper/test/chaos/oracle"
)

// This file has the second client, which shares the host with the one that reaper looks after.

const (
	secondDatacenter = "dc2"
	secondPort       = 8100
)

// secondConfig goes over the first client's. Its Docker driver would take the first's containers for dangling.
const secondConfig = `
name       = "second"
datacenter = "` + secondDatacenter + `"
data_dir   = "/opt/second"
plugin_dir = "/opt/second/plugins"
log_file   = "` + oracle.SecondLog + `"
ports { http = 4656 }
client { options = { "driver.allowlist" = "raw_exec,docker" } }
plugin "docker" {
  config {
    infra_image = "` + testhost.Image + `"
    gc {
      image = false
      dangling_containers { enabled = false }
    }
  }
}
`

const secondUnit = `[Unit]
After=docker.service

[Service]
ExecStart=/usr/local/bin/nomad agent -config /etc/nomad.d -config /etc/second.hcl
Environment=CHECKPOINT_DISABLE=1
KillMode=process
StandardOutput=null
`

// hasSecond is true for every other seed, so that reaper also runs with no word on which agent is meant.
func (o options) hasSecond() bool { return !o.plain && o.seed%2 == 0 }

// updateSecond gives the second client new allocations, and has it stop its old ones slowly.
func (r *run) updateSecond(ctx context.Context) error {
	if !r.hasSecond() {
		return nil
	}
	for i, driver := range []string{docker, testhost.RawExec} {
		task := newTask("other", driver, testhost.Idle)
		task.ShutdownDelay = 4 * grace
		job := testhost.Bridged(testhost.Job("other-"+driver, task), secondPort+i)
		job.Datacenters = []string{secondDatacenter}
		job.SetMeta("version", fmt.Sprint(time.Now().UnixNano()))
		if err := r.host.Submit(ctx, rescheduled(job)); err != nil {
			return err
		}
	}
	return nil
}

func ofSecond(node *api.NodeListStub) bool { return node.Datacenter == secondDatacenter }
