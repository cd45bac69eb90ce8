package report

import (
	"fmt"
	"slices"

	"reaper/internal/policy"
)

// urgentShown is how many findings of one code are shown in full if they mean that work is down.
const urgentShown = 5

// findings writes findings that are grouped by code. The most urgent come last, where a terminal
// shows them.
func (p *page) findings(findings []policy.Finding) {
	byCode := map[policy.Code][]policy.Finding{}
	for _, f := range findings {
		byCode[f.Code] = append(byCode[f.Code], f)
	}
	for _, code := range slices.Backward(policy.Codes()) {
		group := byCode[code]
		if len(group) == 0 {
			continue
		}
		p.line(yellow, fmt.Sprintf("Finding %s (%d)", code, len(group)))
		shown := len(group)
		if !p.All && (shown > urgentShown || !code.WorkIsDown()) {
			shown = 1
		}
		for _, f := range group[:shown] {
			p.finding(f)
		}
		var names []string
		for _, f := range group[shown:] {
			names = append(names, nameOf(f.Alloc, f.Job))
		}
		if len(names) > 0 {
			p.hang(plain, "- ", "And "+p.others(names, code.WorkIsDown()))
		}
	}
}

func (p *page) finding(f policy.Finding) {
	text := f.Evidence
	if name := nameOf(f.Alloc, f.Job); name != "" {
		text = name + ": " + text
	}
	p.hang(plain, "- ", text)
	p.line(plain, "  next: "+Text(f.Next)) // A command is never wrapped, so that it can be copied.
	if f.Needs != "" {
		p.hang(faint, "  ", "Its token needs "+f.Needs+".")
	}
}
