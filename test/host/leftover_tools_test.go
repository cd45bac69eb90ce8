package host_test

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"

	"reaper/internal/testhost"
)

// everySwitch lets a sweep take all that a dead allocation leaves.
var everySwitch = []string{"--remove-dirs-after=0", "--max-stops=100"}

// The flags that turn off what is on by default.
const noProcesses, noSecrets = "--stop-processes=false", "--remove-secrets=false"

// everySetting is everySwitch for the daemon.
var everySetting = []string{"REAPER_REMOVE_DIRS_AFTER=0s", "REAPER_MAX_STOPS=100"}

// The report's arrays for what is neither a container nor a network.
const (
	processEntries   = "processes"
	ruleEntries      = "firewall_rules"
	helperEntries    = "helpers"
	secretEntries    = "secrets"
	directoryEntries = "directories"
)

// leftoverReport is a report with those arrays.
type leftoverReport struct {
	*report
	arrays map[string][]entry
}

func (h *host) decodeLeftovers(result testhost.Result) leftoverReport {
	h.t.Helper()
	r := leftoverReport{h.decode(result), map[string][]entry{}}
	var fields map[string]json.RawMessage
	h.must(json.Unmarshal([]byte(result.Stdout), &fields))
	for _, array := range []string{processEntries, ruleEntries, helperEntries, secretEntries, directoryEntries} {
		var entries []entry
		h.must(json.Unmarshal(fields[array], &entries))
		r.arrays[array] = entries
	}
	return r
}

// sweepLeftovers is sweep, for a test that looks at the other arrays too.
func (h *host) sweepLeftovers(exit int, args ...string) leftoverReport {
	h.t.Helper()
	return h.decodeLeftovers(h.reaper(exit, append([]string{"sweep", "--json", "--grace=0s"}, args...)...))
}

// sweepEverything sweeps with every switch on. The arguments can override one.
func (h *host) sweepEverything(exit int, args ...string) leftoverReport {
	h.t.Helper()
	return h.sweepLeftovers(exit, slices.Concat(everySwitch, args)...)
}

func stoppedAs(reason string) decision { return decision{"stop", reason, "stopped"} }

// expectIn checks the decision on each of the allocations' entries in one array.
func (r leftoverReport) expectIn(array string, want decision, allocs ...string) {
	r.t.Helper()
	for _, alloc := range allocs {
		r.check(array, alloc, want, r.arrays[array], func(e entry) bool { return e.AllocID == alloc })
	}
}

// expectFindingSays looks for a finding about the allocation that has each of the words, and returns it.
func (r leftoverReport) expectFindingSays(code, alloc string, words ...string) finding {
	r.t.Helper()
	i := slices.IndexFunc(r.Findings, func(f finding) bool { return f.Code == code && f.AllocID == alloc })
	if i < 0 {
		r.t.Fatalf("no finding %s for %s among %+v", code, alloc, r.Findings)
	}
	for _, word := range words {
		if !strings.Contains(r.Findings[i].Evidence, word) {
			r.t.Errorf("the finding lacks %q: %+v", word, r.Findings[i])
		}
	}
	return r.Findings[i]
}

func directoryOf(alloc string) string { return testhost.AllocDir + "/" + alloc }

// remainsScript lists, a line each, what the host has of allocation $0 outside the engines and the network.
const remainsScript = `
for p in $(grep -lsa "NOMAD_ALLOC_ID=$0" /proc/[0-9]*/environ | cut -d/ -f3 | sort -n); do
	echo task $p $(cut -d' ' -f2,3 /proc/$p/stat | sed 's/ [^T]$//')
done
for p in $(grep -lsx nomad /proc/[0-9]*/comm | cut -d/ -f3 | sort -n); do
	program=$(tr '\0' ' ' </proc/$p/cmdline | cut -d' ' -f2)
	if [ "$program" != agent ] && ls -l /proc/$p/fd | grep -q "/$0/"; then echo helper $p $program; fi
done
find /sys/fs/cgroup -type d -name "$0.*" -printf 'cgroup %p\n' | sort
grep "/$0/" /proc/1/mountinfo | cut -d' ' -f5 | sed 's/^/mount /'
find ` + testhost.AllocDir + `/$0 -maxdepth 0 -printf 'directory %p\n'
true`

// remains lists the allocation's tasks, helpers, cgroups, mounts and directory, or those of some
// kinds. Each line starts with its kind. For a process the ID comes next, and one that is halted ends in T.
func (h *host) remains(alloc string, kinds ...string) []string {
	h.t.Helper()
	return slices.DeleteFunc(strings.Split(h.run("sh", "-c", remainsScript, alloc), "\n"), func(line string) bool {
		kind, _, _ := strings.Cut(line, " ")
		return line == "" || len(kinds) > 0 && !slices.Contains(kinds, kind)
	})
}

// pidsOf lists the processes among the allocation's remains whose line has the word.
func (h *host) pidsOf(alloc, word string) []string {
	h.t.Helper()
	var pids []string
	for _, line := range h.remains(alloc, "task", "helper") {
		if strings.Contains(line, word) {
			pids = append(pids, strings.Fields(line)[1])
		}
	}
	if len(pids) == 0 {
		h.t.Fatalf("%s has no %s among %q", alloc, word, h.remains(alloc))
	}
	return pids
}

func (h *host) expectNothingLeft(allocs ...string) {
	h.t.Helper()
	h.expectGone(allocs...)
	for _, alloc := range allocs {
		if left := h.remains(alloc); len(left) > 0 {
			h.t.Errorf("left of %s:\n%s", alloc, strings.Join(left, "\n"))
		}
	}
}

func (h *host) awaitNothingLeft(allocs ...string) {
	h.t.Helper()
	for _, alloc := range allocs {
		h.await("nothing to be left of "+alloc, func() error {
			left := h.remains(alloc)
			return unless(len(left) == 0, strings.Join(left, "\n"))
		})
	}
	h.awaitCleared(allocs...)
}

// keepsRemains checks that act leaves the allocations' remains as they were.
func (h *host) keepsRemains(allocs []string, act func()) {
	h.t.Helper()
	list := func() (all []string) {
		for _, alloc := range allocs {
			all = append(all, h.remains(alloc)...)
		}
		return all
	}
	before := list()
	act()
	if after := list(); len(before) == 0 || !slices.Equal(before, after) {
		h.t.Errorf("before:\n%s\nafter:\n%s", strings.Join(before, "\n"), strings.Join(after, "\n"))
	}
}

// noteSignals starts a task's script. The task then writes each signal that it can catch to
// local/signals, and goes on. SIGCONT gives a SIGSTOP away.
const noteSignals = `cd $NOMAD_TASK_DIR
for s in HUP INT QUIT USR1 USR2 TERM CONT; do trap "echo $s >>signals" $s; done
`

// stayUp ends a task's script. It makes local/signals once the task has all its processes.
const stayUp = `
(trap '' INT QUIT; : >>signals; exec sleep 3600) &
while :; do wait; done`

// deafJob has one task, "main", that notes signals and ends only by SIGKILL.
func deafJob(id, driver string) *api.Job {
	task := testhost.WithLogs(testhost.ProcessTask("main", driver, noteSignals+stayUp))
	task.KillTimeout = new(time.Second)
	return testhost.Job(id, task)
}

func signalsFile(alloc string) string { return directoryOf(alloc) + "/main/local/signals" }

// awaitSettled waits until the tasks have got as far as stayUp.
func (h *host) awaitSettled(allocs ...string) {
	h.t.Helper()
	for _, alloc := range allocs {
		h.await("the task of "+alloc+" to settle", func() error {
			_, err := h.Run(h.ctx, "test", "-e", signalsFile(alloc))
			return err
		})
	}
}

func (h *host) expectSignals(alloc, want string) {
	h.t.Helper()
	if got := h.run("cat", signalsFile(alloc)); got != want {
		h.t.Errorf("the task of %s got the signals %q, want %q", alloc, got, want)
	}
}

// exclusiveWeb is testhost.ProcessWeb with a task that fails while another has its port.
func exclusiveWeb(id, driver string, port int) *api.Job {
	job := testhost.ProcessWeb(id, driver, port)
	script := fmt.Sprintf(`cd $NOMAD_TASK_DIR; echo $NOMAD_ALLOC_ID >index.html; trap "exit 0" INT TERM; httpd -f -p %d & wait $!`, port)
	job.TaskGroups[0].Tasks[0] = testhost.ProcessTask("web", driver, script)
	return job
}

// background runs a script as a unit until the step ends, and returns its process once it has
// reached the end of the script.
func (h *host) background(script string, under ...string) string {
	h.t.Helper()
	unit := "background-" + testhost.NewAllocID()[:8]
	file := "/run/" + unit
	h.write(file+".sh", "set -e\n"+script+"\necho $$ >"+file+"\nexec sleep 3600\n")
	h.run(slices.Concat([]string{"systemd-run", "--unit=" + unit}, under, []string{"sh", file + ".sh"})...)
	h.undo("systemctl stop " + unit)
	var pid string
	h.await("the script to run", func() (err error) {
		pid, err = h.Run(h.ctx, "grep", ".", file)
		return err
	})
	return pid
}

// The second agent runs on the same host, with the first one's settings but for these.
const (
	secondDataDir    = "/opt/second"
	secondDatacenter = "dc2"
	secondNodeID     = "22220000-0000-4000-8000-000000000000"
	secondConfig     = `
name       = "second"
datacenter = "` + secondDatacenter + `"
data_dir   = "` + secondDataDir + `"
ports { http = 4656 }
client {
  options = { "driver.allowlist" = "raw_exec,docker" }
}
`
)

// firstAgent is the flag that tells reaper which of the two agents is meant.
const firstAgent = "--nomad-config=/etc/nomad.d"

// startSecondAgent adds a node that can run raw_exec tasks, and shares Docker with the first.
func (h *host) startSecondAgent() {
	h.t.Helper()
	h.write(secondDataDir+"/client/client-id", secondNodeID)
	h.write("/etc/second.hcl", secondConfig)
	h.run("systemd-run", "--unit=second", "--property=KillMode=process", "--setenv=CHECKPOINT_DISABLE=1",
		"/usr/local/bin/nomad", "agent", "-config", "/etc/nomad.d", "-config", "/etc/second.hcl")
	h.await("the second node to be ready", func() error {
		node, _, err := h.Server().Nodes().Info(secondNodeID, nil)
		if err != nil {
			return err
		}
		return unless(node.Status == api.NodeStatusReady, "it is "+node.Status)
	})
}

// successorOf waits for a wanted allocation of the job other than the old one.
func (h *host) successorOf(jobID, old string) (id string) {
	h.t.Helper()
	h.await("a replacement for "+old, func() error {
		allocs, err := h.Allocations(h.ctx)
		for _, a := range allocs {
			if a.JobID == jobID && a.ID != old && a.DesiredStatus == api.AllocDesiredStatusRun {
				id = a.ID
				return nil
			}
		}
		return cmp.Or(err, errors.New("there is none"))
	})
	return id
}
