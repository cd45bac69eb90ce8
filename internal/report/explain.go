package report

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"reaper/internal/inventory"
	"reaper/internal/policy"
	"reaper/internal/sweep"
)

// Target is what to explain: an allocation, or just one of its containers.
type Target struct {
	Alloc     inventory.AllocID
	Container string
}

// WriteExplanation sets out the targets' findings, and then the evidence and the rule behind each decision.
func WriteExplanation(w io.Writer, r sweep.Result, targets []Target, style Style) error {
	style.All = true
	p, s := &page{Style: style}, r.Snapshot
	p.findings(slices.DeleteFunc(r.Findings(), func(f policy.Finding) bool {
		return f.Alloc == "" || !slices.ContainsFunc(targets, func(t Target) bool { return t.Alloc == f.Alloc })
	}))
	for _, target := range targets {
		a, planned := r.Plan.Find(target.Alloc)
		if !planned {
			a = policy.Allocation{ID: target.Alloc, Job: s.Listed[target.Alloc].Job, Witnesses: s.Witnesses[target.Alloc]}
		}
		if a.ID != "" {
			p.allocation(s, a)
		}
		for _, item := range a.Items {
			if target.Container == "" || item.Key == target.Container {
				p.item(item, s.Taken)
			}
		}
	}
	return p.writeTo(w)
}

func (p *page) title(text string) {
	p.gap()
	p.line(plain, Text(text))
}

func (p *page) fact(label, text string) { p.hang(plain, fmt.Sprintf("  %-10s ", label), text) }

func (p *page) item(item policy.Item, now time.Time) {
	d, rule := item.Subject.Describe(now), item.Reason.Info()
	p.title(d.Title)
	for _, f := range d.Facts {
		p.fact(f.Name, f.Value)
	}
	p.fact("Decision", fmt.Sprintf("%s (%s): %s", item.Action, item.Reason, item.Evidence))
	p.fact("Rule", strings.ReplaceAll(rule.When, "`", ""))
	if item.Until.After(now) {
		p.fact("Until", fmt.Sprintf("%s, in %s", item.Until.UTC().Format(time.RFC3339), item.Until.Sub(now).Round(time.Second)))
	}
	p.fact("To change", strings.ReplaceAll(rule.Change, "`", ""))
}

func (p *page) allocation(s *inventory.Snapshot, a policy.Allocation) {
	p.title("Allocation " + string(a.ID))
	if a.Job.Name != "" {
		p.fact("Job", a.Job.Name+" in namespace "+cmp.Or(a.Job.Namespace, "(unknown)"))
	}
	switch listed, ok := s.Listed[a.ID]; {
	case ok:
		p.fact("Node list", "has it as "+listed.String())
	case s.Listed == nil:
		p.fact("Node list", "could not be read")
	default:
		p.fact("Node list", "does not have it")
	}
	p.fact("Servers", a.Witnesses.ServersSay())
	tasks := a.Witnesses.Allocation.Tasks
	for _, name := range slices.Sorted(maps.Keys(tasks)) {
		p.fact("", fmt.Sprintf("task %s is %s", name, cmp.Or(tasks[name].State, "not reported")))
	}
	p.fact("Client", a.Witnesses.ClientSays())
	p.fact("Directory", cmp.Or(s.Traces[a.ID].Directory, "none"))
}
