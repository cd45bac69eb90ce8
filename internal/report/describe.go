package report

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"reaper/internal/inventory"
	"reaper/internal/policy"
)

// description is an item in words.
type description struct {
	// label and state stand in the table.
	label, state string
	// title and facts stand in an explanation.
	title string
	facts []fact
}

type fact struct{ label, text string }

func describe(item policy.Item, now time.Time) description {
	switch s := item.Subject.(type) {
	case policy.Container:
		return describeContainer(s, now)
	case policy.Process:
		if len(s.Members) == 0 {
			return description{"empty cgroup", s.Cgroup, "Empty cgroup of task " + s.Name, []fact{{"Cgroup", s.Cgroup}}}
		}
		facts := []fact{{"Runs as", s.Summary()}, {"Cgroup", cmp.Or(s.Cgroup, "none that is proved to be its own")}}
		if s.Executor.PID != 0 {
			facts = append(facts, fact{"Executor", fmt.Sprintf("process %d, holding %s", s.Executor.PID, policy.Size(s.ExecutorBytes))})
		}
		return description{"process task " + s.Name, s.Summary(), "Process task " + s.Name, facts}
	case policy.Network:
		state := networkState(s.Namespace)
		return description{"network " + s.Name, state, "Network " + attachment(s.Network), []fact{
			{"Entry", s.File}, {"Namespace", cmp.Or(s.NamespacePath, "not recorded") + ", " + state},
		}}
	case policy.FirewallRules:
		return description{Plural(s.Count, "firewall rule"), "network " + item.Name, "Firewall rules of network " + item.Name, []fact{
			{"Rules", fmt.Sprintf("%d in %s", s.Count, cmp.Or(s.NativeTable, "iptables"))},
			{"Addresses", cmp.Or(strings.Join(s.Addresses, ", "), "none")}, {"Ports", cmp.Or(strings.Trim(fmt.Sprint(s.Ports), "[]"), "none")},
		}}
	case policy.Helper:
		return description{"helper " + item.Name, policy.Size(s.Bytes), "Helper " + item.Name, []fact{
			{"Task", cmp.Or(s.Task, "not known")}, {"Memory", policy.Size(s.Bytes)},
		}}
	case policy.Secrets:
		return description{"secrets", Plural(len(s.Paths), "directory"), "Secrets", []fact{{"Paths", strings.Join(s.Paths, ", ")}}}
	case policy.Directory:
		return description{"directory", s.SizeText(), "Directory " + s.Path, []fact{{"Size", cmp.Or(s.SizeText(), "not measured yet")}}}
	case policy.Repair:
		return description{"lost network " + s.Name, strings.Join(s.Addresses, ", "), "Repair of network " + attachment(s.Network), []fact{
			{"Into", fmt.Sprintf("pause container %s, started %s ago", inventory.Short(s.Pause.ID), age(s.Pause.Started, now))},
		}}
	}
	return description{}
}

func describeContainer(c policy.Container, now time.Time) description {
	label := "task " + c.Identity.Task
	switch {
	case c.IsPause():
		label = "pause container"
	case c.Identity.Owner != inventory.Ours && c.Identity.Owner != inventory.Presumed:
		label = "container " + c.Name
	}
	state := fmt.Sprintf("%s, created %s ago from %s", c.State, age(c.Created, now), c.Image)
	if c.State.Exited() && c.Inspected {
		state += fmt.Sprintf("; exit code %d, %s ago", c.ExitCode, age(c.Finished, now))
	}
	return description{label, fmt.Sprintf("%s, %s", c.Engine, c.State), fmt.Sprintf("Container %s (%s)", c.Name, inventory.Short(c.ID)), []fact{
		{"Engine", fmt.Sprintf("%s at %s", c.Engine, c.Socket)}, {"State", state},
		{"Identity", fmt.Sprintf("%s: %s", c.Identity.Owner, c.Identity.Evidence)}, {"Label", cmp.Or(c.AllocLabel, "none")},
	}}
}

func attachment(n inventory.Network) string {
	return fmt.Sprintf("%s (%s %s)", n.Name, n.Interface, strings.Join(n.Addresses, ", "))
}

func networkState(ns inventory.Namespace) string {
	switch {
	case ns.Wired == inventory.Yes:
		return "wired"
	case ns.Exists == inventory.No || ns.Wired == inventory.No:
		return "unwired"
	}
	return "unknown"
}
