package policy

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"reaper/internal/inventory"
)

// Helper is a process that Nomad started to serve a task.
type Helper struct{ inventory.Helper }

// helperSubjects leaves out the executor of a task that is an item, which stays or goes with that
// task. Before Nomad 1.7 it is in the task's cgroup, which cannot go without it.
func (v *allocView) helperSubjects() (all []Subject) {
	for _, helper := range v.traces.Helpers {
		executes := func(task inventory.ProcessTask) bool { return task.Executor == helper.ProcessID && v.isItem(task) }
		if v.mayBeDead() && !slices.ContainsFunc(v.traces.Tasks, executes) {
			all = append(all, Helper{helper})
		}
	}
	return all
}

func (h Helper) item(inventory.AllocID) Item {
	return Item{Key: fmt.Sprintf("helper %d %d", h.PID, h.StartTicks), Kind: KindHelper, Name: h.name(), Since: h.Started, MemoryBytes: h.Bytes}
}

func (h Helper) name() string { return fmt.Sprintf("%s %d", h.Program, h.PID) }

func (Helper) propose(v *allocView, _ *Item) Decision { return v.verdict }

// leftover speaks for all the allocation's helpers, through the first.
func (Helper) leftover(v *allocView, it Item) (Code, string, advice) {
	if firstOf(v, func(other *Item, _ Helper) bool { return other.cause.report }).Key != it.Key {
		return "", "", advice{}
	}
	var bytes int64
	var names []string
	for _, helper := range v.traces.Helpers {
		bytes, names = bytes+helper.Bytes, append(names, Helper{helper}.name())
	}
	return LeftoverHelpers, fmt.Sprintf("its helpers (%s) still hold %s of memory", strings.Join(names, ", "), Size(bytes)), advice{next: it.cause.next}
}

// Describe implements Subject.
func (h Helper) Describe(time.Time) Description {
	return Description{"helper " + h.name(), Size(h.Bytes), "Helper " + h.name(), []Fact{{"Task", cmp.Or(h.Task, "not known")}, {"Memory", Size(h.Bytes)}}}
}

// AuditFacts implements Subject.
func (h Helper) AuditFacts() []Fact {
	return []Fact{{"program", string(h.Program)}, {"task", h.Task}, {"pid", strconv.Itoa(h.PID)}}
}

// JSONFields implements Subject.
func (h Helper) JSONFields() []JSONField {
	return []JSONField{Field("program", h.Program), Field("task", h.Task), Field("pid", h.PID), Field("memory_bytes", h.Bytes)}
}
