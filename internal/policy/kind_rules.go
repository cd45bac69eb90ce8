package policy

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"reaper/internal/inventory"
)

// FirewallRules is a set of firewall rules that no attachment accounts for.
type FirewallRules struct{ inventory.RuleSet }

// ruleSubjects leaves out the rules of a network that is still there. What its release does not take along shows afterwards.
func (v *allocView) ruleSubjects() (all []Subject) {
	for _, rules := range v.traces.Rules {
		accounted := slices.ContainsFunc(v.networks, func(n inventory.Network) bool {
			return n.Name == rules.Network || n.Name == "" || rules.Network == ""
		})
		if v.mayBeDead() && !accounted && v.snapshot.Answered(inventory.SourceCNI) {
			all = append(all, FirewallRules{rules})
		}
	}
	return all
}

func (r FirewallRules) item(id inventory.AllocID) Item {
	return Item{Key: fmt.Sprintf("rules %s %s %s%s", id, r.Network, r.NativeTable, r.Interface), Kind: KindRules, Name: r.name(), Counted: "set of firewall rules"}
}

func (r FirewallRules) name() string { return cmp.Or(r.Network, "unnamed") }

// ofAnotherNetwork is false for the port rules of nftables, which name no network at all.
func (r FirewallRules) ofAnotherNetwork() bool { return !r.AgentsNetwork && r.Network != "" }

func (FirewallRules) propose(v *allocView, _ *Item) Decision { return v.verdict }

func (r FirewallRules) leftover(v *allocView, it Item) (Code, string, advice) {
	list := "iptables-save -t nat"
	if r.NativeTable != "" {
		list = "nft list ruleset"
	}
	return LeftoverFirewall, fmt.Sprintf("%d NAT rules name it, with no CNI cache entry or lease behind them", r.Count),
		advice{next: cmp.Or(it.cause.next, command(list+" | grep", string(v.ID)))}
}

// Describe implements Subject.
func (r FirewallRules) Describe(time.Time) Description {
	return Description{Plural(r.Count, "firewall rule"), "network " + r.name(), "Firewall rules of network " + r.name(), []Fact{
		{"Rules", fmt.Sprintf("%d in %s", r.Count, cmp.Or(r.NativeTable, "iptables"))},
		{"Addresses", cmp.Or(strings.Join(r.Addresses, ", "), "none")}, {"Ports", cmp.Or(strings.Trim(fmt.Sprint(r.Ports), "[]"), "none")},
	}}
}

// AuditFacts implements Subject.
func (r FirewallRules) AuditFacts() []Fact {
	return []Fact{{"network", r.Network}, {"rules", strconv.Itoa(r.Count)}, {"addresses", strings.Join(r.Addresses, ",")}}
}

// JSONFields implements Subject.
func (r FirewallRules) JSONFields() []JSONField {
	return []JSONField{Field("network", r.Network), Field("count", r.Count), ListField("addresses", r.Addresses), ListField("ports", r.Ports)}
}
