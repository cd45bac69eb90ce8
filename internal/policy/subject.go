package policy

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/docker/go-units"

	"reaper/internal/inventory"
)

// Subject is what an item is about. Each kind has one type, in a file of its own, that states all
// that is particular to it. The linter fails a type switch that leaves one out.
//
//sumtype:decl
type Subject interface {
	// item fills in all but the decision.
	item(id inventory.AllocID) Item
	// propose gives the decision that the item starts from, before the holds.
	propose(v *allocView, it *Item) Decision
	// leftover is the finding for an item that a hold leaves to the operator, less the hold's own
	// words. With no evidence, there is none.
	leftover(v *allocView, it Item) (code Code, evidence string, advised advice)

	// Describe is for people, AuditFacts for the audit log, and JSONFields for scripts.
	Describe(now time.Time) Description
	AuditFacts() []Fact
	JSONFields() []JSONField
}

// Description is an item in words.
type Description struct {
	// Label and State stand in the table.
	Label, State string
	// Title and Facts stand in an explanation.
	Title string
	Facts []Fact
}

// Fact is a named piece of text.
type Fact struct{ Name, Value string }

// JSONField is one field of a JSON object.
type JSONField struct {
	Name  string
	Value json.RawMessage
}

// Field encodes a field. The value must be plain data, which always encodes.
func Field[T any](name string, value T) JSONField {
	encoded, _ := json.Marshal(value)
	return JSONField{name, encoded}
}

// ListField is Field for a list, which is never null.
func ListField[T any](name string, values []T) JSONField {
	return Field(name, append([]T{}, values...))
}

// Size writes a number of bytes for people.
func Size(bytes int64) string { return units.BytesSize(float64(bytes)) }

// Age writes the time since a moment in its largest whole unit.
func Age(moment, now time.Time) string {
	switch d := max(now.Sub(moment), 0); {
	case moment.IsZero():
		return "-"
	case d < 2*time.Minute:
		return fmt.Sprintf("%ds", d/time.Second)
	case d < 2*time.Hour:
		return fmt.Sprintf("%dm", d/time.Minute)
	case d < 48*time.Hour:
		return fmt.Sprintf("%dh", d/time.Hour)
	default:
		return fmt.Sprintf("%dd", d/(24*time.Hour))
	}
}

// Plural writes a count with its noun.
func Plural(count int, noun string) string {
	if count == 1 {
		return "1 " + noun
	}
	if members, ok := strings.CutPrefix(noun, "set of "); ok {
		return strconv.Itoa(count) + " sets of " + members
	}
	if stem, ok := strings.CutSuffix(noun, "y"); ok {
		noun = stem + "ie"
	} else if strings.HasSuffix(noun, "s") {
		noun += "e"
	}
	return strconv.Itoa(count) + " " + noun + "s"
}
