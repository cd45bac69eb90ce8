package history

import (
	"slices"
	"strings"
	"time"

	"reaper/internal/inventory"
	"reaper/internal/policy"
	"reaper/internal/store"
	"reaper/internal/sweep"
)

// Story is the changes to one allocation, oldest first. It is never empty. The changes that belong to no
// allocation, such as those to stray accept rules, make one story with an empty ID.
type Story []store.Change

// Stories groups the changes made from a moment on by allocation, oldest first.
func Stories(changes []store.Change, from time.Time) (stories []Story) {
	changes = slices.DeleteFunc(slices.Clone(changes), func(c store.Change) bool { return c.Time.Before(from) })
	slices.SortStableFunc(changes, func(a, b store.Change) int { return a.Time.Compare(b.Time) })
	places := map[inventory.AllocID]int{}
	for _, c := range changes {
		place, known := places[c.Alloc]
		if !known {
			place, stories = len(stories), append(stories, nil)
			places[c.Alloc] = place
		}
		stories[place] = append(stories[place], c)
	}
	return stories
}

// Matching keeps the changes to the allocations that the word means. That is a job's name, which covers
// its periodic and dispatched runs. Failing that, it is a container's name or the start of an allocation's ID.
func Matching(changes []store.Change, word string) []store.Change {
	ofJob := func(name string) bool { return name != "" && (name == word || strings.HasPrefix(name, word+"/")) }
	meant := map[inventory.AllocID]bool{}
	for _, means := range []func(store.Change) bool{
		func(c store.Change) bool { return ofJob(c.Job.ID) || ofJob(c.Job.Name) },
		func(c store.Change) bool {
			return c.Kind == string(policy.KindContainer) && c.Name == word || strings.HasPrefix(string(c.Alloc), strings.ToLower(word))
		},
	} {
		for _, c := range changes {
			if means(c) {
				meant[c.Alloc] = true
			}
		}
		if len(meant) > 0 {
			break
		}
	}
	return slices.DeleteFunc(slices.Clone(changes), func(c store.Change) bool { return !meant[c.Alloc] })
}

// Alloc is the allocation's ID.
func (s Story) Alloc() inventory.AllocID { return s[0].Alloc }

// Job is the allocation's job, which only some of the changes may have known.
func (s Story) Job() inventory.Job {
	return s[max(0, slices.IndexFunc(s, func(c store.Change) bool { return c.Job.Name != "" }))].Job
}

// Reasons lists the reasons for the changes, each once.
func (s Story) Reasons() []string { return s.distinct(func(c store.Change) string { return c.Reason }) }

// Commands lists the commands that made the changes, each once.
func (s Story) Commands() []string {
	return s.distinct(func(c store.Change) string { return c.Command })
}

func (s Story) distinct(field func(store.Change) string) (values []string) {
	for _, c := range s {
		if !slices.Contains(values, field(c)) {
			values = append(values, field(c))
		}
	}
	return values
}

// Totals is what some changes add up to.
type Totals struct {
	Allocations int
	Freed       int64
	// Repairs counts the repairs of networks, and Timed those of which it is known how long the network was down.
	Repairs, Timed int
	Down, Longest  time.Duration
}

// Sum adds up the stories.
func Sum(stories ...Story) (t Totals) {
	for _, s := range stories {
		if s.Alloc() != "" {
			t.Allocations++
		}
	}
	for _, c := range slices.Concat(stories...) {
		t.Freed += c.Freed
		if c.Outcome == string(sweep.Repaired) {
			t.Repairs++
		}
		if c.Down > 0 {
			t.Timed, t.Down, t.Longest = t.Timed+1, t.Down+c.Down, max(t.Longest, c.Down)
		}
	}
	return t
}
