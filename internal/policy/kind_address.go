package policy

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"reaper/internal/inventory"
)

// Address is an address for which the kernel still has the accept rules or UDP flows of an allocation that has given it up.
type Address struct{ inventory.Unleased }

// addressSubjects lists them with the containers that claim no allocation. Flows count only if they take
// a live allocation's datagrams: any UDP service that stops leaves some, which soon expire.
func (v *allocView) addressSubjects() (all []Subject) {
	if v.ID != "" || !v.snapshot.Answered(inventory.SourceCNI) {
		return nil
	}
	for _, a := range v.snapshot.Firewall.Unleased {
		if a.Count > 0 || slices.ContainsFunc(a.Ports, func(port int) bool { return v.livePorts[port] }) {
			all = append(all, Address{a})
		}
	}
	return all
}

func (a Address) item(inventory.AllocID) Item {
	return Item{Key: "address " + a.Address, Kind: KindAddress, Name: a.Address, Counted: "address"}
}

func (a Address) propose(*allocView, *Item) Decision {
	return remove(Unleased, "the address "+a.Address+" of network "+a.Network+" still has "+a.remains()+", which no lease or CNI cache entry accounts for")
}

func (a Address) remains() string {
	var things []string
	if a.Count > 0 {
		things = append(things, Plural(a.Count, "accept rule"))
	}
	for _, port := range a.Ports {
		things = append(things, fmt.Sprint("UDP flows from port ", port))
	}
	return strings.Join(things, " and ")
}

func (Address) leftover(*allocView, Item) (Code, string, advice) { return "", "", advice{} }

// Describe implements Subject.
func (a Address) Describe(time.Time) Description {
	return Description{"address " + a.Address, "network " + a.Network, "Address " + a.Address, []Fact{{"Has", a.remains()}, {"Network", a.Network}}}
}

// AuditFacts implements Subject.
func (a Address) AuditFacts() []Fact {
	return []Fact{{"network", a.Network}, {"rules", fmt.Sprint(a.Count)}, {"addresses", a.Address}}
}

// JSONFields implements Subject.
func (a Address) JSONFields() []JSONField {
	return []JSONField{Field("network", a.Network), Field("count", a.Count), Field("address", a.Address), ListField("ports", a.Ports)}
}
