package policy

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"al.essio.dev/pkg/shellescape"

	"reaper/internal/inventory"
)

// Code is the stable name of a kind of finding.
type Code string

// The findings.
const (
	NetworkLost          Code = "network-lost"
	TaskOutsideNetwork   Code = "task-outside-network"
	ContainerMissing     Code = "container-missing"
	StuckTask            Code = "stuck-task"
	ResistsRemoval       Code = "resists-removal"
	UnreadableAllocation Code = "unreadable-allocation"
	DockerIsPodman       Code = "docker-is-podman"
	LeftoverDirectory    Code = "leftover-directory"
	LeftoverSecrets      Code = "leftover-secrets"
	LeftoverFirewall     Code = "leftover-firewall"
	CNIPluginMissing     Code = "cni-plugin-missing"
	CNICacheDamaged      Code = "cni-cache-damaged"
)

// Codes lists every finding's code.
func Codes() []Code {
	return []Code{
		NetworkLost, TaskOutsideNetwork, ContainerMissing, StuckTask, ResistsRemoval, UnreadableAllocation,
		DockerIsPodman, LeftoverDirectory, LeftoverSecrets, LeftoverFirewall, CNIPluginMissing, CNICacheDamaged,
	}
}

// Finding is trouble that deleting would not mend.
type Finding struct {
	Code     Code              `json:"code"`
	Alloc    inventory.AllocID `json:"alloc_id"`
	Evidence string            `json:"evidence"`
	// Next is the shell command that an operator would run next.
	Next string `json:"next"`
}

func (t *trial) findings() []Finding {
	var found []Finding
	switch w := t.Witnesses; w.Servers {
	case inventory.Found:
		found = slices.Concat(t.brokenNetwork(w.Allocation), t.missingContainers(w.Allocation))
	case inventory.Hidden:
		found = append(found, t.finding(UnreadableAllocation,
			"the allocation exists, but the token lacks read-job in its namespace", "nomad acl token self"))
	}
	for _, c := range t.Containers {
		a := t.Witnesses.Allocation
		switch {
		case t.provedStuck(c) && !mayRunTwice(a, a.Tasks[c.Identity.Task]):
			found = append(found, t.finding(StuckTask, t.stuckEvidence(c)+"; removing it could make Nomad run the task again",
				t.nomad("logs", "-task", c.Identity.Task)))
		case t.provedStuck(c) && c.Reason == InUse:
			found = append(found, t.finding(StuckTask, t.stuckEvidence(c)+"; another task depends on that container", t.nomad("stop")))
		}
	}
	return slices.Concat(found, t.obstacles(), t.leftovers())
}

// settled reports whether the moment, and the agent's start, are longer ago than the wait.
func (t *trial) settled(moment time.Time, wait time.Duration) bool {
	return !t.rules.Prestart && !moment.IsZero() && t.now.Sub(latest(moment, t.snapshot.Agent.Started)) > wait
}

// brokenNetwork finds a wanted allocation that Nomad calls running while its ports are dead.
func (t *trial) brokenNetwork(a inventory.Allocation) []Finding {
	pause := t.first(Container.isPause)
	if !a.Live() || a.Status != inventory.StatusRunning || !a.Attached ||
		pause == nil || !pause.Inspected || !t.settled(pause.Created, t.rules.Grace) {
		return nil
	}
	switch {
	case !pause.State.Running():
		return []Finding{t.finding(NetworkLost, "Nomad calls it running, but its pause container is "+string(pause.State), t.nomad("stop"))}
	case pause.Namespace.Wired == inventory.No:
		return []Finding{t.finding(NetworkLost, "Nomad calls it running, but its pause container has only loopback", t.nomad("stop"))}
	}
	var found []Finding
	for _, c := range t.Containers {
		// A task with a network mode of its own, such as host, is outside on purpose.
		joins := strings.HasPrefix(c.NetworkMode, "container:") || strings.HasPrefix(c.NetworkMode, "ns:")
		if c.isTask() && joins && c.Namespace.Inode != 0 && pause.Namespace.Inode != 0 && c.Namespace.Inode != pause.Namespace.Inode {
			found = append(found, t.finding(TaskOutsideNetwork,
				"task "+c.Identity.Task+" runs outside the network namespace of its pause container", t.nomad("stop")))
		}
	}
	return found
}

// missingContainers finds tasks that Nomad waits on although no container is there.
func (t *trial) missingContainers(a inventory.Allocation) []Finding {
	if !a.Active() || a.NodeID != t.snapshot.Agent.NodeID || t.snapshot.EngineSilent() {
		return nil
	}
	var found []Finding
	for _, name := range slices.Sorted(maps.Keys(a.Tasks)) {
		task := a.Tasks[name]
		engine := inventory.SourceName(task.Driver)
		if engine != inventory.SourceDocker && engine != inventory.SourcePodman || !t.snapshot.Answered(engine) ||
			t.first(func(c Container) bool { return c.Identity.Task == name }) != nil {
			continue
		}
		switch {
		case task.State == inventory.TaskRunning && t.settled(task.Started, t.rules.Grace):
			found = append(found, t.finding(ContainerMissing,
				fmt.Sprintf("Nomad calls task %s running, but %s has no container for it", name, engine), t.nomad("status")))
		case task.State == inventory.TaskPending && a.Stopping() && !task.Poststop() && !task.Started.IsZero() &&
			t.settled(a.Modified, t.rules.StuckAfter):
			found = append(found, t.finding(ContainerMissing,
				fmt.Sprintf("task %s has been stopping for %s, and %s has no container for it", name, t.ago(a.Modified), engine), t.nomad("status")))
		}
	}
	return found
}

// obstacles finds what keeps the allocation's networks from being released.
func (t *trial) obstacles() []Finding {
	var found []Finding
	for _, n := range t.Networks {
		switch {
		case len(n.MissingPlugins) > 0:
			found = append(found, t.finding(CNIPluginMissing, n.obstacle(), "reaper doctor"))
		case n.Damage != "" && (t.verdict().Orphan || t.first(func(c Container) bool { return c.Reason == NetworkBlocked }) != nil):
			found = append(found, t.finding(CNICacheDamaged, n.obstacle(), command("rm", n.File)))
		}
	}
	return found
}

// unexplainedTraces reports whether the host shows an allocation that the node's list does not
// account for. A listed allocation keeps its directory until the client collects it, but no
// firewall rule outlives its network.
func (t *trial) unexplainedTraces() bool {
	if t.rules.Prestart || len(t.Containers)+len(t.Networks) > 0 {
		return false
	}
	return t.listed.ID == "" && t.traces.Directory != "" || t.traces.FirewallRules > 0 && !t.listed.Live()
}

// leftovers finds what a dead allocation has left that reaper never deletes.
func (t *trial) leftovers() []Finding {
	if !t.verdict().Acts() || t.rules.Prestart {
		return nil
	}
	var found []Finding
	if t.Witnesses.Tracked == inventory.No && t.traces.Directory != "" {
		found = append(found, t.finding(LeftoverDirectory, "no agent will delete "+t.traces.Directory, command("du", "-shx", t.traces.Directory)))
		if mounts := t.traces.SecretsMounts; len(mounts) > 0 {
			found = append(found, t.finding(LeftoverSecrets, "its secrets are still mounted at "+strings.Join(mounts, ", "),
				command(append([]string{"umount"}, mounts...)...)))
		}
	}
	if t.traces.FirewallRules > 0 && len(t.Networks) == 0 && t.snapshot.Answered(inventory.SourceCNI) {
		found = append(found, t.finding(LeftoverFirewall,
			fmt.Sprintf("%d NAT rules name it, and no CNI cache entry or lease is left to release them by", t.traces.FirewallRules),
			"iptables-save -t nat | grep "+string(t.ID)))
	}
	return found
}

// Resists is the finding for a container that could not be stopped or removed.
func Resists(c Container, cause string) Finding {
	next := command("docker", "--host", c.Socket, "inspect", c.ID)
	if c.Engine == inventory.Podman {
		next = command("podman", "--url", c.Socket, "inspect", c.ID)
	}
	return Finding{Code: ResistsRemoval, Alloc: c.Identity.Alloc, Evidence: "container " + c.Name + " is still there: " + cause, Next: next}
}

func dockerIsPodman(endpoint string) Finding {
	return Finding{
		Code: DockerIsPodman, Next: "nomad node status -self -verbose",
		Evidence: "Podman answers at " + endpoint + ", which Nomad's Docker driver uses; that driver may kill the Podman driver's tasks as dangling",
	}
}

func (t *trial) finding(code Code, evidence, next string) Finding {
	return Finding{Code: code, Alloc: t.ID, Evidence: evidence, Next: next}
}

// nomad writes a "nomad alloc" command for this allocation.
func (t *trial) nomad(verb string, flags ...string) string {
	if namespace := t.Job.Namespace; namespace != "" && namespace != "default" {
		flags = append([]string{"-namespace", namespace}, flags...)
	}
	return command(slices.Concat([]string{"nomad", "alloc", verb}, flags, []string{string(t.ID)})...)
}

// command writes words so that they are safe to paste into a shell.
func command(words ...string) string { return shellescape.QuoteCommand(words) }
