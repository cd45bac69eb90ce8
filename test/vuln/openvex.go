package main

import (
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"slices"
	"strings"
)

// statement is what an OpenVEX file says about one advisory.
type statement struct {
	Vulnerability struct{ Name string }
	Products      []struct {
		Subcomponents []struct {
			Module module `json:"@id"`
		}
	}
	Status, Justification string
	Impact                string `json:"impact_statement"`
}

// module is PATH@VERSION. OpenVEX writes it as a package URL.
type module string

func (m *module) UnmarshalText(purl []byte) error {
	name, err := url.PathUnescape(strings.TrimPrefix(string(purl), "pkg:golang/"))
	*m = module(name)
	return err
}

func (s statement) modules() []module {
	var modules []module
	for _, product := range s.Products {
		for _, component := range product.Subcomponents {
			modules = append(modules, component.Module)
		}
	}
	slices.Sort(modules)
	return modules
}

func (s statement) sameSubject(other statement) bool {
	return s.Vulnerability == other.Vulnerability && slices.Equal(s.modules(), other.modules())
}

func readStatements(path string) ([]statement, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var document struct{ Statements []statement }
	if err := json.Unmarshal(text, &document); err != nil {
		return nil, fmt.Errorf("read %s as OpenVEX: %w", path, err)
	}
	return document.Statements, nil
}
