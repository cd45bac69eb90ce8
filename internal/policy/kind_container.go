package policy

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"

	"reaper/internal/inventory"
)

// Container is a container, and whose it is.
type Container struct {
	inventory.Container
	Identity inventory.Identity
}

func (v *allocView) containerSubjects() (all []Subject) {
	for _, c := range v.containers {
		all = append(all, c)
	}
	return all
}

func (c Container) item(inventory.AllocID) Item {
	return Item{Key: c.ID, Kind: KindContainer, Name: c.Name, Since: c.Created}
}

func (c Container) propose(v *allocView, it *Item) Decision {
	strangers := map[inventory.Ownership]Reason{inventory.NotNomad: NotNomad, inventory.Mismatch: Mismatch, inventory.OtherAgent: OtherAgent}
	switch {
	case !c.candidate():
		it.settled = true
		return keep(strangers[c.Identity.Owner], c.Identity.Evidence)
	case c.IsPause():
		return v.proposePause(c)
	case v.provedStuck(c) && v.mayRunTwice(c):
		it.alone = true
		return remove(Stuck, v.stuckEvidence(c))
	}
	return v.proposeTask(c)
}

func (v *allocView) proposeTask(c Container) Decision {
	if v.verdict.Acts() {
		return v.verdict
	}
	if v.atRest() && v.Witnesses.Tracked == inventory.No {
		return remove(Untracked, "it is not running, the agent is stopped, and the client does not track its allocation")
	}
	if from, ok := v.stuckFrom(c, v.listed); ok && from.After(v.now) {
		return v.verdict.until(from)
	}
	return v.verdict
}

func (v *allocView) proposePause(c Container) Decision {
	switch {
	case v.verdict.Acts() || !v.atRest() || !c.unwired():
		return v.verdict
	case c.State.Running():
		return remove(Unwired, "the agent is stopped, and this pause container has only loopback")
	}
	return remove(Unwired, "the agent is stopped, and so is this pause container")
}

func (c Container) leftover(v *allocView, it Item) (Code, string, advice) {
	if it.alone {
		return StuckTask, v.stuckEvidence(c) + "; it stays", v.replace()
	}
	return ContainerInUse, "orphan " + c.Name + " stays", advice{next: it.cause.next}
}

// Describe implements Subject.
func (c Container) Describe(now time.Time) Description {
	label := "task " + c.Identity.Task
	switch {
	case c.IsPause():
		label = "pause container"
	case !c.candidate():
		label = "container " + c.Name
	}
	state := fmt.Sprintf("%s, created %s ago from %s", c.State, Age(c.Created, now), c.Image)
	if c.State.Exited() && c.Inspected {
		state += fmt.Sprintf("; exit code %d, %s ago", c.ExitCode, Age(c.Finished, now))
	}
	return Description{label, fmt.Sprintf("%s, %s", c.Engine, c.State), fmt.Sprintf("Container %s (%s)", c.Name, inventory.Short(c.ID)), []Fact{
		{"Engine", fmt.Sprintf("%s at %s", c.Engine, c.Socket)}, {"State", state},
		{"Identity", fmt.Sprintf("%s: %s", c.Identity.Owner, c.Identity.Evidence)}, {"Label", cmp.Or(c.AllocLabel, "none")},
	}}
}

// AuditFacts implements Subject.
func (c Container) AuditFacts() []Fact {
	exitCode := "none"
	if c.State.Exited() {
		exitCode = strconv.Itoa(c.ExitCode)
	}
	return []Fact{
		{"name", c.Name}, {"container_id", c.ID}, {"engine", string(c.Engine)}, {"image", c.Image},
		{"state", string(c.State)}, {"exit_code", exitCode}, {"volumes_left", strings.Join(c.Volumes, ",")},
	}
}

// JSONFields implements Subject.
func (c Container) JSONFields() []JSONField {
	return []JSONField{
		Field("id", c.ID), Field("name", c.Name), Field("engine", c.Engine), Field("socket", c.Socket), Field("kind", c.Identity.Role),
		Field("task", c.Identity.Task), Field("image", c.Image), Field("state", c.State), Field("created", c.Created.UTC()),
	}
}

// RunningTask reports whether the container is a task that may hold processes.
func (c Container) RunningTask() bool {
	return c.Identity.Role == inventory.RoleTask && c.State.Running()
}

// candidate reports whether the container is ours, or may turn out to be once inspected.
func (c Container) candidate() bool {
	return c.Identity.Owner == inventory.Ours || c.Identity.Owner == inventory.Presumed
}

// IsPause reports whether it is, or may turn out to be, a pause container of this agent's.
func (c Container) IsPause() bool { return c.candidate() && c.Identity.Role == inventory.RolePause }

func (c Container) isTask() bool { return c.candidate() && c.Identity.Role == inventory.RoleTask }

// unwired reports whether it is a pause container that holds no network.
func (c Container) unwired() bool {
	return c.IsPause() && (!c.State.Running() || c.Namespace.Wired == inventory.No)
}

// owns reports whether the process is in this container of ours. Where the host could not name the
// container, the mount namespace tells: a container keeps it even with the host's PID namespace.
func (c Container) owns(p inventory.Process) bool {
	sameMounts := c.MountNS != 0 && c.MountNS == p.MountNS
	return c.Identity.Owner == inventory.Ours && (sameMounts || p.Container == c.ID && c.State.Running())
}
