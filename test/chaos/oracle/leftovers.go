package oracle

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"reaper/internal/testhost"
)

// thing is something on the host that belongs to an allocation.
type thing struct {
	allocID string
	sort    sort
	what    string
}

// isOf reports whether the thing is the container, the cgroup or a helper of that task.
func (t thing) isOf(task string) bool {
	switch {
	case task == "":
		return false
	case t.sort == aCgroup:
		return strings.Contains(t.what, t.allocID+"."+task)
	case t.sort == aHelper:
		return slices.ContainsFunc(strings.Fields(t.what), func(file string) bool {
			match := helperFile.FindStringSubmatch(file)
			return match != nil && match[2] == task
		})
	}
	return strings.Contains(t.what, testhost.TaskName(task, t.allocID))
}

// sort is what an allowance needs to know of a thing.
type sort string

const (
	aTask          sort = "task"
	aStoppedTask   sort = "stopped"
	aPause         sort = "pause"
	aHelper        sort = "helper"
	aNetworkRecord sort = "record"
	aNamespaceFile sort = "namespace"
	aRule          sort = "rule"
	aCgroup        sort = "cgroup"
	aSecret        sort = "secret"
	aDirectory     sort = "directory"
)

// listThings prints a line for each thing but containers and leases: its sort, and words that name
// its allocation. A task's process is known by its cgroup, and also by its environment, in case it
// has left the cgroup or outlived its container.
const listThings = `
as() { sed "s|^|$1 |"; }
exec 2>/dev/null
ls -d /var/lib/cni/results/* | as record
ls -d /run/netns/* | as namespace
iptables-save -t nat | grep -E '^-A .* id: ' | as rule
for dir in ` + testhost.AllocDir + ` ` + savedDir + `; do
	ls -d $dir/* | as directory
	ls -d $dir/*/*/secrets/* $dir/*/*/private/* | as secret
done
cut -d ' ' -f 5 /proc/1/mountinfo | grep -E '^` + testhost.AllocDir + `/.*/(secrets|private)$' | as "secret mount"
ls -d /sys/fs/cgroup/freezer/nomad/*/ /sys/fs/cgroup/nomad.slice/*/*/ | as cgroup
grep -HE ':(freezer)?:/nomad' /proc/[0-9]*/cgroup | as task
grep -Lzx ` + BystanderMark + ` /proc/[0-9]*/environ | xargs -r grep -Hz ^NOMAD_ALLOC_ID= | tr '\0' '\n' | as task
for cmdline in $(grep -lzxE 'logmon|docker_logger|executor' /proc/[0-9]*/cmdline); do
	find ${cmdline%/*}/fd -lname '` + testhost.AllocDir + `/*' -printf 'helper %p %l\n' -quit
done
true
`

// BystanderMark must be in the environment of a process that has an allocation's ID there and is no task.
const BystanderMark = "BYSTANDER=1"

// leftovers finds what unwanted allocations still have. The state must have the rows already.
func (o *Oracle) leftovers(ctx context.Context, state *calm) error {
	things, err := o.things(ctx)
	if err != nil {
		return err
	}
	// Asked second, so that what was made meanwhile is known to be wanted.
	if state.wanted, err = o.Wanted(); err != nil {
		return err
	}
	if state.dying, err = o.dying(ctx); err != nil {
		return err
	}
	seconds, err := o.second.matching(func(*life) bool { return true })
	if err != nil {
		return err
	}
	for _, t := range things {
		switch {
		case slices.Contains(seconds, t.allocID):
			state.seconds[t.allocID] = true
		case t.sort == aHelper && t.isOf(o.keptTask()): // It may stay, but excuses nothing else.
		case t.allocID != "" && !slices.Contains(state.wanted, t.allocID), slices.Contains(state.dying, t.allocID):
			state.left[t.allocID] = append(state.left[t.allocID], t)
		}
	}
	for id, things := range state.left {
		facts, err := o.remainsOf(ctx, id, state)
		if err != nil {
			return err
		}
		if facts.spokenFor() {
			o.spokenFor[id] = facts.kept
			continue
		}
		var names []string
		for _, t := range things {
			names = append(names, string(t.sort)+" "+t.what)
		}
		state.troubles = append(state.troubles, trouble{Leftover, id, "still has " + strings.Join(names, "; "), facts.allowance(o.expected()), id})
	}
	return nil
}

func (o *Oracle) remainsOf(ctx context.Context, id string, state *calm) (remains, error) {
	r := remains{
		kept: o.hasKeptFiles(id), hasData: len(o.ownData(id)) > 0,
		registered: slices.ContainsFunc(state.rows, func(r row) bool { return r.allocID == id }),
	}
	told, err := o.ledger.life(id)
	if err != nil {
		return r, err
	}
	// The client never collects a saved directory, but only what is in that one's old place.
	saved := o.isSaved(id)
	r.held, r.retried, r.refused = told.held && !saved, told.retriesKill(time.Now()), told.refused
	for _, t := range state.left[id] {
		if inOldPlace := (t.sort == aDirectory || t.sort == aSecret) && !strings.Contains(t.what, savedDir); !inOldPlace || !told.held || !saved {
			r.sorts = append(r.sorts, t.sort)
		}
		r.kept = r.kept || t.isOf(o.keptTask())
	}
	// The release of a network does not count for a cgroup, which it does not tie.
	r.begun = o.saw(id, stepRemoveCgroup, stepDelete) || o.saw(id, stepRelease) && (!r.only(aCgroup) || o.saw(id, stepSignal))
	alloc, err := o.lookUp(ctx, id)
	if r.known = alloc != nil; err != nil {
		return r, err
	}
	if !r.known && (r.has(aPause) || r.has(aNetworkRecord)) {
		signs, err := o.signsOfLife(ctx, id)
		r.wired = signs.wired
		return r, err
	}
	if r.awaited, err = o.awaited(ctx, alloc); r.awaited {
		r.replaced, err = o.replaced(ctx, alloc, state.wanted)
	}
	return r, err
}

func (o *Oracle) things(ctx context.Context) (things []thing, err error) {
	containers, err := o.host.Containers(ctx)
	if err != nil {
		return nil, err
	}
	for _, c := range containers {
		t := thing{allocIDIn(c.Name), aTask, fmt.Sprintf("%s container %s (%s)", c.Engine, c.Name, c.State)}
		if c.Name == testhost.PauseName(t.allocID) {
			t.sort = aPause
		} else if c.State != "running" {
			t.sort = aStoppedTask
		}
		things = append(things, t)
	}
	holders, err := o.leases(ctx)
	if err != nil {
		return nil, err
	}
	for address, id := range holders {
		things = append(things, thing{id, aNetworkRecord, "of the lease of " + address})
	}
	lines, err := o.host.Run(ctx, "sh", "-c", listThings)
	for line := range strings.Lines(lines) {
		name, what, _ := strings.Cut(strings.TrimSpace(line), " ")
		things = append(things, thing{allocIDIn(what), sort(name), what})
	}
	return things, err
}
