package main

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"time"

	"github.com/hashicorp/nomad/api"

	"reaper/internal/testhost"
	"reaper/test/chaos/oracle"
)

// scene is a part of the opening: a fixed script that brings some of reaper's reasons up whatever the
// seed. Its faults do not count towards the run's.
type scene func(*run, context.Context) error

func opening() []scene {
	return []scene{(*run).slowStop, (*run).strayDirectory, (*run).stuckTask, (*run).lostInterface, (*run).lostRules, (*run).finishedJob, (*run).lostState, (*run).powerCut}
}

// fillSlots is the opening of a run without reaper.
func (r *run) fillSlots(ctx context.Context) error {
	r.jobs.kept = "kept"
	for slot := range slots {
		if err := r.jobs.put(ctx, slot, listening(testhost.Job(fmt.Sprint("first", slot), newListener(slot, docker)), slot)); err != nil {
			return err
		}
	}
	return r.awaitJobs(ctx)
}

// slowStop is the plainest case in which only the client's word protects a task: the server has
// stopped the allocation, and its tasks take their time.
func (r *run) slowStop(ctx context.Context) error {
	r.log.Print("a job stops slowly")
	const script = `trap "" TERM INT; until [ -e $NOMAD_ALLOC_DIR/end ]; do sleep 1; done`
	job := testhost.Job("slow", newTask("container", docker, script), newTask("process", testhost.RawExec, script))
	for _, task := range job.TaskGroups[0].Tasks {
		task.KillTimeout = new(10 * time.Minute)
	}
	id, err := r.host.RunJob(ctx, job)
	if err != nil {
		return err
	}
	if wanted, err := r.oracle.Wanted(); !slices.Contains(wanted, id) {
		return errors.Join(errors.New("the oracle does not see a running allocation in the agent's log; has Nomad's wording changed?"), err)
	}
	if err := r.host.StopJob(ctx, "slow"); err != nil {
		return err
	}
	// Passes as well as time, since a loaded machine is slow to make them.
	for range 3 {
		pause(ctx, grace)
		if err := r.awaitPass(ctx); err != nil {
			return err
		}
	}
	return r.host.WriteFile(ctx, path.Join(testhost.AllocDir, id, "alloc/end"), nil, 0o644)
}

// strayDirectory leaves a directory that no witness knows, with links to the volume and to a wanted
// allocation's directory.
func (r *run) strayDirectory(ctx context.Context) error {
	r.log.Print("a stray directory has links")
	id, err := r.jobs.runIn(ctx, 0, listening(testhost.Job("linked", newListener(0, podman)), 0))
	if err != nil {
		return err
	}
	if err := r.plantDirectory(ctx, oracle.Volume, path.Join(testhost.AllocDir, id)); err != nil {
		return err
	}
	return r.awaitReaper(ctx, "the stray directory to go", func() error {
		if r.hasDirectory(strayID) {
			return errors.New("it is there")
		}
		return nil
	})
}

const strayID = "00000000-0000-4000-8000-000000000000"

func (r *run) plantDirectory(ctx context.Context, links ...string) error {
	const script = `mkdir -p "$0/alloc/logs"; for to; do ln -s "$to" "$0/alloc"; done; mv "$0" ` + testhost.AllocDir + "/" + strayID
	_, err := r.host.Run(ctx, append([]string{"sh", "-ec", script, "/opt/stray"}, links...)...)
	return err
}

// stuckTask kills the last scene's container while its driver sees no exit.
func (r *run) stuckTask(ctx context.Context) error {
	r.log.Print("a task is stuck")
	id, err := r.host.AwaitRunning(ctx, "linked")
	if err != nil {
		return err
	}
	r.host.ShowExits(false)
	defer r.host.ShowExits(true)
	if _, err := r.host.Run(ctx, testhost.Podman.CLI("kill", testhost.TaskName(oracle.Listener(firstPort), id))...); err != nil {
		return err
	}
	return r.awaitChange(ctx, "REAPER_REASON=stuck")
}

// lostInterface restarts Docker under a service.
func (r *run) lostInterface(ctx context.Context) error {
	r.log.Print("a pause container loses its interface")
	// The allocation must outlast a restart so slow that the server gives the node up.
	job := withDisconnect(listening(testhost.Job("repaired", newListener(1, docker)), 1), time.Hour)
	job.TaskGroups[0].Disconnect.Replace = new(false)
	if _, err := r.jobs.runIn(ctx, 1, job); err != nil {
		return err
	}
	if err := r.host.RestartDocker(ctx); err != nil {
		return err
	}
	if err := r.awaitChange(ctx, "REAPER_OUTCOME=repaired"); err != nil {
		return err
	}
	// The task must run again before the mutant's silence means anything.
	return testhost.Await(ctx, "the host to reach the service", func() error {
		_, err := r.host.Get(ctx, testhost.Loopback, firstPort+1)
		return err
	})
}

// lostRules reloads the firewall under the last scenes' services.
func (r *run) lostRules(ctx context.Context) error {
	r.log.Print("the firewall is reloaded")
	if err := r.reloadFirewall(ctx, fault{}); err != nil {
		return err
	}
	return r.settle(ctx)
}

// finishedJob stops the last scene's service. Nomad remembers the namespace that was lost, and so
// leaves the masquerade rules.
func (r *run) finishedJob(ctx context.Context) error {
	r.log.Print("a job ends and leaves things")
	id, err := r.host.AwaitRunning(ctx, "repaired")
	if err != nil {
		return err
	}
	if err := r.host.StopJob(ctx, "repaired"); err != nil {
		return err
	}
	if err := r.awaitChange(ctx, "REAPER_KIND=rules", "REAPER_ALLOC_ID="+id); err != nil {
		return err
	}
	if err := r.plant(ctx, oracle.Listener(firstPort+1), id); err != nil {
		return err
	}
	return r.awaitChange(ctx, "REAPER_KIND=container", "REAPER_ALLOC_ID="+id)
}

// lostState orphans every kind of thing at once, and more running tasks than the brake allows.
func (r *run) lostState(ctx context.Context) error {
	r.log.Print("the client loses its state")
	if err := r.tune(ctx); err != nil {
		return err
	}
	jobs := []*api.Job{
		withStickyDisk(listening(testhost.Job("logged", testhost.WithLogs(newListener(1, docker)), newTask("idle", docker, testhost.Idle)), 1), true),
		withStickyDisk(listening(testhost.Job("sticky", newListener(2, testhost.RawExec), newTask("idle", testhost.Exec, testhost.Idle)), 2), false),
		withDisconnect(listening(testhost.Job("awaited", newListener(3, docker)), 3), time.Hour),
		withVolume(hostListening(testhost.Job("chrooted", newListener(4, testhost.Exec), newTask("idle", testhost.RawExec, testhost.Idle)), 4)),
		r.jobs.keptJob("kept", docker),
	}
	if err := r.orphan(ctx, jobs); err != nil {
		return err
	}
	if err := r.awaitHold(ctx, "brake"); err != nil {
		return err
	}
	if err := r.awaitJobs(ctx); err != nil {
		return err
	}
	return r.settle(ctx)
}

// orphan runs the jobs until the daemon has seen them, and then loses the client's state.
func (r *run) orphan(ctx context.Context, jobs []*api.Job) error {
	for i, job := range jobs {
		if err := r.jobs.put(ctx, i+1, job); err != nil {
			return err
		}
	}
	if err := r.awaitJobs(ctx); err != nil {
		return err
	}
	running := time.Now()
	err := r.awaitReaper(ctx, "a complete pass", func() error {
		if r.oracle.SeenUpTo().Before(running) {
			return errors.New("none has begun and ended")
		}
		return nil
	})
	if err != nil {
		return err
	}
	return r.loseState(ctx, fault{})
}

// powerCut leaves prestart, with only local evidence, the networks of the last scene's jobs and a
// container that the daemon has not got to.
func (r *run) powerCut(ctx context.Context) error {
	r.log.Print("the power is cut")
	if err := r.host.Systemctl(ctx, "stop", "reaper"); err != nil {
		return err
	}
	if err := r.plant(ctx, "left", "00000000-0000-4000-8000-000000000001"); err != nil {
		return err
	}
	return r.reboot(ctx, fault{outage: grace})
}

// plant creates a task's container, as a driver that fails to remove one leaves it.
func (r *run) plant(ctx context.Context, task, allocID string) error {
	_, err := r.host.Run(ctx, testhost.Docker.CLI("create", "--name="+testhost.TaskName(task, allocID), "--label=com.hashicorp.nomad.alloc_id="+allocID,
		"--volume="+path.Join(testhost.AllocDir, allocID, "alloc")+":/alloc", "--network=none", testhost.Image)...)
	return err
}

// awaitJobs waits until the job in every slot runs on the present node.
func (r *run) awaitJobs(ctx context.Context) error {
	return r.awaitReaper(ctx, "every job to run", func() error {
		node, err := r.host.NodeID(ctx)
		if err != nil {
			return err
		}
		allocs, err := r.host.Allocations(ctx)
		for _, job := range r.jobs.jobs {
			if job != nil && !slices.ContainsFunc(allocs, func(a *api.AllocationListStub) bool {
				return a.JobID == *job.ID && a.NodeID == node && a.ClientStatus == api.AllocClientStatusRunning
			}) {
				return errors.Join(fmt.Errorf("job %s does not", *job.ID), err)
			}
		}
		return nil
	})
}

// awaitChange waits until the audit log has an outcome with those fields.
func (r *run) awaitChange(ctx context.Context, fields ...string) error {
	return r.awaitReaper(ctx, fmt.Sprint("a change with ", fields), func() error {
		entries, err := r.host.Run(ctx, append([]string{"journalctl", "--quiet", "REAPER_PHASE=outcome"}, fields...)...)
		if entries == "" {
			pause(ctx, interval/2)
			return errors.Join(errors.New("there is none"), err)
		}
		return nil
	})
}

func (r *run) awaitHold(ctx context.Context, reason string) error {
	return r.awaitReaper(ctx, "the daemon to keep something as "+reason, func() error {
		if seen := r.oracle.Holds(); !slices.Contains(seen, reason) {
			return fmt.Errorf("its reasons are %v", seen)
		}
		return nil
	})
}

// awaitReaper is Await for something that depends on reaper, whose side of the story it logs on failure.
func (r *run) awaitReaper(ctx context.Context, what string, check func() error) error {
	err := testhost.Await(ctx, what, check)
	if err != nil {
		r.explain(ctx)
	}
	return err
}
