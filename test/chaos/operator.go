package main

import (
	"context"
	"regexp"
	"strings"
	"time"

	"reaper/test/chaos/oracle"
)

// This file plays the person who looks after the host. They type what a finding tells them to, and nothing else.

const (
	// secondThoughts is how long they watch a finding before they stop or purge anything in Nomad. It gives a
	// replacement time to start, and reaper to deal with the old copy.
	secondThoughts = 15 * time.Second
	// retypeAfter is when they try a command again.
	retypeAfter = 10 * time.Second
	// commandTime bounds a command.
	commandTime = 30 * time.Second
)

// nomadVariables is a file with what Nomad's CLI needs to reach the agent.
const nomadVariables = "/root/nomad.env"

var (
	// looksOnly matches the commands that only show the trouble.
	looksOnly      = regexp.MustCompile(`^(reaper explain|journalctl|nomad alloc (status|logs)) `)
	forcedDeletion = regexp.MustCompile(`reaper sweep --force [-\w ]+? [-0-9a-f]{36}`)
	// disrupts matches those that end or restart work.
	disrupts = regexp.MustCompile(`^nomad (alloc|operator) `)
)

// operator is the person during one wait for the host to settle.
type operator struct {
	*run
	due map[oracle.Finding]time.Time
}

func (p operator) attend(ctx context.Context, f oracle.Finding) (mendable bool) {
	if looksOnly.MatchString(f.Next) {
		return false
	}
	// As its finding warns, this one cannot end a client's retries of a kill, which take minutes.
	mendable = !strings.Contains(f.Next, "-no-shutdown-delay")
	if p.due[f].IsZero() && disrupts.MatchString(f.Next) {
		p.due[f] = time.Now().Add(secondThoughts)
	}
	if time.Now().Before(p.due[f]) {
		return mendable
	}
	p.commands[f.Code]++
	if f.Code != "sticky-disk" && f.Code != "leftover-directory" {
		p.helped.Store(true)
	}
	if f.Next == oracle.ReleaseBrake {
		_ = p.oracle.ResetBrake(func() error { p.enter(ctx, f.Next); return nil }) // The error is the function's.
	} else if output := p.enter(ctx, f.Next); strings.HasPrefix(f.Next, "ls ") && (f.Code != "sticky-disk" || strings.Contains(output, dataPrefix)) {
		p.giveUpData(ctx, f)
	}
	p.due[f] = time.Now().Add(retypeAfter)
	return mendable
}

// giveUpData follows the rest of the finding's advice, which no metric has, once its command has shown the data.
func (p operator) giveUpData(ctx context.Context, f oracle.Finding) {
	// Without such advice the finding stays, and is a violation.
	if advice := forcedDeletion.FindString(p.enter(ctx, "reaper sweep --dry-run "+f.AllocID)); advice != "" {
		p.oracle.GiveUpData(f.AllocID)
		p.enter(ctx, advice)
	}
}

// enter types a command, and returns its output. If it fails, its finding stays.
func (p operator) enter(ctx context.Context, command string) string {
	ctx, cancel := context.WithTimeout(ctx, commandTime)
	defer cancel()
	prelude := "export " + strings.Join(oracle.Settings(oracle.Operator), " ")
	if strings.HasPrefix(command, "nomad ") {
		prelude = ". " + nomadVariables
	}
	result, err := p.host.Exec(ctx, "sh", "-c", prelude+"; exec 2>&1; "+command)
	p.log.Printf("typed: %s (exit code %d, error %v)", command, result.ExitCode, err)
	if result.ExitCode != 0 {
		p.log.Print(result.Stdout)
	}
	return result.Stdout
}
