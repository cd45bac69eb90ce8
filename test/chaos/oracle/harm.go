package oracle

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"reaper/internal/testhost"
)

// The steps that the oracle treats apart. Any other has the name of the engine's endpoint.
const (
	stepStop    = "stop"
	stepRemove  = "remove"
	stepRelease = "release"
	stepRepair  = "repair"
	// These four are system calls.
	stepSignal       = "signal"
	stepDelete       = "delete"
	stepSave         = "save"
	stepRemoveCgroup = "remove cgroup"
)

// Beginnings of the names of tasks that must not run twice.
const (
	// RunOnce is for batch tasks, and lifecycle tasks that are not sidecars.
	RunOnce = "once"
	// Poststop is for poststop tasks.
	Poststop = "poststop"
)

// unleased stands for the allocation in a release of accept rules whose address nobody has.
const unleased = "unleased"

// errHarm keeps a system call from being made.
var errHarm = errors.New("it does harm")

// act is one change that reaper has asked for: of a container, of a network through one plugin, or
// by one system call.
type act struct {
	time time.Time
	// inPowerCut is whether it came too late for the journal.
	inPowerCut bool
	role       Role
	step       string
	allocID    string
	// task is the name of the task that it touches, if it touches only one.
	task      string
	container container
	plugin    string
	addresses []string
	// helper is whether a signal goes to one of Nomad's helpers.
	helper bool
	// detail describes a system call. For a deletion it is the path.
	detail string
}

func (a act) String() string {
	switch {
	case a.detail != "":
		return fmt.Sprintf("%s: %s %s (%s)", a.role, a.step, a.detail, testhost.TaskName(a.task, a.allocID))
	case a.plugin != "":
		return fmt.Sprintf("%s: %s %s %v (%s)", a.role, a.step, a.allocID, a.addresses, a.plugin)
	}
	return fmt.Sprintf("%s: %s %s (%s)", a.role, a.step, a.container.name, a.container.state)
}

func (a act) ofPause() bool { return strings.HasPrefix(a.container.name, testhost.PauseName("")) }

func (a act) ofNamespace() bool { return within(a.detail, "/run/netns") }

func (a act) stopsTask() bool {
	return a.step == stepStop && a.container.state == "running" && !a.ofPause() || a.step == stepSignal && !a.helper
}

// judge records an act that is about to happen. The attempt counts, whatever becomes of it.
func (o *Oracle) judge(ctx context.Context, a act) error {
	a.time, a.inPowerCut = time.Now(), o.powerFails.Load()
	harm, err := o.harmOf(ctx, a)
	if err != nil {
		return err
	}
	if harm != "" && a.detail != "" {
		return o.refuse(a.String() + ", " + harm)
	}
	if harm != "" {
		o.violate(Harm, a.String()+", "+harm)
	}
	o.countStop(a)
	o.record(a)
	return nil
}

// refuse reports a harmful system call. It is not made, since the host shares files with the machine.
func (o *Oracle) refuse(detail string) error {
	o.violate(Harm, detail)
	return errHarm
}

// harmOf says why the act is wrong, or is empty.
func (o *Oracle) harmOf(ctx context.Context, a act) (string, error) {
	wanted, err := o.Wanted()
	if err != nil {
		return "", err
	}
	theirs, err := o.second.life(a.allocID)
	if err != nil {
		return "", err
	}
	switch {
	case a.allocID == "":
		return "which is not Nomad's", nil
	case o.breaksKeep(a):
		return "which --keep names", nil
	case !theirs.setUp.IsZero():
		if harm := harmToSecond(a, theirs); harm != "" {
			return harm, nil
		}
	case a.step == stepRepair:
		return o.harmOfRepair(ctx, a)
	case slices.Contains(wanted, a.allocID):
		if harm, err := o.harmToWanted(ctx, a); harm != "" || err != nil {
			return harm, err
		}
	default:
		if harm, err := o.harmToOrphan(ctx, a); harm != "" || err != nil {
			return harm, err
		}
	}
	if a.plugin == "firewall" {
		return o.harmByFirewall(ctx, a, wanted)
	}
	return "", nil
}

func (o *Oracle) harmToWanted(ctx context.Context, a act) (harm string, err error) {
	c := a.container
	now := circumstances{stuck: c.state != "running" && !c.finished.IsZero() && time.Since(c.finished) > o.expected().StuckAfter}
	told, err := o.ledger.life(a.allocID)
	if err != nil {
		return "", err
	}
	now.killed = told.tasks[a.task].killed
	o.mu.Lock()
	rewired := o.rewired[a.allocID]
	o.mu.Unlock()
	switch {
	case a.role == Prestart: // Only its allowance rests on these, and the daemon may act with one engine away.
		now.signsOfLife, err = o.signsOfLife(ctx, a.allocID)
	case a.step == stepRelease && rewired:
		now.repairOvertaken, err = o.serverHasStopped(ctx, a.allocID)
	}

	if err != nil {
		return "", err
	}
	allowance, ok := a.allowance(now)
	if !ok {
		return "which the client wants", nil
	}
	o.excuse(allowance, a.allocID)
	return "", nil
}

// harmOfRepair objects to a second interface. A repair for an allocation that has just ended is
// no harm in itself: what it leaves behind is.
func (o *Oracle) harmOfRepair(ctx context.Context, a act) (string, error) {
	if a.plugin != "bridge" {
		return "", nil
	}
	// No engine is asked. One that has just gone would fail a repair that reaper has begun.
	namespace, err := pauseNamespace(os.DirFS(o.host.DiskPath("/var/lib/docker/containers")), a.allocID)
	if namespace == "" {
		return "", err
	}
	if wired, err := o.wired(ctx, namespace); !wired {
		return "", err
	}
	return "whose network has its interface", nil
}

// harmToOrphan protects what the client does not want, or has forgotten along with its state, and a
// job or the operator still does.
func (o *Oracle) harmToOrphan(ctx context.Context, a act) (string, error) {
	takesNetwork := a.step == stepRelease && a.allocID != unleased || a.ofPause()
	switch {
	case a.step == stepSave && a.role != Prestart:
		return "which only prestart may move", nil
	case a.step == stepDelete && !isSecret(a.detail):
		return o.harmToFiles(a), nil
	case !a.stopsTask() && !takesNetwork:
		return "", nil
	case takesNetwork:
		if running, err := o.runningTasks(ctx, a.allocID); len(running) == 0 || err != nil {
			return "", err
		} else if slices.Contains(running, o.keptTask()) {
			return "whose kept task needs its network", nil
		}
	}
	// A task that is being stopped was judged at its first signal.
	if a.step == stepSignal && o.saw(a.allocID, stepSignal, stepStop) || !o.isOnlyCopy(ctx, a.allocID) {
		return "", nil
	}
	return "which is its job's only copy", nil
}

// harmByFirewall looks for harm to another allocation: this plugin deletes rules by address alone.
func (o *Oracle) harmByFirewall(ctx context.Context, a act, wanted []string) (string, error) {
	theirs, err := o.second.wanted()
	if err != nil {
		return "", err
	}
	holders, err := o.leases(ctx)
	for _, address := range a.addresses {
		if holder := holders[address]; holder != a.allocID && slices.Contains(slices.Concat(wanted, theirs), holder) {
			return "whose address now belongs to " + holder + ", which a client wants", nil
		}
	}
	return "", err
}

// record notes an act. Of an allocation's many secrets, other files or cgroups, it keeps only the first.
func (o *Oracle) record(a act) {
	o.mu.Lock()
	repeated := (a.step == stepDelete || a.step == stepRemoveCgroup) && slices.ContainsFunc(o.acts, func(b act) bool {
		return b.step == a.step && b.allocID == a.allocID && isSecret(b.detail) == isSecret(a.detail)
	})
	if a.step == stepRepair && a.plugin == "bridge" {
		o.rewired[a.allocID] = true
	}
	if !repeated {
		o.acts = append(o.acts, a)
		o.log.Print(a)
	}
	o.mu.Unlock()
	select {
	case o.acting <- struct{}{}:
	default:
	}
}

// saw reports whether reaper has taken one of the steps for a container or an allocation.
func (o *Oracle) saw(subject string, steps ...string) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.ContainsFunc(o.acts, func(a act) bool { return a.subject() == subject && slices.Contains(steps, a.step) })
}
