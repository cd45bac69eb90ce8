package main

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"reaper/test/chaos/oracle"
)

// figures count what the run itself has done.
type figures struct {
	struck   map[string]int // faults, by kind
	rounds   map[string]int // by their settings
	commands map[string]int // those that the operator typed, by the finding's code
	// services counts those that should have answered after each round.
	services  int
	incidents []incident
}

// summary holds the figures of a run.
type summary struct {
	options
	oracle.Tally
	violations []oracle.Violation
	nomad      string
	duration   time.Duration
	figures
	holds []string
}

// add adds the figures of a run that was made beside this one.
func (s *summary) add(other summary) {
	s.Add(other.Tally)
	s.nomad, s.duration = cmp.Or(s.nomad, other.nomad), max(s.duration, other.duration)
	s.violations, s.incidents, s.services = append(s.violations, other.violations...), append(s.incidents, other.incidents...), s.services+other.services
	s.struck, s.rounds, s.commands = oracle.Sum(s.struck, other.struck), oracle.Sum(s.rounds, other.rounds), oracle.Sum(s.commands, other.commands)
	s.holds = slices.Compact(slices.Sorted(slices.Values(slices.Concat(s.holds, other.holds))))
}

func (s summary) String() string {
	var text strings.Builder
	fmt.Fprintf(&text, "seed %d, Nomad %s, %s\n", s.seed, s.nomad, s.duration.Round(time.Second))
	text.WriteString(counts("faults", s.struck))
	text.WriteString(counts("rounds", s.rounds))
	fmt.Fprintf(&text, "%5d allocations\n", s.Allocations)
	fmt.Fprintf(&text, "%5d changes judged\n", s.Judged)
	fmt.Fprintf(&text, "%5d answers to the neighbour\n", s.Answered)
	text.WriteString(counts("outcomes in the audit log", s.Changes))
	text.WriteString(counts("changes that failed", s.Failures))
	text.WriteString(describeIncidents(s.services, s.incidents))
	fmt.Fprintf(&text, "%5d sticky files followed, and %d too young to follow\n", s.FollowedData, s.UnseenData)
	text.WriteString(counts("findings that needed their command", s.commands))
	fmt.Fprintf(&text, "%5d reasons to keep: %s\n", len(s.holds), strings.Join(s.holds, " "))
	text.WriteString(counts("ended allocations whose things were still wanted", s.SpokenFor))
	text.WriteString(counts("allowances", s.Allowances))
	fmt.Fprintf(&text, "%5d violations\n", len(s.violations))
	for _, violation := range s.violations {
		fmt.Fprintf(&text, "      %s\n", violation)
	}
	return text.String()
}

// counts gives a total, and below it the parts.
func counts[Name ~string](title string, parts map[Name]int) string {
	var lines strings.Builder
	total := 0
	for _, name := range slices.Sorted(maps.Keys(parts)) {
		total += parts[name]
		fmt.Fprintf(&lines, "%11d %s\n", parts[name], name)
	}
	return fmt.Sprintf("%5d %s\n%s", total, title, &lines)
}
