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
	looksOnly = regexp.MustCompile(`^(reaper explain|nomad alloc (status|logs)) `)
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
	if p.due[f].IsZero() && disrupts.MatchString(f.Next) {
		p.due[f] = time.Now().Add(secondThoughts)
	}
	if time.Now().Before(p.due[f]) {
		return true
	}
	p.commands[f.Code]++
	switch output := p.enter(ctx, f.Next); {
	case f.Next == "reaper doctor" && strings.Contains(output, `"reaper release-brake"`):
		_ = p.oracle.ResetBrake(func() error { p.enter(ctx, "reaper release-brake"); return nil }) // The error is the function's.
	case strings.HasPrefix(f.Next, "ls ") && strings.Contains(output, dataPrefix):
		p.giveUpData(ctx, f)
	}
	p.due[f] = time.Now().Add(retypeAfter)
	return true
}

// giveUpData follows the rest of the finding's advice, which is in the daemon's log, once its command has shown the data.
func (p operator) giveUpData(ctx context.Context, f oracle.Finding) {
	const script = `journalctl --unit=reaper --priority=warning..warning --output=cat | grep -o "reaper sweep --force [^;]*$0 then" | tail -n 1`
	if advice, _ := p.host.Run(ctx, "sh", "-c", script, f.AllocID); advice != "" { // Else the finding stays, and is a violation.
		p.oracle.GiveUpData(f.AllocID)
		p.enter(ctx, strings.TrimSuffix(advice, " then"))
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
	if result.ExitCode != 0 && command != "reaper doctor" {
		p.log.Print(result.Stdout)
	}
	return result.Stdout
}
