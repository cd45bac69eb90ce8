package policy

import (
	"slices"
	"strings"

	"reaper/internal/inventory"
)

// A finding's command is printed in a table, in JSON and in logs, and each of those escapes quotes
// in its own way. No quoting is safe in all of them, so a command holds only words that need none.
func isPlainWord(word string) bool {
	const anywhere, notFirst = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_./:@", "=+,-"
	return word != "" && strings.Trim(word, anywhere+notFirst) == "" && !strings.Contains(notFirst, word[:1])
}

// command adds names to fixed words. It returns "" unless every name is a plain word.
func command(fixed string, names ...string) string {
	if slices.ContainsFunc(names, func(name string) bool { return !isPlainWord(name) }) {
		return ""
	}
	return strings.Join(append([]string{fixed}, names...), " ")
}

// sweep is the command that deals with just this allocation, under all of reaper's guards.
func (v *allocView) sweep(flags string) string {
	return command(strings.TrimSpace("reaper sweep "+flags), string(v.ID))
}

// inspect is the engine's own command to describe a container.
func inspect(c inventory.Container) string {
	program := command("docker --host", c.Socket)
	if c.Engine == inventory.Podman {
		program = command("podman --url", c.Socket)
	}
	if program == "" {
		return ""
	}
	return command(program+" inspect", c.ID)
}

// nomad writes a command of Nomad's CLI in the job's namespace, or "".
func (v *allocView) nomad(verb string, names ...string) string {
	return nomadCommand(v.Job.Namespace, verb, names...)
}

func nomadCommand(namespace, verb string, names ...string) string {
	fixed := "nomad " + verb
	if namespace != "" && namespace != "default" {
		if fixed = command(fixed+" -namespace", namespace); fixed == "" {
			return ""
		}
	}
	return command(fixed, names...)
}

// advice is what to run, the ACL capabilities that it needs, and what the operator should know first.
type advice struct{ next, needs, caveat string }

func (v *allocView) lookInNomad() advice {
	return advice{next: v.nomad("alloc status", string(v.ID)), needs: "read-job"}
}

func (v *allocView) readLogs(task string) advice {
	if next := v.nomad("alloc logs", string(v.ID), task); next != "" {
		return advice{next: next, needs: "read-logs"}
	}
	return v.lookInNomad()
}

// askWhyNotStopped advises on an allocation that the client should have stopped. It needs nothing of the servers.
func (v *allocView) askWhyNotStopped() advice {
	return advice{
		next:   command("journalctl -u nomad --grep", string(v.ID)),
		caveat: "the client retries a failed kill for about six minutes; if it stays after that, restart the agent",
	}
}

// purge advises how to make the servers give up an old node ID of this host, and with it every allocation there.
func purge(nodeID string) advice {
	return advice{
		next: command("nomad operator api -X POST", "/v1/node/"+nodeID+"/purge"), needs: "node write",
		caveat: "the purge makes every allocation of that old node lost, and reaper then stops those that still run here",
	}
}

// giveUpCopy advises how to end a disconnected copy. From Nomad 1.11.2, stopping one does nothing unless it is a system job's.
func (v *allocView) giveUpCopy() advice {
	const first = "first check that the job works without it"
	if v.Record.JobType == "system" || v.snapshot.NomadBefore("1.11.2") {
		return advice{next: v.nomad("alloc stop -detach", string(v.ID)), needs: "alloc-lifecycle", caveat: first}
	}
	advised := purge(v.Record.NodeID)
	advised.caveat = first + ", and note that " + advised.caveat
	return advised
}

// replace advises how to get a fresh allocation. What stopping one leads to depends on the job's type.
func (v *allocView) replace() advice {
	stop, evaluate := v.nomad("alloc stop", string(v.ID)), v.nomad("job eval", v.Job.ID)
	look := v.lookInNomad()
	switch v.Record.JobType {
	case "service":
		return advice{next: stop, needs: "alloc-lifecycle"}
	case "system":
		if stop != "" && evaluate != "" {
			return advice{next: stop + " && " + evaluate, needs: "alloc-lifecycle and submit-job"}
		}
		look.caveat = "a system job's allocation is replaced only if the job is evaluated after the stop"
	case "batch":
		look.caveat = "stopping a batch allocation runs its work again from the start, if its reschedule block allows"
	case "sysbatch":
		look.caveat = "a sysbatch allocation that is stopped is never replaced"
	}
	return look
}
