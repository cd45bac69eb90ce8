package policy

import (
	"time"

	"reaper/internal/inventory"
)

// Namespace is the file of a network namespace that has no network. An agent leaves one if it dies
// before its first CNI plugin or after its last, or if it gives up a half-made network's lease alone.
type Namespace struct{ Path string }

func (v *allocView) namespaceSubjects() []Subject {
	allSeen := v.snapshot.Answered(inventory.SourceCNI) && !v.snapshot.Failed(inventory.SourceFirewall)
	if v.traces.BareNamespace.Exists == inventory.Unknown || !v.mayBeDead() || !allSeen || len(v.networks) > 0 {
		return nil
	}
	return []Subject{Namespace{v.ID.NamespaceFile()}}
}

func (n Namespace) item(inventory.AllocID) Item {
	return Item{Key: "namespace " + n.Path, Kind: KindNamespace, Name: n.Path}
}

func (Namespace) propose(v *allocView, _ *Item) Decision { return v.verdict }

func (Namespace) leftover(*allocView, Item) (Code, string, advice) { return "", "", advice{} }

// Describe implements Subject.
func (n Namespace) Describe(time.Time) Description {
	return Description{"network namespace", n.Path, "Network namespace", []Fact{{"Path", n.Path}}}
}

// AuditFacts implements Subject.
func (n Namespace) AuditFacts() []Fact { return []Fact{{"paths", n.Path}} }

// JSONFields implements Subject.
func (n Namespace) JSONFields() []JSONField { return []JSONField{Field("path", n.Path)} }
