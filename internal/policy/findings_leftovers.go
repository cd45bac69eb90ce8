package policy

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/docker/go-units"

	"reaper/internal/inventory"
)

// leftovers turns the items that a hold has left to the operator into findings. The advice is the
// hold's own, so it never goes against a hold.
func (v *allocView) leftovers() []Finding {
	var found []Finding
	for _, it := range v.Items {
		o := it.cause
		if !o.report || v.Prestart {
			continue
		}
		code, evidence, advised := o.code, "", advice{next: o.next}
		switch subject := it.Subject.(type) {
		case Container:
			evidence = "orphan " + subject.Name + " stays"
			if it.alone {
				evidence = v.stuckEvidence(subject) + "; it stays"
				advised = v.replace()
			}
		case Process:
			code, evidence = LeftoverProcess, fmt.Sprintf("task %s still runs, as %s", subject.Name, subject.Summary())
		case FirewallRules:
			code = cmp.Or(code, LeftoverFirewall)
			evidence = fmt.Sprintf("%d NAT rules name it, with no CNI cache entry or lease behind them", subject.Count)
			advised.next = cmp.Or(o.next, command("iptables-save -t nat | grep", string(v.ID)))
		case Helper:
			if slices.ContainsFunc(found, func(f Finding) bool { return f.Code == LeftoverHelpers }) {
				continue
			}
			code, evidence = LeftoverHelpers, v.helpersSummary()
		case Secrets:
			code, evidence = LeftoverSecrets, "its secrets are still at "+strings.Join(subject.Paths, ", ")
		case Directory:
			code, evidence = cmp.Or(code, LeftoverDirectory), "no agent will delete "+subject.Path
			if size := subject.SizeText(); size != "" {
				evidence += " (" + size + ")"
			}
		case Network, Repair:
			continue
		}
		found = append(found, v.finding(code, evidence+": "+o.why, advised))
	}
	return found
}

func (v *allocView) helpersSummary() string {
	var bytes int64
	var programs []string
	for _, helper := range v.traces.Helpers {
		bytes += helper.Bytes
		programs = append(programs, fmt.Sprintf("%s %d", helper.Program, helper.PID))
	}
	return fmt.Sprintf("its helpers (%s) still hold %s of memory", strings.Join(programs, ", "), Size(bytes))
}

// Summary names the task's main process, and the ports that it listens on.
func (p Process) Summary() string {
	if len(p.Members) == 0 {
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

// SizeText says what deleting the directory would free, or is empty if that has not been measured.
func (d Directory) SizeText() string {
	switch {
	case d.Measured:
		return Size(d.Bytes)
	case d.Bytes > 0:
		return "at least " + Size(d.Bytes)
	}
	return ""
}

// Size writes a number of bytes for people.
func Size(bytes int64) string { return units.BytesSize(float64(bytes)) }
