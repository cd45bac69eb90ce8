package cni

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/google/nftables"

	"reaper/internal/inventory"
)

const natTable = "nat"

// iptablesFamily is IPv4 or IPv6, as iptables has it.
type iptablesFamily struct {
	family  nftables.TableFamily
	program string
	// legacyTables is the file in which the kernel lists the tables of iptables-legacy.
	legacyTables string
}

var iptablesFamilies = []iptablesFamily{
	{nftables.TableFamilyIPv4, "iptables", "/proc/net/ip_tables_names"},
	{nftables.TableFamilyIPv6, "ip6tables", "/proc/net/ip6_tables_names"},
}

func (f iptablesFamily) hasNAT(table Table) bool {
	return table.Name == natTable && table.Family == f.family
}

func (f iptablesFamily) read(ctx context.Context) ([]rule, error) {
	save := exec.CommandContext(ctx, f.program+"-save", "-t", natTable)
	save.WaitDelay = time.Second
	output, err := save.Output()
	if errors.Is(err, exec.ErrNotFound) {
		// Without iptables, the plugins have made no rules in it.
		if _, err := exec.LookPath(f.program); errors.Is(err, exec.ErrNotFound) {
			return nil, nil
		}
	}
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && len(exit.Stderr) > 0 {
		reason, _, _ := strings.Cut(strings.TrimSpace(string(exit.Stderr)), "\n")
		err = fmt.Errorf("%w: %s", err, reason)
	}
	if err != nil {
		return nil, fmt.Errorf("run %s-save: %w", f.program, err)
	}
	saved := string(output)
	// iptables-nft prints this in place of the table, and exits with 0.
	if strings.Contains(saved, "# Table `nat' is incompatible") {
		return nil, fmt.Errorf("%s-save cannot show the nat table, because nft has put rules into it", f.program)
	}
	var rules []rule
	anyAddress := forwardingChains(saved)
	for line := range strings.Lines(saved) {
		if r, ok := parseRule(line); ok {
			r.AnyAddress = anyAddress[r.Chains[0]]
			rules = append(rules, r)
		}
	}
	return rules, nil
}

// forwardingChains says of each chain of the portmap plugin's that forwards a port whether it does
// so from every address of the host. The rules that jump to it name the allocation and the ports.
func forwardingChains(saved string) map[string]bool {
	anyAddress := map[string]bool{}
	for line := range strings.Lines(saved) {
		if strings.HasPrefix(line, "-A CNI-DN-") && strings.Contains(line, " -j DNAT ") {
			chain := strings.Fields(line)[1]
			soFar, seen := anyAddress[chain]
			anyAddress[chain] = (soFar || !seen) && !strings.Contains(line, " -d ")
		}
	}
	return anyAddress
}

var iptablesComment = regexp.MustCompile(`^(?:dnat |snat )?name: \\"([^"]*)\\" id: \\"(` + uuid + `)\\""`)

// parseRule reads a line of iptables-save, if it has a plugin's comment.
func parseRule(line string) (rule, bool) {
	before, comment, _ := strings.Cut(line, ` --comment "`)
	match := iptablesComment.FindStringSubmatch(comment)
	words := strings.Fields(before)
	if match == nil || len(words) < 2 {
		return rule{}, false
	}
	words = append(words, strings.Fields(comment[len(match[0]):])...)
	// The clones let the output be freed.
	r := rule{inventory.AllocID(strings.Clone(match[2])), inventory.RuleSet{Network: strings.Clone(match[1])}}
	chain := words[1]
	for i, value := range words[1:] {
		switch words[i] {
		case "-s":
			if source, err := netip.ParsePrefix(value); err == nil && source.IsSingleIP() {
				r.Addresses = append(r.Addresses, source.Addr().String())
			}
		case "--dports", "--dport":
			for text := range strings.SplitSeq(value, ",") {
				if port, err := strconv.Atoi(text); err == nil {
					r.Ports = append(r.Ports, port)
				}
			}
		case "-j":
			if strings.HasPrefix(value, "CNI-") {
				chain = value
			}
		}
	}
	r.Chains = []string{strings.Clone(chain)}
	return r, true
}
