package cli

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"reaper/internal/inventory"
	"reaper/internal/policy"
	"reaper/internal/report"
	"reaper/internal/sweep"
)

// jobsOn lists every allocation that a result knows of, with its job.
func jobsOn(r sweep.Result) map[inventory.AllocID]inventory.Job {
	jobs := map[inventory.AllocID]inventory.Job{}
	for _, f := range r.Plan.Findings {
		jobs[f.Alloc] = inventory.Job{Name: f.Job}
	}
	for id, a := range r.Snapshot.Listed {
		jobs[id] = a.Job
	}
	for _, a := range r.Plan.Allocations {
		jobs[a.ID] = a.Job
	}
	delete(jobs, "")
	return jobs
}

// allocationsByPrefix finds the allocations whose IDs start with the word.
func allocationsByPrefix(r sweep.Result, word string) (found []report.Target) {
	for _, id := range slices.Sorted(maps.Keys(jobsOn(r))) {
		if strings.HasPrefix(string(id), strings.ToLower(word)) {
			found = append(found, report.Target{Alloc: id})
		}
	}
	return found
}

// containersBy finds the containers with that name, or whose IDs start with the word.
func containersBy(r sweep.Result, word string) (found []report.Target) {
	for _, a := range r.Plan.Allocations {
		for _, item := range a.Items {
			named := item.Name == strings.TrimPrefix(word, "/") || strings.HasPrefix(item.Key, strings.ToLower(word))
			if item.Kind == policy.KindContainer && named {
				found = append(found, report.Target{Alloc: a.ID, Container: item.Key})
			}
		}
	}
	return found
}

// allocationsOfJob finds the allocations of the job, and of its periodic and dispatched runs.
func allocationsOfJob(r sweep.Result, word string) (found []report.Target) {
	jobs := jobsOn(r)
	for _, id := range slices.Sorted(maps.Keys(jobs)) {
		named := func(name string) bool { return name != "" && (name == word || strings.HasPrefix(name, word+"/")) }
		if named(jobs[id].ID) || named(jobs[id].Name) {
			found = append(found, report.Target{Alloc: id})
		}
	}
	return found
}

// exactlyOne is the error for a word that does not match just one thing.
func (in invocation) exactlyOne(r sweep.Result, word string, found []report.Target) error {
	if len(found) == 1 {
		return nil
	}
	if len(found) > 1 {
		var names []string
		for _, t := range found[:min(len(found), 5)] {
			if t.Container != "" {
				names = append(names, "container "+t.Container[:min(len(t.Container), 12)])
			} else {
				names = append(names, "allocation "+string(t.Alloc))
			}
		}
		return usage(fmt.Errorf("%q matches %d things, such as %s; give more of an ID", word, len(found), strings.Join(names, ", ")))
	}
	if err := in.reportProblems(r); err != nil { // It may be on an engine that did not answer.
		return err
	}
	return usage(fmt.Errorf("nothing on this host matches %q; \"reaper sweep --dry-run --all\" lists what is here", word))
}
