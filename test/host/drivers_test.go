package host_test

import (
	"strings"
	"testing"
	"time"

	"reaper/internal/testhost"
)

func TestStopsAndUsesOnARealHost(t *testing.T) {
	h := boot(t, testhost.Options{ProcessDrivers: true})

	h.step("a stop is the driver's, and leaves neither a socket nor reserved cores", func(h *host) {
		signalled := testhost.WithLogs(testhost.Task("main", docker, noteSignals+stayUp))
		signalled.KillSignal, signalled.KillTimeout = "SIGUSR1", new(time.Second)
		pinned := deafJob("pinned", testhost.RawExec)
		resources := pinned.TaskGroups[0].Tasks[0].Resources
		resources.CPU, resources.Cores = nil, new(1)
		allocs := h.start(testhost.Job("signalled", signalled), pinned)
		h.awaitSettled(allocs...)
		h.must(h.LoseState(h.ctx, "signalled", "pinned"))
		const unusedSockets = `for s in /tmp/plugin*; do [ ! -S $s ] || grep -q " $s$" /proc/net/unix || echo $s; done`
		before := h.shell(unusedSockets)

		h.sweepLeftovers(complete).expectIn(helperEntries, stoppedAs("forgotten"), allocs...)
		h.expectSignals(allocs[0], "USR1")
		if left := h.remains(allocs[1], "task", "helper", "cgroup"); len(left) > 0 {
			h.t.Fatalf("left: %q", left)
		}
		if after := h.shell(unusedSockets); after != before {
			h.t.Errorf("the sockets that nobody listens on were %q, and are %q", before, after)
		}
		h.start(testhost.Job("next", testhost.ProcessTask("main", testhost.RawExec, testhost.Idle)))
	})

	h.step("a volume or an overlay keeps a directory, and a deep process no other", func(h *host) {
		users := map[string]string{
			"volume on-docker": "docker volume create -o type=none -o o=bind -o device=DATA on-docker; docker create -v on-docker:/v " + testhost.Image,
			"volume on-podman": "podman volume create -o type=none -o o=bind -o device=DATA on-podman; podman create -v on-podman:/v " + testhost.Image,
			"an overlay":       "mkdir -p /opt/o/lower /opt/o/work /opt/o/mnt; mount -t overlay -o lowerdir=/opt/o/lower,upperdir=DATA,workdir=/opt/o/work o /opt/o/mnt",
		}
		plant := func() (alloc, data string) {
			alloc = testhost.NewAllocID()
			data = directoryOf(alloc) + "/alloc/data"
			h.run("mkdir", "-p", data, directoryOf(alloc)+"/alloc/logs")
			return alloc, data
		}
		used := map[string]string{}
		for who, script := range users {
			alloc, data := plant()
			h.shell(strings.ReplaceAll(script, "DATA", data))
			used[who] = alloc
		}
		unused, _ := plant()
		h.run("mkdir", "/run/deep")
		h.background(`cd /run/deep; exec perl -e 'mkdir "deeper" and chdir "deeper" for 1..5000; open F, ">", "/run/deep/there"; sleep' &
until [ -e /run/deep/there ]; do sleep 0.05; done`)

		r := h.sweepEverything(complete)
		r.expectIn(directoryEntries, removed("forgotten"), unused)
		for who, alloc := range used {
			r.expectIn(directoryEntries, kept("in-use"), alloc)
			r.expectFindingSays("leftover-directory", alloc, who)
		}
	})

	h.step("a sweep by hand keeps what the units keep", func(h *host) {
		h.installUnit("reaper.service")
		h.write("/etc/reaper/more.env", "; a comment\nREAPER_KEEP='filed-*'\n")
		h.installUnit("reaper-sweep.service")
		h.must(h.WriteUnit(h.ctx, "reaper-sweep.service.d/keep.conf", []byte("[Service]\nEnvironmentFile=/etc/reaper/more.env\n")))
		h.must(h.WriteUnit(h.ctx, "reaper.service.d/keep.conf", []byte("[Service]\nEnvironment=\"REAPER_KEEP=a db-*\"\nExecStart=\nExecStart=/usr/bin/reaper run --keep flagged-*\n")))
		var keep []string
		for _, task := range []string{"db", "filed", "flagged"} {
			keep = append(keep, h.plant(testhost.Seed{Engine: docker, Task: task, State: "created"}).Name)
		}
		orphan := h.plantAtOnce(docker)
		h.removesOnly([]string{orphan}, func() { h.sweep(complete).expect(kept("keep-pattern"), keep...) })
		doctor, err := h.Exec(h.ctx, "reaper", "doctor")
		h.must(err)
		h.expectText("doctor", doctor.Stdout, "flagged-*", "of reaper.service")
	})

	h.step("the daemon outlives journald, and goes on logging", func(h *host) {
		s := h.startService()
		h.shell("systemctl stop systemd-journald.socket systemd-journald; systemctl start systemd-journald.socket systemd-journald")
		s.reload()
		if pid := h.unitProperty("reaper", "MainPID"); pid != s.pid {
			h.t.Errorf("process %s has become %s", s.pid, pid)
		}
	})
}
