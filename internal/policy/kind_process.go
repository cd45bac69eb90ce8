package policy

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"reaper/internal/inventory"
)

// Process is a task that runs as plain processes, together with its executor.
type Process struct {
	inventory.ProcessTask
	// ExecutorBytes is the executor's private memory.
	ExecutorBytes int64
}

// isItem is false for an empty cgroup that is not to go, since it does no harm. Nomad makes one for a
// container's task too, so an untied one may be that of another agent's container.
func (v *allocView) isItem(task inventory.ProcessTask) bool {
	anothers := task.Untied && (v.snapshot.EngineSilent() || v.hasContainer(func(c Container) bool { return !c.candidate() }))
	return len(task.Members) > 0 || v.StopProcesses && task.Cgroup != "" && !anothers
}

func (v *allocView) processSubjects() (all []Subject) {
	for _, task := range v.traces.Tasks {
		if !v.mayBeDead() || !v.isItem(task) {
			continue
		}
		var executor inventory.Helper
		for _, helper := range v.traces.Helpers {
			if helper.ProcessID == task.Executor {
				executor = helper
			}
		}
		if len(task.Members) == 0 { // A cgroup has no date of its own.
			task.Started = latest(executor.Started, v.traces.Contents.Created)
		}
		all = append(all, Process{task, executor.Bytes})
	}
	return all
}

func (p Process) item(id inventory.AllocID) Item {
	it := Item{
		Key: fmt.Sprintf("process %s %s %s", id, p.Name, p.Cgroup), Kind: KindProcess, Name: p.Name, Since: p.Started,
		Counted: "process task", MemoryBytes: p.ExecutorBytes,
	}
	if !p.RunningTask() {
		it.Counted = "empty cgroup"
	}
	return it
}

// RunningTask is false for a task that is only an empty cgroup.
func (p Process) RunningTask() bool { return len(p.Members) > 0 }

func (Process) propose(v *allocView, _ *Item) Decision { return v.verdict }

func (p Process) leftover(_ *allocView, it Item) (Code, string, advice) {
	return LeftoverProcess, fmt.Sprintf("task %s still runs, as %s", p.Name, p.summary()), advice{next: it.cause.next}
}

// summary names the task's main process, and the ports that it listens on.
func (p Process) summary() string {
	if !p.RunningTask() {
		return "an empty cgroup"
	}
	main := p.Members[max(0, slices.IndexFunc(p.Members, func(m inventory.Member) bool { return m.Main }))]
	text := fmt.Sprintf("process %d (%s)", main.PID, main.Command)
	if others := len(p.Members) - 1; others > 0 {
		text += fmt.Sprintf(" and %d more", others)
	}
	if len(p.Ports) > 0 {
		text += ", listening on " + strings.ReplaceAll(strings.Trim(fmt.Sprint(p.Ports), "[]"), " ", ", ")
	}
	return text
}

// Describe implements Subject.
func (p Process) Describe(time.Time) Description {
	if !p.RunningTask() {
		return Description{"empty cgroup", p.Cgroup, "Empty cgroup of task " + p.Name, []Fact{{"Cgroup", p.Cgroup}}}
	}
	facts := []Fact{{"Runs as", p.summary()}, {"Cgroup", cmp.Or(p.Cgroup, "none that is proved to be its own")}}
	if p.Executor.PID != 0 {
		facts = append(facts, Fact{"Executor", fmt.Sprintf("process %d, holding %s", p.Executor.PID, Size(p.ExecutorBytes))})
	}
	return Description{"process task " + p.Name, p.summary(), "Process task " + p.Name, facts}
}

// AuditFacts implements Subject.
func (p Process) AuditFacts() []Fact {
	return []Fact{{"task", p.Name}, {"processes", p.summary()}, {"cgroup", p.Cgroup}}
}

// JSONFields implements Subject.
func (p Process) JSONFields() []JSONField {
	var pids []int
	for _, member := range p.Members {
		pids = append(pids, member.PID)
	}
	return []JSONField{Field("task", p.Name), ListField("pids", pids), ListField("ports", p.Ports), Field("cgroup", p.Cgroup)}
}
