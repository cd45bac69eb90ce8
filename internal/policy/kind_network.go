package policy

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"reaper/internal/inventory"
)

// Network is a network attachment.
type Network struct{ inventory.Network }

func (v *allocView) networkSubjects() (all []Subject) {
	for _, n := range v.networks {
		all = append(all, Network{n})
	}
	return all
}

func (n Network) item(inventory.AllocID) Item {
	return Item{Key: n.File, Kind: KindNetwork, Name: n.Name, Since: n.Created}
}

func (n Network) propose(v *allocView, _ *Item) Decision {
	switch {
	case v.verdict.Acts() || !v.atRest():
	case v.hasContainer(Container.unwired):
		return remove(Unwired, "the agent is stopped, and the pause container has lost this network")
	case n.Namespace.Exists == inventory.No:
		return remove(NoNamespace, "the agent is stopped, and "+n.NamespacePath+" is no longer a namespace")
	}
	return v.verdict
}

// leftover is nothing: what keeps a network has a finding of its own.
func (Network) leftover(*allocView, Item) (Code, string, advice) { return "", "", advice{} }

// Describe implements Subject.
func (n Network) Describe(time.Time) Description {
	state := "unknown"
	switch ns := n.Namespace; {
	case ns.Wired == inventory.Yes:
		state = "wired"
	case !mayBeWired(ns):
		state = "unwired"
	}
	return Description{"network " + n.Name, state, "Network " + n.attachment(), []Fact{
		{"Entry", n.File}, {"Namespace", cmp.Or(n.NamespacePath, "not recorded") + ", " + state},
	}}
}

func (n Network) attachment() string {
	return fmt.Sprintf("%s (%s %s)", n.Name, n.Interface, strings.Join(n.Addresses, ", "))
}

// AuditFacts implements Subject.
func (n Network) AuditFacts() []Fact {
	return []Fact{{"network", n.Name}, {"interface", n.Interface}, {"addresses", strings.Join(n.Addresses, ",")}}
}

// JSONFields implements Subject.
func (n Network) JSONFields() []JSONField {
	return []JSONField{Field("network", n.Name), Field("interface", n.Interface), ListField("addresses", n.Addresses)}
}
