package policy

import (
	"strconv"
	"time"

	"reaper/internal/inventory"
)

// Accepts is the accept rules for an address that nobody has.
type Accepts struct{ inventory.Unleased }

// acceptSubjects lists them with the containers that claim no allocation.
func (v *allocView) acceptSubjects() (all []Subject) {
	if v.ID != "" || !v.snapshot.Answered(inventory.SourceCNI) {
		return nil
	}
	for _, rules := range v.snapshot.Firewall.Unleased {
		all = append(all, Accepts{rules})
	}
	return all
}

func (a Accepts) item(inventory.AllocID) Item {
	return Item{Key: "accepts " + a.Address, Kind: KindAccepts, Name: a.Address, Counted: "set of accept rules"}
}

func (a Accepts) propose(*allocView, *Item) Decision {
	return remove(Unleased, "no lease and no CNI cache entry has the address "+a.Address+" of network "+a.Network)
}

func (Accepts) leftover(*allocView, Item) (Code, string, advice) { return "", "", advice{} }

// Describe implements Subject.
func (a Accepts) Describe(time.Time) Description {
	return Description{"accept rules for " + a.Address, "network " + a.Network, "Accept rules for " + a.Address, []Fact{
		{"Rules", strconv.Itoa(a.Count) + " in CNI-FORWARD"}, {"Network", a.Network},
	}}
}

// AuditFacts implements Subject.
func (a Accepts) AuditFacts() []Fact {
	return []Fact{{"network", a.Network}, {"rules", strconv.Itoa(a.Count)}, {"addresses", a.Address}}
}

// JSONFields implements Subject.
func (a Accepts) JSONFields() []JSONField {
	return []JSONField{Field("network", a.Network), Field("count", a.Count), Field("address", a.Address)}
}
