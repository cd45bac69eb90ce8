package testhost

import (
	"context"
	"crypto/sha512"
	"encoding/hex"
	"path"
	"slices"
	"strings"
)

// Traces are what an allocation's bridge network has put on the host.
type Traces struct {
	// Rules are its masquerade and port-forwarding chains and rules, as iptables-save prints them.
	Rules []string
	// Leases are the files that reserve its addresses.
	Leases []string
	// Cache lists its entries in the CNI result cache.
	Cache []string
	// Namespaces has its file under /run/netns, which only groups with no Docker task get.
	Namespaces []string
}

// All returns every trace. It is empty once the network has been released.
func (t Traces) All() []string { return slices.Concat(t.Rules, t.Leases, t.Cache, t.Namespaces) }

// Address returns the allocation's address, or "" if it has no lease.
func (t Traces) Address() string {
	if len(t.Leases) == 0 {
		return ""
	}
	return path.Base(t.Leases[0])
}

// Traces looks for everything that names the allocation. Rules that name only its address are in
// ForwardRules.
func (h *Host) Traces(ctx context.Context, allocID string) (Traces, error) {
	// The plugins name chains by a hash of the network and the allocation, of which 21 digits fit.
	sum := sha512.Sum512([]byte("nomad" + allocID))
	rules, err := h.rules(ctx, allocID, hex.EncodeToString(sum[:])[:21])
	if err != nil {
		return Traces{}, err
	}
	const list = `grep -rlsF "$0" /var/lib/cni/networks /run/cni; ls -d /var/lib/cni/results/*"$0"* /run/netns/"$0" 2>/dev/null; true`
	found, err := h.Run(ctx, "sh", "-c", list, allocID)
	traces := Traces{Rules: rules}
	for file := range strings.FieldsSeq(found) {
		switch path.Dir(file) {
		case "/var/lib/cni/results":
			traces.Cache = append(traces.Cache, file)
		case "/run/netns":
			traces.Namespaces = append(traces.Namespaces, file)
		default:
			traces.Leases = append(traces.Leases, file)
		}
	}
	return traces, err
}

// ForwardRules returns the rules that let other machines' packets through to an address.
func (h *Host) ForwardRules(ctx context.Context, address string) ([]string, error) {
	return h.rules(ctx, "-A CNI-FORWARD -d "+address+"/", "-A CNI-FORWARD -s "+address+"/")
}

// rules returns the lines of the firewall that contain any of the words.
func (h *Host) rules(ctx context.Context, words ...string) ([]string, error) {
	list := "iptables-save"
	if h.opts.OnlyNft {
		list = "nft list ruleset"
	}
	firewall, err := h.Shell(ctx, list)
	if err != nil {
		return nil, err
	}
	var rules []string
	for line := range strings.SplitSeq(firewall, "\n") {
		if slices.ContainsFunc(words, func(word string) bool { return strings.Contains(line, word) }) {
			rules = append(rules, line)
		}
	}
	return rules, nil
}
