package oracle

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"

	"reaper/internal/testhost"
)

// This file looks for the trouble behind a finding.

// ground is what the oracle sees of a finding's trouble.
type ground int

const (
	// noTrouble makes the finding a violation, if it lasts.
	noTrouble ground = iota
	// reapersTrouble is real, and the person types nothing for it.
	reapersTrouble
	// personsTrouble is real, and needs the finding's command.
	personsTrouble
)

// lostLogs prints the allocation's FIFOs that lack a logmon or a writer.
const lostLogs = `exec 2>/dev/null; for fifo in ` + testhost.AllocDir + `/$0/alloc/logs/.*.stdout.fifo; do
	users=$(find /proc/[0-9]*/fd -lname $fifo | sed 's|fd/.*|cmdline|' | uniq)
	[ ! -p $fifo ] || { grep -qzx logmon /dev/null $users && [ -n "$(grep -Lzx logmon $users)" ]; } || echo $fifo
done`

// doubleExecutors prints the allocation's tasks that have two executors.
const doubleExecutors = `grep -hszo "$0/\w*/executor.out" /proc/[0-9]*/cmdline | tr '\0' '\n' | sort | uniq -d`

func (o *Oracle) groundOf(ctx context.Context, f Finding, state *calm) (ground, error) {
	if state.seconds[f.AllocID] {
		return o.groundInSecond(ctx, f)
	}
	if slices.ContainsFunc(state.troubles, func(t trouble) bool { return t.reportedBy(f) }) {
		return personsTrouble, nil
	}
	switch needed, err := o.needsPerson(ctx, f, state); {
	case needed || err != nil:
		return personsTrouble, err
	case slices.ContainsFunc(state.troubles, func(t trouble) bool { return t.allocID == f.AllocID && t.allowance == "" }):
		return reapersTrouble, nil
	}
	return noTrouble, nil
}

// needsPerson checks the findings that no allowance has demanded.
func (o *Oracle) needsPerson(ctx context.Context, f Finding, state *calm) (bool, error) {
	id := f.AllocID
	wanted := slices.Contains(state.wanted, id)
	told, err := o.ledger.life(id)
	if err != nil {
		return false, err
	}
	switch f.Code {
	case brakeCode:
		return slices.ContainsFunc(state.troubles, func(t trouble) bool { return t.allowance == "" && state.has(t.allocID, aTask) }), nil
	case "port-held", "disconnected-copy": // The allocation that needs the port may be failing, or have no listener.
		if wanted {
			return o.serverHasStopped(ctx, id)
		}
		return slices.ContainsFunc(state.troubles, func(t trouble) bool { return t.allocID == id && t.isCopy() }) && state.has(id, aTask, aRule), nil
	case "not-stopped":
		if wanted {
			return o.serverHasStopped(ctx, id)
		}
		// What --keep names is no trouble, but the client has failed all the same.
		return (told.refused || told.retriesKill(time.Now())) && state.has(id, aTask, aStoppedTask, aPause), nil
	case "network-lost": // Of an allocation with no listener.
		return o.splitNetwork(ctx, id)
	case "replacement-waits":
		return told.waiting, nil
	case "unmanaged-task":
		doubles, err := o.host.Run(ctx, "sh", "-c", doubleExecutors, id)
		return wanted && (told.readopted || doubles != ""), err
	case "logs-lost":
		fifos, err := o.host.Run(ctx, "sh", "-c", lostLogs, id)
		return wanted && fifos != "", err
	case "container-missing", "stuck-task":
		running, err := o.runningTasks(ctx, id)
		return wanted && slices.ContainsFunc(told.liveTasks(), func(task string) bool { return !slices.Contains(running, task) }), err
	case "stale-client-state":
		alloc, err := o.lookUp(ctx, id)
		return told.held && alloc == nil, err
	case "storage-record":
		names, err := o.host.Run(ctx, testhost.Podman.CLI("ps", "--all", "--external", "--format={{.Names}} {{.State}}")...)
		return slices.ContainsFunc(strings.Split(names, "\n"), func(line string) bool {
			return allocIDIn(line) == id && strings.HasSuffix(strings.ToLower(line), " storage")
		}), err
	case "system-job-down":
		runs, err := o.anyOf(ctx, state.wanted, func(a *api.Allocation) bool { return live(a) && a.JobID == f.Job })
		if runs || err != nil {
			return false, err
		}
		return o.wantsSystemJob(ctx, f.Job)
	}
	return false, nil
}
