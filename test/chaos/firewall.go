package main

import "context"

// This file has the faults of the path to live allocations. Nobody undoes them but reaper.

// reloadFirewall does what nftables.service does, with a ruleset that forwards nothing.
func (r *run) reloadFirewall(ctx context.Context, _ fault) error {
	_, err := r.host.Shell(ctx, "nft flush ruleset; iptables -P FORWARD DROP")
	return err
}

func (r *run) flushTable(ctx context.Context, f fault) error {
	table := "filter"
	if f.variant {
		table = "nat"
	}
	_, err := r.host.Run(ctx, "iptables", "--table", table, "--flush")
	return err
}

// restoreFirewall brings back the rules of allocations that may have ended, and takes those of newer ones.
func (r *run) restoreFirewall(ctx context.Context, _ fault) error {
	_, err := r.host.Shell(ctx, "iptables-restore <"+savedRules)
	return err
}

const savedRules = "/opt/saved.rules"

func (r *run) saveFirewall(ctx context.Context) error {
	_, err := r.host.Shell(ctx, "iptables-save >"+savedRules)
	return err
}

func (r *run) deleteBridge(ctx context.Context, _ fault) error {
	_, err := r.host.Shell(ctx, "[ ! -e /sys/class/net/nomad ] || ip link delete nomad")
	return err
}
