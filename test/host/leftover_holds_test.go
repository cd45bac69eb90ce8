package host_test

import (
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"

	"reaper/internal/testhost"
)

// cgroupFile is the file by which a process joins the cgroup that pid is in, in the hierarchy in
// which Nomad tracks tasks.
func (h *host) cgroupFile(pid string) string {
	h.t.Helper()
	cgroups := h.run("cat", "/proc/"+pid+"/cgroup")
	root := "/sys/fs/cgroup/freezer"
	_, rest, isV1 := strings.Cut(cgroups, ":freezer:")
	if !isV1 {
		root = "/sys/fs/cgroup"
		_, rest, _ = strings.Cut(cgroups, "0::")
	}
	cgroup, _, _ := strings.Cut(rest, "\n")
	return root + cgroup + "/cgroup.procs"
}

// One orphan meets each hold in turn. That it goes at the end shows that nothing else held it.
func TestWhatHoldsATaskProcess(t *testing.T) {
	h := boot(t, testhost.Options{ProcessDrivers: true})
	job := deafJob("orphan", testhost.RawExec)
	job.TaskGroups[0].Tasks[0].KillSignal = "SIGUSR1"
	orphan := h.abandon(job)[0]
	live := h.start(deafJob("live", testhost.RawExec))[0]
	h.awaitSettled(orphan, live)
	cgroup := h.cgroupFile(h.pidsOf(orphan, "task")[0])
	expectHeld := func(h *host, r leftoverReport, reason string) {
		r.expectIn(processEntries, kept(reason), orphan)
		for _, array := range []string{helperEntries, secretEntries, directoryEntries} {
			r.expectIn(array, kept("tasks-kept"), orphan)
		}
		h.expectSignals(orphan, "")
	}

	for name, guest := range map[string]struct{ pid, evidence string }{
		"the agent":                   {h.unitProperty("nomad", "MainPID"), "a Nomad agent"},
		"an engine":                   {h.unitProperty("docker", "MainPID"), "engine"},
		"another allocation's task":   {h.pidsOf(live, "task")[0], "another allocation"},
		"another allocation's helper": {h.pidsOf(live, "logmon")[0], "a helper"},
	} {
		h.step(name+" is in its cgroup", func(h *host) {
			h.undo("echo " + guest.pid + " >" + h.cgroupFile(guest.pid))
			h.shell("echo " + guest.pid + " >" + cgroup)
			h.keepsRemains([]string{orphan, live}, func() {
				r := h.sweepEverything(complete)
				expectHeld(h, r, "in-use")
				r.expectFindingSays("leftover-process", orphan, guest.evidence)
			})
		})
	}
	h.step("reaper is in its cgroup", func(h *host) {
		result, err := h.Exec(h.ctx, "sh", "-c", "echo 0 >"+cgroup+"; reaper sweep --json --grace=0s "+strings.Join(everySwitch, " "))
		h.must(err)
		expectHeld(h, h.decodeLeftovers(result), "in-use")
	})
	h.step("the brake", func(h *host) {
		expectHeld(h, h.sweepEverything(complete, "--max-stops=0"), "brake")
	})
	h.step("the daemon has not seen it for the grace", func(h *host) {
		// The task is older than this grace, but the daemon's watch is not.
		age := h.shell("p=" + h.pidsOf(orphan, "task")[0] + `; echo $(($(cut -d. -f1 /proc/uptime) - $(cut -d' ' -f22 /proc/$p/stat) / 100 - 1))`)
		h.undo("rm " + envFile)
		s := h.startService(append(everySetting, "REAPER_GRACE="+age+"s", "REAPER_DRY_RUN=true")...)
		s.awaitMetric(`reaper_items{action="keep",kind="process",reason="unconfirmed"}`, 1)
	})
	h.step("a reader of its output keeps the helpers, and not the task", func(h *host) {
		reader := h.background("exec 5<" + directoryOf(orphan) + "/alloc/logs/.main.stdout.fifo")
		r := h.sweepEverything(complete, "--max-stops=1")
		r.expectIn(processEntries, stoppedAs("forgotten"), orphan)
		r.expectIn(helperEntries, kept("in-use"), orphan)
		r.expectFindingSays("leftover-helpers", orphan, "process "+reader)
		h.expectSignals(orphan, "USR1")
		h.pidsOf(orphan, "logmon")
	})
	h.step("nothing holds it", func(h *host) {
		h.keepsRemains([]string{live}, func() { h.sweepEverything(complete) })
		h.expectNothingLeft(orphan)
		h.expectSignals(live, "")
	})
}

func TestWhatHoldsADirectory(t *testing.T) {
	h := boot(t, testhost.Options{})
	orphan := h.abandon(idle("orphan", docker))[0]
	dir := directoryOf(orphan)
	h.shell("echo hush >" + dir + "/main/secrets/token; echo data >" + dir + "/alloc/data/file; mkdir /opt/mnt /opt/volume; echo data >/opt/volume/file")
	h.sweep(complete, noSecrets)
	expectHeld := func(h *host, reason string, flags ...string) leftoverReport {
		r := h.sweepEverything(complete, append(flags, orphan)...)
		r.expectIn(directoryEntries, kept(reason), orphan)
		h.run("test", "-s", dir+"/alloc/data/file")
		return r
	}
	inOwnMounts := []string{"unshare", "--mount"}

	for name, use := range map[string]func(h *host){
		"a process works there": func(h *host) { h.background("cd " + dir + "/main/secrets") },
		"a file is open":        func(h *host) { h.background("exec 5<" + dir + "/main/secrets/token") },
		"a file is open under another name": func(h *host) {
			h.background("mount --rbind "+testhost.AllocDir+" /opt/mnt; exec 5</opt/mnt/"+orphan+"/main/secrets/token", inOwnMounts...)
		},
		"another namespace has a mount": func(h *host) { h.background("mount --bind "+dir+"/main/secrets /opt/mnt", inOwnMounts...) },
		"a stopped Docker container binds them": func(h *host) {
			h.run("docker", "create", "--name=user", "--volume="+dir+"/main/secrets:/s", testhost.Image)
			h.undo("docker rm user")
		},
		"a stopped Podman container binds them": func(h *host) {
			h.run("podman", "create", "--name=user", "--volume="+dir+"/main/secrets:/s", testhost.Image)
			h.undo("podman rm user")
		},
	} {
		h.step("the secrets: "+name, func(h *host) {
			use(h)
			expectHeld(h, "in-use").expectIn(secretEntries, kept("in-use"), orphan)
			h.run("test", "-s", dir+"/main/secrets/token")
		})
	}
	h.step("a container that binds all of alloc_dir holds nothing, and loses the secrets too", func(h *host) {
		h.run("docker", "run", "--detach", "--init", "--network=none", "--name=shipper", "--volume="+testhost.AllocDir+":/all", testhost.Image, "sleep", "3600")
		token := "/proc/" + h.run("docker", "inspect", "--format={{.State.Pid}}", "shipper") + "/root/all/" + orphan + "/main/secrets/token"
		h.run("test", "-s", token)
		expectHeld(h, "retained", "--remove-dirs-after=1h").expectIn(secretEntries, removed("forgotten"), orphan)
		h.run("test", "!", "-e", token)
	})
	h.step("a process has its root there", func(h *host) {
		h.run("cp", "/bin/busybox", dir+"/main/local/sleep")
		h.run("systemd-run", "--unit=jailed", "chroot", dir+"/main/local", "/sleep", "3600")
		h.undo("systemctl stop jailed")
		h.await("it to start", func() error {
			return unless(h.run("readlink", "/proc/"+h.unitProperty("jailed", "MainPID")+"/root") != "/", "its root is /")
		})
		expectHeld(h, "in-use").expectFindingSays("leftover-directory", orphan, "process "+h.unitProperty("jailed", "MainPID"))
	})
	h.step("a mount that Nomad did not make", func(h *host) {
		h.run("mount", "--bind", "/opt/volume", dir+"/main/local")
		h.undo("umount " + dir + "/main/local")
		expectHeld(h, "foreign-mount").expectFindingSays("foreign-mount", orphan, "/main/local")
		h.run("test", "-s", "/opt/volume/file")
	})
	h.step("a link in place of a directory", func(h *host) {
		alloc := testhost.NewAllocID()
		h.run("ln", "-s", "/opt/volume", directoryOf(alloc))
		h.sweepEverything(complete, alloc)
		h.run("test", "-s", directoryOf(alloc)+"/file")
	})
	h.step("the client tracks an allocation that has ended", func(h *host) {
		ended := h.start(idle("ended", docker))[0]
		h.must(h.StopJob(h.ctx, "ended"))
		h.must(h.AwaitStatus(h.ctx, ended, "stop", "complete"))
		h.sweepEverything(complete, ended)
		h.run("test", "-d", directoryOf(ended)+"/alloc/logs")
	})
	h.step("the wait starts when reaper first finds it idle", func(h *host) {
		h.shell("rm -rf /var/lib/reaper; find " + dir + " -exec touch -d 2001-01-01 {} +; ln -s /opt/volume " + dir + "/alloc/link")
		const wait = 2 * time.Second
		expectHeld(h, "retained", "--remove-dirs-after="+wait.String())
		time.Sleep(wait)
		h.sweepEverything(complete, "--remove-dirs-after="+wait.String(), orphan).expectIn(directoryEntries, removed("forgotten"), orphan)
		h.expectNothingLeft(orphan)
		h.run("test", "-s", "/opt/volume/file")
	})
}

// The receiving client fills a directory that is named for the previous allocation, which has
// ended and which it does not track.
func TestAMigrationInProgress(t *testing.T) {
	h := boot(t, testhost.Options{ProcessDrivers: true})
	h.startSecondAgent()
	job := testhost.Job("store", testhost.ProcessTask("main", testhost.RawExec, testhost.Idle))
	job.TaskGroups[0].EphemeralDisk.Sticky, job.TaskGroups[0].EphemeralDisk.Migrate = new(true), new(true)
	job.Datacenters = []string{secondDatacenter}
	old := h.start(job)[0]
	h.write(secondDataDir+"/alloc/"+old+"/alloc/data/file", "precious")

	h.step("the other agent's task is left alone", func(h *host) {
		h.keepsRemains([]string{old}, func() {
			if r := h.sweepEverything(complete, firstAgent); len(r.arrays[processEntries])+len(r.arrays[helperEntries]) > 0 {
				h.t.Errorf("%+v", r.arrays)
			}
		})
	})
	// Nomad 1.5.6 would keep a sticky disk on its node, whatever the datacenter.
	_, err := h.Server().Nodes().ToggleEligibility(secondNodeID, false, nil)
	h.must(err)
	// The sender is halted before the receiver can ask it for the data.
	h.signal("nomad", "STOP")
	job.Datacenters = []string{"dc1"}
	h.must(h.Submit(h.ctx, job))
	h.must(h.AwaitStatus(h.ctx, old, api.AllocDesiredStatusStop, api.AllocClientStatusComplete))
	h.signal("second", "STOP")
	h.signal("nomad", "CONT")
	next := h.successorOf("store", old)
	h.await("the migration to begin", func() error { return unless(len(h.remains(old, "directory")) > 0, "there is no directory") })

	h.sweepEverything(complete, firstAgent).expectIn(directoryEntries, kept("migrating"), old)
	h.run("test", "-d", directoryOf(old))

	h.signal("second", "CONT")
	h.awaitTask(next, "main", "running")
	h.run("grep", "precious", directoryOf(next)+"/alloc/data/file")
}
