package host_test

import (
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"

	"reaper/internal/testhost"
)

const writeData = `echo $NOMAD_ALLOC_ID >$NOMAD_ALLOC_DIR/data/db; `

// storing is a job whose task writes its allocation's ID to alloc/data/db.
func storing(id string, disk api.EphemeralDisk) *api.Job {
	job := testhost.Job(id, testhost.WithLogs(testhost.ProcessTask("main", testhost.RawExec, writeData+testhost.Idle)))
	job.TaskGroups[0].EphemeralDisk.Sticky, job.TaskGroups[0].EphemeralDisk.Migrate = disk.Sticky, disk.Migrate
	return job
}

func (h *host) awaitData(dir, alloc string) {
	h.t.Helper()
	h.await("the data of "+alloc, func() error {
		_, err := h.Run(h.ctx, "grep", alloc, dir+"/alloc/data/db")
		return err
	})
}

func TestNoWantedDataIsLost(t *testing.T) {
	h := boot(t, testhost.Options{ProcessDrivers: true})
	node, err := h.NodeID(h.ctx)
	h.must(err)
	sticky := api.EphemeralDisk{Sticky: new(true)}
	blocked, moved, failing, updated := storing("blocked", sticky), storing("moved", sticky), storing("failing", sticky), storing("updated", sticky)
	blocked.Constrain(api.NewConstraint("${node.unique.id}", "=", node))
	moved.AddDatacenter(secondDatacenter).Constrain(api.NewConstraint("${node.unique.id}", api.ConstraintRegex, node+"|"+secondNodeID))
	failing.TaskGroups[0].Tasks[0] = testhost.ProcessTask("main", testhost.RawExec, "! rm /opt/fail-once || exit 1; "+writeData+testhost.Idle)
	failing.TaskGroups[0].RestartPolicy = &api.RestartPolicy{Attempts: new(0), Mode: new("fail")}
	failing.TaskGroups[0].ReschedulePolicy = &api.ReschedulePolicy{Delay: new(5 * time.Second), DelayFunction: new("constant"), Unlimited: new(true)}
	migrating := storing("migrating", api.EphemeralDisk{Sticky: new(true), Migrate: new(true)})
	migrating.TaskGroups[0].AddTask(testhost.WithLogs(testhost.Task("side", docker, testhost.Idle)))
	allocs := h.start(blocked, moved, failing, updated, testhost.Bridged(migrating, 0), testhost.Bridged(storing("plain", api.EphemeralDisk{}), 0), storing("db", api.EphemeralDisk{}))
	stuck, saved, plain, db := allocs[:4], allocs[4], allocs[5], allocs[6]
	savedDir := testhost.AllocDir + "/reaper-saved/" + saved
	for _, alloc := range allocs {
		h.awaitData(directoryOf(alloc), alloc)
	}
	h.sweep(complete) // Though it may delete no directory, it notes the jobs all the same.
	h.installDropIn()
	h.startSecondAgent()
	h.write(envFile, "REAPER_NOMAD_CONFIG=/etc/nomad.d\nREAPER_KEEP=db\n")
	expectNothingLost := func(h *host) {
		r := h.sweepEverything(complete)
		r.expectIn(directoryEntries, kept("sticky-disk"), allocs[:5]...)
		for _, alloc := range stuck {
			h.run("grep", alloc, directoryOf(alloc)+"/alloc/data/db")
			h.expectText("the finding's command", h.shell(r.expectFindingSays("sticky-disk", alloc, "/alloc/data").Next), "db")
		}
		h.run("grep", saved, savedDir+"/alloc/data/db")
	}

	h.step("the state is lost, and the replacements go their ways", func(h *host) {
		h.must(h.StopJob(h.ctx, "db"))
		h.must(h.AwaitStatus(h.ctx, db, "stop", "complete"))
		h.loseStateBy("touch /opt/fail-once; rm -r " + testhost.StateDir)
		h.running("migrating")
		first := h.running("updated")
		expectNothingLost(h)
		if elsewhere, err := h.Allocation(h.ctx, h.running("moved")); err != nil || elsewhere.NodeID != secondNodeID {
			h.t.Error("the replacement is not on the second client", err)
		}
		updated.SetMeta("version", "2")
		h.must(h.Submit(h.ctx, updated))
		h.must(h.AwaitStatus(h.ctx, first, "stop", "complete"))
		h.running("failing")
		h.run("test", "!", "-e", "/opt/fail-once")
		expectNothingLost(h)
	})
	h.step("all else is cleared, and audited", func(h *host) {
		h.expectNothingLeft(plain)
		h.expectGone(saved)
		for _, alloc := range allocs[:5] {
			if left := h.remains(alloc, "task", "helper", "cgroup", "mount"); len(left) > 0 {
				h.t.Errorf("left of %s: %q", alloc, left)
			}
		}
		h.expectText("the audit log", h.audit(), "saved disk", "removed namespace", "/run/netns/"+plain)
	})
	h.step("the servers forget them", func(h *host) {
		for _, job := range []string{"blocked", "moved", "failing", "updated", "migrating"} {
			h.must(h.StopJob(h.ctx, job))
		}
		h.must(h.Forget(h.ctx, append(allocs[:5:5], db)...))
		expectNothingLost(h)
	})
	h.step("--keep outlasts whatever happens to the notes", func(h *host) {
		expectKept := func(exit int, reason string) leftoverReport {
			r := h.sweepEverything(exit, db)
			r.expectIn(directoryEntries, kept(reason), db)
			h.run("grep", db, directoryOf(db)+"/alloc/data/db")
			return r
		}
		h.shell("mv " + testhost.AllocDir + " /opt/away; reaper sweep; mv /opt/away " + testhost.AllocDir)
		h.reaper(complete, "sweep", "--nomad-config=/etc/nomad.d,/etc/second.hcl", "--remove-dirs-after=1h")
		expectKept(complete, "keep-pattern")
		h.shell("truncate --size=100 /var/lib/reaper/notes.json")
		h.expectText("the error", expectKept(incomplete, "sticky-disk").stderr, "notes.json is damaged")
		h.shell("test -s /var/lib/reaper/notes.json.damaged-*; mv " + directoryOf(db) + "/alloc/data/db " + directoryOf(db) + "/alloc/tmp")
		h.sweepEverything(complete, db).expectIn(directoryEntries, kept("unknown-job"), db)
	})
	h.step("the operator's word deletes a saved disk", func(h *host) {
		h.reaper(complete, "sweep", "--grace=0s", "--force", "--remove-dirs-after", "0", saved)
		h.expectNothingLeft(saved)
		h.run("test", "!", "-e", testhost.AllocDir+"/reaper-saved")
	})
}

// A client that has lost only state.db takes its allocations on again, and repeats their migrations. One that
// fails has Nomad delete the directory under the running task.
func TestALossOfStateDBLosesNoData(t *testing.T) {
	h := boot(t, testhost.Options{ProcessDrivers: true})
	node, err := h.NodeID(h.ctx)
	h.must(err)
	h.startSecondAgent()
	disk := api.EphemeralDisk{Sticky: new(true), Migrate: new(true)}
	on := func(node string) *api.Job {
		job := storing("moved", disk)
		return job.AddDatacenter(secondDatacenter).Constrain(api.NewConstraint("${node.unique.id}", "=", node))
	}
	first := storing("first", disk)
	first.TaskGroups[0].Tasks[0] = testhost.ProcessTask("main", testhost.RawExec, "test -s $NOMAD_ALLOC_DIR/data/db || "+writeData+testhost.Idle)
	allocs := h.start(first, on(secondNodeID))
	h.must(h.Submit(h.ctx, on(node)))
	stayed, moved := allocs[0], h.successorOf("moved", allocs[1])
	h.awaitData(directoryOf(stayed), stayed)
	h.awaitData(directoryOf(moved), moved)
	h.installDropIn()
	h.write(envFile, "REAPER_NOMAD_CONFIG=/etc/nomad.d\n")
	h.sweep(complete, firstAgent)

	h.must(h.StopAgent(h.ctx))
	h.must(h.StartAgent(h.ctx))
	h.run("test", "!", "-e", testhost.AllocDir+"/reaper-saved")
	h.must(h.StopAgent(h.ctx))
	h.run("rm", testhost.StateDir+"/state.db")
	h.must(h.StartAgent(h.ctx))
	savedDir := testhost.AllocDir + "/reaper-saved/" + moved
	h.await("Nomad to make a new, empty directory", func() error {
		_, err := h.Shell(h.ctx, "test ! -L "+directoryOf(moved)+" && test -d "+directoryOf(moved)+"/alloc/data && test ! -e "+directoryOf(moved)+"/alloc/data/db")
		return err
	})
	h.awaitData(savedDir, moved)

	h.step("a replacement gets the data that Nomad still finds", func(h *host) {
		h.follow("unmanaged-task", stayed, firstAgent)
		h.awaitData(directoryOf(h.successorOf("first", stayed)), stayed)
	})
	h.step("the rest is reported, although the client has yet to collect the allocation", func(h *host) {
		h.expectText("the finding", h.follow("unmanaged-task", moved, firstAgent).Evidence, savedDir)
		h.expectText("the finding's command", h.shell(h.awaitFinding("sticky-disk", moved, firstAgent).Next), "db")
		h.sweepEverything(complete, firstAgent).expectIn(directoryEntries, kept("sticky-disk"), moved)
		h.awaitData(savedDir, moved)
		h.reaper(complete, "sweep", firstAgent, "--grace=0s", "--force", "--remove-dirs-after", "0", moved)
		h.run("test", "!", "-e", savedDir)
	})
	h.step("saved data does not hide the secrets in its old place", func(h *host) {
		alloc := h.plantDirectory()
		remade, saved := directoryOf(alloc), testhost.AllocDir+"/reaper-saved/"+alloc
		h.shell("cd " + remade + "; mkdir -p alloc/data main/secrets " + saved + "; echo token >main/secrets/token; cp -a . " + saved + "; echo data >" + saved + "/alloc/data/db")
		for range 2 {
			report := h.sweepEverything(complete, firstAgent)
			report.expectIn(secretEntries, removed("forgotten"), alloc)
			report.expectIn(directoryEntries, kept("sticky-disk"), alloc)
		}
		h.shell("test ! -e " + remade + "/main/secrets/token && test ! -e " + saved + "/main/secrets/token && test -s " + saved + "/alloc/data/db")
		h.expectText("the finding's command", h.shell(h.awaitFinding("sticky-disk", alloc, firstAgent).Next), "db")
	})
}

// plantDirectory makes the directory of an allocation that Nomad has never heard of.
func (h *host) plantDirectory() string {
	h.t.Helper()
	alloc := testhost.NewAllocID()
	h.run("mkdir", "-p", directoryOf(alloc)+"/alloc/logs")
	return alloc
}

func TestWaitsPausesAndNeighbours(t *testing.T) {
	h := boot(t, testhost.Options{ProcessDrivers: true})

	h.step("a use starts the wait again, even on a full disk", func(h *host) {
		h.shell("mkdir -p /var/lib/reaper; mount -t tmpfs -o size=4k full /var/lib/reaper; head -c 4096 /dev/zero >/var/lib/reaper/filler")
		h.undo("umount /var/lib/reaper")
		const wait = 2 * time.Second
		alloc := h.plantDirectory()
		expect := func(want decision) {
			h.sweepEverything(complete, "--remove-dirs-after="+wait.String()).expectIn(directoryEntries, want, alloc)
		}
		expect(kept("retained"))
		h.run("docker", "create", "--name=user", "--volume="+directoryOf(alloc)+"/alloc:/data", testhost.Image)
		expect(kept("in-use"))
		time.Sleep(wait)
		h.run("docker", "rm", "user")
		expect(kept("retained"))
		time.Sleep(wait)
		expect(removed("forgotten"))

		h.sweepEverything(complete)
		h.shell("test -e /run/reaper/notes.json; umount /var/lib/reaper; mount -t tmpfs roomy /var/lib/reaper")
		h.sweepEverything(complete) // It has nothing new to note.
		h.shell("test -e /var/lib/reaper/notes.json && test ! -e /run/reaper/notes.json")
	})
	h.step("a pause ends a deletion, and the rest goes after it", func(h *host) {
		alloc := h.plantDirectory()
		logs := directoryOf(alloc) + "/alloc/logs"
		h.shell("cd " + logs + "; mkdir 0; (cd 0; seq 2000 | xargs touch); for i in $(seq 49); do cp -al 0 $i; done")
		h.background("(while [ $(ls " + logs + " | wc -l) = 50 ]; do sleep 0.01; done; mkdir -p /etc/reaper; touch /etc/reaper/paused) &")
		// Slowed down, it cannot finish before the loop above has had its turn.
		slowly, err := h.Exec(h.ctx, "sh", "-c", `reaper sweep --json --grace=0s --remove-dirs-after=0 & p=$!
			(while kill -STOP $p; do sleep 0.04; kill -CONT $p; sleep 0.02; done) 2>/dev/null & wait $p`)
		h.must(err)
		h.decodeLeftovers(slowly).expectIn(directoryEntries, decision{"remove", "forgotten", "interrupted"}, alloc)
		h.shell("test -d " + logs + "; rm /etc/reaper/paused")
		h.sweepEverything(complete).expectIn(directoryEntries, removed("forgotten"), alloc)
	})
	h.step("a container that a task starts is no task", func(h *host) {
		script := h.shell("command -v podman") + " run -d --network=none --name worker-$NOMAD_ALLOC_ID -v $NOMAD_ALLOC_DIR:/out " + testhost.Image
		task := testhost.ProcessTask("main", testhost.RawExec, script)
		h.must(h.Submit(h.ctx, testhost.Batch("launcher", task)))
		alloc := h.allocationOf("launcher")
		h.must(h.AwaitStatus(h.ctx, alloc, "run", "complete"))
		worker := h.awaitContainer("worker-"+alloc, "running").Name
		h.removesOnly(nil, func() { h.sweep(complete).expect(kept("mismatch"), worker) })
		h.must(h.StopJob(h.ctx, "launcher"))
		h.must(h.Forget(h.ctx, alloc))
		h.removesOnly(nil, func() { h.sweep(complete).expect(kept("mismatch"), worker) })
	})
	h.step("a stranger with a dead allocation's ID in its name keeps no secrets", func(h *host) {
		alloc := h.plantDirectory()
		h.write(directoryOf(alloc)+"/web/secrets/token", "hush")
		h.run("docker", "create", "--name=debug-"+alloc, testhost.Image)
		h.sweepLeftovers(complete).expectIn(secretEntries, removed("forgotten"), alloc)
	})
	h.step("another agent's poststop task waits to retry", func(h *host) {
		h.startSecondAgent()
		after := withHook(testhost.Task("after", docker, "exit 1"), api.TaskLifecycleHookPoststop, false)
		after.RestartPolicy = &api.RestartPolicy{Attempts: new(1), Interval: new(2 * time.Hour), Delay: new(time.Hour)}
		job := testhost.Bridged(testhost.Job("theirs", testhost.Task("main", docker, testhost.Idle), after), 0)
		job.Datacenters = []string{secondDatacenter}
		alloc := h.start(job)[0]
		h.must(h.StopJob(h.ctx, "theirs"))
		h.must(h.AwaitAllocation(h.ctx, alloc, "the first try to fail", func(a *api.Allocation) bool { return a.TaskStates["after"].Restarts > 0 }))
		h.await("its container to go", func() error {
			return unless(!strings.Contains(h.run("docker", "ps", "--all"), "after-"+alloc), "it is there")
		})
		h.changesNothing(func() { h.sweep(complete, firstAgent).expect(kept("other-agent"), alloc) })

		// The second client goes on with it, although it cannot tell the servers so.
		h.signal("second", "STOP")
		h.undo("systemctl kill --signal=CONT second")
		_, _, err := h.Server().Nodes().Purge(secondNodeID, nil)
		h.must(err)
		h.changesNothing(func() { h.sweep(complete, firstAgent).expect(kept("maybe-foreign"), alloc) })
	})
}

func TestHostVolumesAndTheFleetPause(t *testing.T) {
	h := boot(t, testhost.Options{Nomad: testhost.DefaultNomad, ACL: true, AgentConfig: `client { host_volumes_dir = "` + testhost.AllocDir + `" }`})
	policy := h.contribFile("nomad/reaper.policy.hcl")
	token, err := h.NewToken(h.ctx, "reaper", policy)
	h.must(err)
	h.write("/etc/reaper/token", token)

	h.step("a dynamic host volume in alloc_dir stays, whatever it looks like", func(h *host) {
		created, _, err := h.Server().HostVolumes().Create(&api.HostVolumeCreateRequest{Volume: &api.HostVolume{Name: "data", Namespace: "default", PluginID: "mkdir"}}, nil)
		h.must(err)
		volume := created.Volume.ID
		h.write(directoryOf(volume)+"/app/secrets/key", "precious")
		h.sweepEverything(complete).expectIn(directoryEntries, kept("maybe-volume"), volume)
		h.sweepEverything(complete, "--force", volume)
		h.run("test", "-s", directoryOf(volume)+"/app/secrets/key")
	})
	h.step("a pause that was seen holds until it is seen to end, or is lifted", func(h *host) {
		setPolicy := func(rules string) {
			_, err := h.Server().ACLPolicies().Upsert(&api.ACLPolicy{Name: "reaper", Rules: rules}, nil)
			h.must(err)
		}
		blind := strings.Replace(policy, "reaper/paused", "other", 1)
		_, _, err := h.Server().Variables().Create(&api.Variable{Path: "reaper/paused", Items: api.VariableItems{"reason": "test"}}, nil)
		h.must(err)
		orphan := h.plant(testhost.Seed{Engine: docker}).Name
		h.removesOnly(nil, func() {
			h.sweep(complete).expect(kept("paused"), orphan)
			setPolicy(blind)
			h.sweep(complete).expect(kept("paused"), orphan)
			h.must(h.Reboot(h.ctx))
			h.prestart(complete).expect(kept("paused"), orphan)
			h.must(h.StartAgent(h.ctx))
		})
		h.expectText("the table", h.reaper(complete, "sweep").Stdout, "/var/lib/reaper/fleet-paused")
		h.run("mv", "/var/lib/reaper/fleet-paused", "/opt")
		h.removesOnly([]string{orphan}, func() { h.sweep(complete) })

		h.run("mv", "/opt/fleet-paused", "/var/lib/reaper")
		_, err = h.Server().Variables().Delete("reaper/paused", nil)
		h.must(err)
		setPolicy(policy)
		if h.sweep(complete).Paused {
			h.t.Error("it is still paused")
		}
		h.run("test", "!", "-e", "/var/lib/reaper/fleet-paused")
	})
}
