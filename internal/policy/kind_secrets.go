package policy

import (
	"strings"
	"time"

	"reaper/internal/inventory"
)

// Secrets is the secrets of all the tasks in an allocation's directory.
type Secrets struct {
	Directory string
	Paths     []string
}

func (v *allocView) secretsSubjects() []Subject {
	if !v.hasLeftDirectory() || len(v.traces.Contents.Secrets) == 0 {
		return nil
	}
	return []Subject{Secrets{v.Directory, v.traces.Contents.Secrets}}
}

func (s Secrets) item(id inventory.AllocID) Item {
	return Item{Key: "secrets " + string(id), Kind: KindSecrets, Name: s.Directory, Counted: "set of secrets"}
}

func (Secrets) propose(v *allocView, _ *Item) Decision { return v.proposeFiles() }

func (s Secrets) leftover(_ *allocView, it Item) (Code, string, advice) {
	return LeftoverSecrets, "its secrets are still at " + strings.Join(s.Paths, ", "), advice{next: it.cause.next}
}

// Describe implements Subject.
func (s Secrets) Describe(time.Time) Description {
	return Description{"secrets", Plural(len(s.Paths), "directory"), "Secrets", []Fact{{"Paths", strings.Join(s.Paths, ", ")}}}
}

// AuditFacts implements Subject.
func (s Secrets) AuditFacts() []Fact { return []Fact{{"paths", strings.Join(s.Paths, ",")}} }

// JSONFields implements Subject.
func (s Secrets) JSONFields() []JSONField { return []JSONField{ListField("paths", s.Paths)} }
