package host_test

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"

	"reaper/internal/testhost"
)

// awaitFinding waits for a finding about the allocation, or about the host if alloc is empty.
func (h *host) awaitFinding(code, alloc string, flags ...string) (found finding) {
	h.t.Helper()
	h.await("the finding "+code, func() error {
		all := h.sweep(complete, append(flags, stuckSoon)...).Findings
		i := slices.IndexFunc(all, func(f finding) bool { return f.Code == code && f.AllocID == alloc })
		if i < 0 {
			return fmt.Errorf("there are only %+v", all)
		}
		found = all[i]
		return nil
	})
	return found
}

// follow waits for a finding, runs the command that it prints, and waits for the finding to end.
func (h *host) follow(code, alloc string, flags ...string) finding {
	h.t.Helper()
	found := h.awaitFinding(code, alloc, flags...)
	// Nomad exits with 2 if it cannot place everything at once.
	h.shell("export REAPER_GRACE=0s; " + found.Next + " || test $? = 2")
	h.await("the end of "+code, func() error {
		all := h.sweep(complete, append(flags, stuckSoon)...).Findings
		return unless(!slices.ContainsFunc(all, func(f finding) bool { return f.Code == code && f.AllocID == alloc }), fmt.Sprint(all))
	})
	return found
}

// published is a system job with a native service on a dynamic port, whose name the client has to interpolate.
func published(id string) *api.Job {
	task := testhost.Task("web", docker, testhost.Serve)
	task.Services = []*api.Service{{Name: "${NOMAD_JOB_NAME}-web", Provider: "nomad", PortLabel: "http"}}
	job := testhost.Bridged(testhost.System(id, task), 0)
	job.TaskGroups[0].Networks[0].DynamicPorts = []api.Port{{Label: "http", To: 80}}
	return job
}

// expectPublished waits until the service has just that allocation's row, or none, and its address answers.
func (h *host) expectPublished(job, alloc string) {
	h.t.Helper()
	h.await("the rows of "+job, func() error {
		rows, _, err := h.Server().Services().Get(job+"-web", nil)
		h.must(err)
		var allocs []string
		for _, row := range rows {
			allocs = append(allocs, row.AllocID)
		}
		if strings.Join(allocs, " ") != alloc {
			return fmt.Errorf("they are of %q", allocs)
		}
		for _, row := range rows {
			h.expectServing(row.Port, alloc)
		}
		return nil
	})
}

// purgeUnseen purges the job while the agent is down, and has the servers forget the allocation.
func (h *host) purgeUnseen(job, alloc string) {
	h.t.Helper()
	h.must(h.StopAgent(h.ctx))
	_, _, err := h.Server().Jobs().Deregister(job, true, nil)
	h.must(err)
	h.must(h.Forget(h.ctx, alloc))
	h.must(h.StartAgent(h.ctx))
}

func TestOutcomes(t *testing.T) {
	t.Parallel()
	for _, version := range []string{testhost.DefaultNomad, oldNomad} {
		t.Run(version, func(t *testing.T) {
			h := boot(t, testhost.Options{Nomad: version, ProcessDrivers: true})
			h.step("ordinary life raises no finding", ordinaryLife)
			h.step("a helper has died", helpersDie)
			h.step("a system job has failed, and been collected", func(h *host) {
				job := testhost.Bridged(testhost.System("agent", testhost.Task("web", docker, testhost.Serve)), 8081)
				job.TaskGroups[0].RestartPolicy = &api.RestartPolicy{Attempts: new(0), Mode: new("fail")}
				job.TaskGroups[0].Update = &api.UpdateStrategy{MaxParallel: new(0)} // The end of a deployment would evaluate the job.
				alloc := h.start(job)[0]
				h.run("docker", "kill", "web-"+alloc)
				h.awaitFinding("system-job-down", alloc)
				h.must(h.Forget(h.ctx, alloc))
				h.follow("system-job-down", alloc)
				h.expectServing(8081, h.running("agent"))
				h.must(h.StopJob(h.ctx, "agent"))
			})
			h.step("only state.db is lost", stateFileIsLost)
			h.step("a registration outlives its allocation", func(h *host) {
				alloc := h.start(published("stale"))[0]
				h.expectPublished("stale", alloc)
				h.sweep(complete)
				if version == oldNomad { // It forgets no allocation that it calls running, and its servers never delete a row for one.
					h.must(h.StopAgent(h.ctx))
					h.must(h.StopJob(h.ctx, "stale"))
					h.run("rm", testhost.StateDir+"/state.db")
					h.must(h.StartAgent(h.ctx))
				} else {
					h.purgeUnseen("stale", alloc)
				}
				h.follow("stale-registration", alloc)
				h.expectPublished("stale", "")
			})
			h.step("the state is lost under jobs that may reconnect", copiesAreLeft)
			h.step("a replacement waits for a node that will not return", replacementWaits)
			h.step("the host retires", retires)
		})
	}
}

func ordinaryLife(h *host) {
	s := h.startService("REAPER_GRACE=3s", "REAPER_STUCK_AFTER=5s")
	web := published("web")
	web.Type, web.TaskGroups[0].Update = new(api.JobTypeService), &api.UpdateStrategy{Canary: new(1), AutoPromote: new(true), MinHealthyTime: new(100 * time.Millisecond)}
	testhost.WithLogs(web.TaskGroups[0].Tasks[0])
	static := testhost.Web("static", docker, 8090)
	system, moved := published("system"), testhost.System("moved", testhost.WithLogs(testhost.ProcessTask("main", testhost.RawExec, testhost.Idle)))
	first := h.start(web, static, system, moved)
	h.must(h.Submit(h.ctx, testhost.Batch("batch", testhost.WithLogs(testhost.Task("main", docker, "true")))))
	moved.Constrain(api.NewConstraint("${node.class}", "=", "another"))
	for _, job := range []*api.Job{web, static, system, moved} {
		job.TaskGroups[0].Tasks[0].Env = map[string]string{"VERSION": "2"}
		h.must(h.Submit(h.ctx, job))
	}
	for _, alloc := range first {
		h.must(h.AwaitStatus(h.ctx, alloc, "stop", "complete"))
	}
	h.expectPublished("web", h.running("web"))
	h.expectServing(8090, h.running("static"))
	time.Sleep(6 * time.Second)
	s.awaitPasses(2, "complete") // Nomad 1.5 can leave a pause container even here.
	h.reaper(complete, "sweep", "--dry-run", "--check", "--fail-on-findings")
	h.run("nomad", "node", "drain", "-self", "-enable", "-yes")
	for _, job := range []string{"web", "static", "system", "moved", "batch"} {
		h.must(h.StopJob(h.ctx, job))
	}
	h.run("nomad", "node", "drain", "-self", "-disable", "-yes")
	time.Sleep(6 * time.Second)
	s.awaitPasses(2, "complete")
	if raised := s.logged("finding"); len(raised) > 0 {
		h.t.Errorf("findings: %s", h.shell("journalctl -o cat -p warning _PID="+s.pid))
	}
	h.undo("rm " + envFile)
}

func helpersDie(h *host) {
	talker := testhost.WithLogs(testhost.Task("main", docker, `trap "exit 0" TERM INT; while :; do echo line; sleep 0.2; done`))
	alloc := h.start(testhost.Job("talker", talker))[0]
	for _, helper := range []string{"docker_logger", "logmon"} {
		h.await(helper, func() error { return unless(len(h.remains(alloc, "helper")) == 2, "it does not run") })
		h.run("kill", "-KILL", h.pidsOf(alloc, helper)[0])
		h.expectText("the finding", h.follow("logs-lost", alloc).Evidence, helper)
		log := "cat " + directoryOf(alloc) + "/alloc/logs/main.stdout.* | wc -l"
		before := h.shell(log)
		h.await("the log to grow", func() error { return unless(h.shell(log) != before, "it does not") })
	}
	h.must(h.StopJob(h.ctx, "talker"))
}

func stateFileIsLost(h *host) {
	allocs := h.start(deafJob("once", testhost.RawExec), deafJob("twice", testhost.RawExec), idle("gone", docker))
	h.must(h.StopAgent(h.ctx))
	h.run("rm", testhost.StateDir+"/state.db")
	h.must(h.StartAgent(h.ctx))
	expectReplaced := func(job, alloc, evidence string) {
		h.expectText("the finding", h.follow("unmanaged-task", alloc).Evidence, evidence)
		h.awaitTask(h.successorOf(job, alloc), "main", "running")
		h.await("the old copy to end", func() error {
			h.sweep(complete)
			return unless(len(h.remains(alloc, "task")) == 0, "it runs")
		})
	}
	expectReplaced("once", allocs[0], "lost hold")
	h.run("docker", "rm", "--force", "main-"+allocs[2])
	h.follow("container-missing", allocs[2])
	h.awaitTask(h.successorOf("gone", allocs[2]), "main", "running")
	h.must(h.StopAgent(h.ctx))
	h.must(h.StartAgent(h.ctx))
	h.await("a second executor", func() error { return unless(len(h.pidsOf(allocs[1], "executor")) == 2, "there is none") })
	h.must(h.AwaitAllocation(h.ctx, allocs[1], "its start", func(a *api.Allocation) bool { return time.Since(testhost.LastStart(a, "main")) < 10*time.Second }))
	expectReplaced("twice", allocs[1], "runs twice")
	for _, job := range []string{"once", "twice", "gone"} {
		h.must(h.StopJob(h.ctx, job))
	}
}

func copiesAreLeft(h *host) {
	node, err := h.NodeID(h.ctx)
	h.must(err)
	copied, only := published("copied"), testhost.Web("only", docker, 8083).Constrain(api.NewConstraint("${node.unique.id}", "=", node))
	h.awaitsReconnect(copied)
	h.awaitsReconnect(only)
	allocs := h.start(copied, only, testhost.Web("kept", docker, 8084), testhost.Web("braked", docker, 8085))
	h.expectPublished("copied", allocs[0])
	h.sweep(complete)
	rows, _, err := h.Server().Services().Get("copied-web", nil)
	h.must(err)
	h.must(h.LoseState(h.ctx))
	h.must(h.AwaitStatus(h.ctx, allocs[0], "run", "unknown"))
	for _, job := range []string{"copied", "kept", "braked"} {
		_, _, err := h.Server().Jobs().ForceEvaluate(job, nil) // Nomad 1.5.6 does not try again by itself.
		h.must(err)
	}
	held := []string{"--keep=kept", "--max-stops=0"}
	h.expectText("the finding", h.follow("port-held", allocs[3], held...).Evidence, "brake")
	h.expectServing(8085, h.running("braked"))
	h.writeForStep(envFile, "REAPER_KEEP=kept\n")
	h.expectText("the finding", h.follow("port-held", allocs[2]).Evidence, "keep-pattern")
	h.expectServing(8084, h.running("kept"))

	h.awaitFinding("registered-copy", allocs[0])
	h.expectServing(rows[0].Port, allocs[0])
	h.follow("registered-copy", allocs[0])
	h.expectPublished("copied", h.successorOf("copied", allocs[0]))
	h.follow("disconnected-copy", allocs[1], "--keep=only")
	h.sweep(complete)
	h.expectGone(allocs...)
}

func replacementWaits(h *host) {
	node, err := h.NodeID(h.ctx)
	h.must(err)
	job, other := testhost.Web("waiting", docker, 8086), idle("other", docker)
	h.awaitsReconnect(job)
	h.awaitsReconnect(other)
	old := h.start(job, other)[0]
	h.must(h.StopAgent(h.ctx))
	h.shell("rm -r " + testhost.StateDir)
	h.must(h.StartAgent(h.ctx))
	_, err = h.Server().Nodes().ToggleEligibility(node, false, nil)
	h.must(err)
	job.TaskGroups[0].Tasks[0].Env = map[string]string{"VERSION": "2"}
	h.must(h.Submit(h.ctx, job))
	next := h.successorOf("waiting", old)
	if h.Options().Nomad != oldNomad { // There the wait ends once the servers miss the old node.
		h.must(h.MissHeartbeat(h.ctx, node, 20*time.Second))
		if missed, _, err := h.Server().Nodes().Info(node, nil); err != nil || missed.Status != api.NodeStatusDisconnected {
			h.t.Fatal("the old node is not disconnected", err)
		}
	}
	h.follow("replacement-waits", next)
	h.expectServing(8086, next)
}

func retires(h *host) {
	h.reaper(findings, "sweep", "--dry-run", "--fail-unless-empty")
	h.await("the host to be empty", func() error {
		result, err := h.Exec(h.ctx, "reaper", "sweep", "--json", "--grace=0s", "--dry-run", "--fail-unless-empty")
		h.must(err)
		var commands []string
		for _, f := range h.decode(result).Findings {
			if f.Code == "not-empty" && !slices.Contains(commands, f.Next) {
				commands = append(commands, f.Next)
			}
		}
		h.shell("export REAPER_GRACE=0s\n" + strings.Join(commands, "\n"))
		return unless(result.ExitCode == complete, fmt.Sprint(h.decode(result).Findings))
	})
	if left := h.shell("ls " + testhost.AllocDir + "; docker ps --all --quiet; findmnt --list | grep /secrets || true"); left != "" {
		h.t.Errorf("left: %s", left)
	}
	if services, _, err := h.Server().Services().List(nil); len(services) > 0 || err != nil {
		h.t.Errorf("services: %+v, %v", services, err)
	}
}

// tapAgent puts a proxy in front of the agent. It returns the flag that sends reaper through it, and the methods seen so far.
func (h *host) tapAgent() (flag string, methods func() string) {
	agent, err := url.Parse(h.AgentURL())
	h.must(err)
	proxy := httputil.NewSingleHostReverseProxy(agent)
	proxy.Transport = h.insideTransport()
	var mu sync.Mutex
	var seen []string
	h.must(h.ServeSocket("/opt/tap.sock", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		seen = slices.Compact(slices.Sorted(slices.Values(append(seen, r.Method))))
		mu.Unlock()
		proxy.ServeHTTP(w, r)
	})))
	return "--nomad-addr=unix:///opt/tap.sock", func() string {
		mu.Lock()
		defer mu.Unlock()
		return strings.Join(seen, " ")
	}
}

func TestARowIsFoundThoughNoPassSawItsNodeOrItsAllocation(t *testing.T) {
	h := boot(t, testhost.Options{Nomad: testhost.DefaultNomad})
	h.sweep(complete)
	h.must(h.LoseState(h.ctx))
	job := published("wiped")
	job.TaskGroups[0].Disconnect = &api.DisconnectStrategy{LostAfter: new(time.Hour)}
	alloc := h.start(job)[0]
	h.expectPublished("wiped", alloc)
	h.must(h.RebootWiped(h.ctx))
	h.shell("docker ps -aq | xargs -r docker rm -f")
	h.must(h.StartAgent(h.ctx))
	h.follow("stale-registration", alloc)
	h.expectPublished("wiped", h.running("wiped"))
}

func TestOutcomesUnderACLs(t *testing.T) {
	h := boot(t, testhost.Options{Nomad: testhost.DefaultNomad, ACL: true})
	reading, deleting := h.contribFile("nomad/reaper.policy.hcl"), h.contribFile("nomad/reaper-deregister.policy.hcl")
	reader, err := h.NewToken(h.ctx, "reaper", reading)
	h.must(err)
	h.write("/etc/reaper/token", reader)

	h.step("only the second policy lets a registration be deleted, and nothing else", func(h *host) {
		job := published("purged")
		job.TaskGroups[0].Networks[0].DynamicPorts[0].Label = "a%b" // It is a part of the row's ID, and must be escaped just once.
		job.TaskGroups[0].Tasks[0].Services[0].PortLabel = "a%b"
		alloc := h.start(job)[0]
		h.expectPublished("purged", alloc)
		h.purgeUnseen("purged", alloc)
		h.shell("rm -rf /var/lib/reaper")
		tap, methods := h.tapAgent()
		h.awaitFinding("stale-registration", alloc, append(everySwitch, tap, "--scan-services")...)
		if got := methods(); got != "GET" {
			h.t.Errorf("reaper sent %s", got)
		}
		h.expectText("the error", h.sweep(incomplete, "--deregister-services").stderr, "reaper-deregister.policy.hcl")

		_, err := h.NewToken(h.ctx, "deregister", deleting)
		h.must(err)
		both, _, err := h.Server().ACLTokens().Create(&api.ACLToken{Type: "client", Policies: []string{"reaper", "deregister"}}, nil)
		h.must(err)
		live := h.start(published("live"))[0]
		h.write("/etc/reaper/both", both.SecretID)
		h.sweep(complete, "--deregister-services", "--token-file=/etc/reaper/both", tap)
		h.expectPublished("purged", "")
		h.expectPublished("live", live)
		h.expectText("the audit log", h.audit(), "removed registration")
		for _, token := range []string{reader, both.SecretID} {
			for _, write := range []string{"job stop live", "job eval live", "alloc stop " + live, "alloc restart " + live, "var put reaper/paused a=b", "system gc", "node meta apply a=b"} {
				h.expectText(write, h.shell("! NOMAD_TOKEN="+token+" nomad "+write+" 2>&1"), "403")
			}
		}
	})
	h.step("a row of a node ID that no pass has seen", func(h *host) {
		alloc := h.start(published("unseen"))[0]
		h.expectPublished("unseen", alloc)
		h.purgeUnseen("unseen", alloc)
		old, err := h.NodeID(h.ctx)
		h.must(err)
		h.must(h.StopAgent(h.ctx))
		h.shell("rm -rf /var/lib/reaper " + testhost.StateDir + "/client-id; mkdir -p " + testhost.AllocDir + "/" + alloc + "/alloc/logs")
		defer h.shell("rm -rf " + testhost.AllocDir + "/" + alloc)
		h.must(h.StartAgent(h.ctx))
		h.shell("export NOMAD_TOKEN=" + h.Token() + "; " + h.awaitFinding("stale-registration", alloc, "--scan-services").Next)
		h.expectPublished("unseen", "")
		_, _, err = h.Server().Nodes().Purge(old, nil)
		h.must(err)
	})
	h.step("a host volume is stranded", func(h *host) {
		created, _, err := h.Server().HostVolumes().Create(&api.HostVolumeCreateRequest{Volume: &api.HostVolume{
			Name: "data", Namespace: "default", PluginID: "mkdir",
			RequestedCapabilities: []*api.HostVolumeCapability{{AttachmentMode: "file-system", AccessMode: "single-node-writer"}},
		}}, nil)
		h.must(err)
		h.write(created.Volume.HostPath+"/db", "precious")
		job := idle("store", docker)
		job.TaskGroups[0].Volumes = map[string]*api.VolumeRequest{"data": {Type: "host", Source: "data"}}
		job.TaskGroups[0].Tasks[0].VolumeMounts = []*api.VolumeMount{{Volume: new("data"), Destination: new("/data")}}
		old := h.start(job)[0]
		h.must(h.LoseState(h.ctx))
		h.shell("export NOMAD_TOKEN=" + h.Token() + "; " + h.awaitFinding("stranded-volume", "").Next)
		h.successorOf("store", old)
		h.run("docker", "exec", "main-"+h.running("store"), "sh", "-c", `test "$(cat /data/db)" = precious`)
		if found := h.sweepEverything(complete, stuckSoon).Findings; len(found) > 0 {
			h.t.Errorf("findings: %+v", found)
		}
	})
	h.step("a finding outlasts the token and the servers, and a bad reload fails", func(h *host) {
		h.must(h.StopJob(h.ctx, "live"))
		alloc := h.start(testhost.Web("web", docker, 8080))[0]
		s := h.startService("REAPER_REPAIR_NETWORKS=false")
		s.awaitMetric(`reaper_switch_on{name="repair-networks"}`, 0)
		s.awaitMetric(`reaper_switch_on{name="remove-secrets"}`, 1)
		s.awaitMetric("reaper_prestart_installed", 0)
		h.installDropIn()
		h.configure("REAPER_REPAIR_NETWORKS=false")
		s.awaitMetric("reaper_prestart_installed", 1)
		h.write("/etc/reaper/token", testhost.NewAllocID())
		h.must(h.RestartDocker(h.ctx, alloc))
		const lost = `reaper_findings{code="network-lost"}`
		s.awaitMetric(`reaper_findings{code="path-broken"}`, 1)
		h.write("/etc/reaper/token", reader)
		s.awaitMetric(lost, 1)
		h.applyPauseMeta("true")
		s.awaitMetric("reaper_paused", 1)
		h.must(h.StopServer())
		s.awaitPasses(2, "incomplete")
		h.must(errors.Join(s.scrape().check(lost, 1), s.scrape().check("reaper_paused", 1), s.scrape().check("reaper_settings_current", 1)))

		h.writeForStep("/etc/nomad.d/half-written.hcl", "client {")
		s.awaitPasses(2, "incomplete")
		h.must(s.scrape().check(lost, 1))

		h.configure("REAPER_GRACE=soon")
		h.shell("! systemctl reload reaper")
		s.awaitMetric("reaper_settings_current", 0)
	})
}

func TestAFullDisk(t *testing.T) {
	h := boot(t, testhost.Options{AgentConfig: "client { gc_disk_usage_threshold = 80 }"})
	h.run("mount", "-t", "tmpfs", "-o", "size=100m", "small", testhost.AllocDir)
	var dead []string
	for range 4 {
		dead = append(dead, h.plantDirectory())
		h.run("fallocate", "--length=12M", directoryOf(dead[len(dead)-1])+"/alloc/logs/web.stdout.0")
		time.Sleep(20 * time.Millisecond) // The order of their making must show.
	}
	h.shell("head -c 2M /dev/urandom >/opt/blob; tar -C /opt -c blob | docker import - localhost/unused:1")
	h.run("fallocate", "--length=34M", testhost.AllocDir+"/other")
	h.expectText("the finding", h.awaitFinding("disk-filling", "").Evidence, "4 directories", "docker holds")
	h.expectText("doctor", h.reaper(incomplete, "doctor", "--grace=0s").Stdout, "disk-filling")
	h.run("fallocate", "--length=52M", testhost.AllocDir+"/other")
	h.follow("disk-full", "")
	if left, want := h.shell("cd "+testhost.AllocDir+"; ls -d *-* | sort"), strings.Join(slices.Sorted(slices.Values(dead[2:])), "\n"); left != want {
		h.t.Errorf("left are %s, want the two newest: %s", left, want)
	}
	h.start(idle("new", docker))
}
