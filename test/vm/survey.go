package main

import (
	"context"
	_ "embed"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
)

//go:embed files/survey.sh
var surveyScript string

// kind is the first word of a line of files/survey.sh. Helpers are told from processes here.
type kind string

const (
	kindContainer kind = "container"
	kindProcess   kind = "process"
	kindHelper    kind = "helper"
	kindCgroup    kind = "cgroup"
	kindRule      kind = "rule"
	kindLease     kind = "lease"
	kindCache     kind = "cache"
	kindMount     kind = "mount"
	kindDirectory kind = "directory"
)

// A trace is one thing in the guest. The text of a container or a process begins with its ID.
type trace struct {
	kind kind
	text string
	// files are what a helper has open in allocation directories.
	files string
}

func (t trace) id() string {
	id, _, _ := strings.Cut(t.text, " ")
	return id
}

// survey is what the engines, /proc, the cgroup tree, the firewall and the disk show. It owes nothing
// to reaper.
type survey []trace

var (
	helperCommand = regexp.MustCompile(`/nomad (logmon|docker_logger|executor)\b`)
	// allocChain matches the firewall chains that the CNI plugins make for one allocation.
	allocChain = regexp.MustCompile(`CNI-(DN-)?[0-9a-f]{20,}`)
)

func (g *guest) survey(ctx context.Context) (survey, error) {
	out, err := g.run(ctx, surveyScript)
	return parseSurvey(out), err
}

func parseSurvey(out string) survey {
	var s survey
	files := map[string]string{}
	for line := range strings.SplitSeq(out, "\n") {
		word, text, _ := strings.Cut(line, " ")
		if word == "open" {
			dir, file, _ := strings.Cut(text, " ")
			files[path.Base(path.Dir(dir))] += file + " "
			continue
		}
		s = append(s, trace{kind: kind(word), text: strings.TrimSpace(text)})
	}
	for i, t := range s {
		if t.kind == kindProcess && helperCommand.MatchString(t.text) {
			s[i].kind, s[i].files = kindHelper, files[t.id()]
		}
	}
	return s
}

// marks returns the strings that give an allocation's traces away: its ID, its containers' IDs, its
// chains and its address. Taken beforehand, they still find a trace whose link to the ID has gone.
func (s survey) marks(alloc string) []string {
	marks := append([]string{alloc}, s.with(alloc).only(kindContainer).ids()...)
	for _, rule := range s.with(alloc).only(kindRule) {
		marks = append(marks, allocChain.FindAllString(rule.text, -1)...)
	}
	for _, address := range s.addresses(alloc) {
		marks = append(marks, " "+address+"/32 ")
	}
	return marks
}

// addresses returns those that are leased to an allocation.
func (s survey) addresses(alloc string) []string {
	var addresses []string
	for _, lease := range s.with(alloc).only(kindLease) {
		file, _, _ := strings.Cut(lease.text, ":")
		addresses = append(addresses, path.Base(file))
	}
	return addresses
}

// of returns the traces of the services' allocations.
func (s survey) of(services ...service) survey { return s.with(s.marksOf(services...)...) }

func (s survey) marksOf(services ...service) []string {
	var marks []string
	for _, service := range services {
		marks = append(marks, s.marks(service.alloc)...)
	}
	return marks
}

// with returns the traces that bear any of the marks.
func (s survey) with(marks ...string) survey {
	return slices.DeleteFunc(slices.Clone(s), func(t trace) bool {
		return !slices.ContainsFunc(marks, func(mark string) bool {
			return strings.Contains(t.text, mark) || strings.Contains(t.files, mark)
		})
	})
}

func (s survey) only(kinds ...kind) survey {
	return slices.DeleteFunc(slices.Clone(s), func(t trace) bool { return !slices.Contains(kinds, t.kind) })
}

func (s survey) ids() []string {
	var ids []string
	for _, t := range s {
		ids = append(ids, t.id())
	}
	return ids
}

// running returns the containers, processes and helpers.
func (s survey) running() survey { return s.only(kindContainer, kindProcess, kindHelper) }

// missingFrom returns the traces that a later survey lacks. A process counts only with the same ID,
// cgroup and command.
func (s survey) missingFrom(later survey) survey {
	return slices.DeleteFunc(slices.Clone(s), func(t trace) bool {
		return slices.ContainsFunc(later, func(l trace) bool { return l.kind == t.kind && l.text == t.text })
	})
}

func (s survey) String() string {
	var text strings.Builder
	for _, t := range s {
		fmt.Fprintf(&text, "\n\t%-9s %.200s", t.kind, t.text)
	}
	return text.String()
}

// expectUntouched fails unless all of the traces are still there.
func (g *guest) expectUntouched(ctx context.Context, what string, traces survey) error {
	if len(traces) == 0 {
		return fmt.Errorf("the survey found nothing of %s", what)
	}
	now, err := g.survey(ctx)
	if err != nil {
		return err
	}
	if lost := traces.missingFrom(now); len(lost) > 0 {
		return fmt.Errorf("gone of %s:%s", what, lost)
	}
	g.say("all %d traces of %s are as they were", len(traces), what)
	return nil
}

// awaitGone waits until no trace of the kinds bears any of the marks.
func (g *guest) awaitGone(ctx context.Context, what string, marks []string, kinds ...kind) error {
	err := g.await(ctx, what+" to go", func() error {
		now, err := g.survey(ctx)
		if left := now.with(marks...).only(kinds...); len(left) > 0 {
			return fmt.Errorf("these are left:%s", left)
		}
		return err
	})
	if err == nil {
		g.say("nothing is left of %s, of the kinds %s", what, kinds)
	}
	return err
}
