package main

import (
	"debug/elf"
	"debug/gosym"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const shippedFile = "../../packaging/reaper.openvex.json"

func TestStatementsAreTrueOfTheBinary(t *testing.T) {
	if testing.Short() {
		t.Skip("it builds reaper")
	}
	linked := linkedPackages(t)
	for _, s := range shipped(t) {
		if s.Status != "not_affected" || s.Justification != "vulnerable_code_not_present" || len(s.modules()) == 0 {
			t.Errorf("this test cannot check %+v", s)
		}
		for _, m := range s.modules() {
			if err := checkClaim(s.Impact, linked[m]); err != nil {
				t.Errorf("%s in %s: %v", s.Vulnerability.Name, m, err)
			}
		}
	}
}

func TestFalseClaimsAreCaught(t *testing.T) {
	linked := []string{"api/types/mount", "client"}
	for claim, holds := range map[string]bool{
		"links only: api/types/..., client": true,
		"links none of: daemon/..., api":    true,
		"links only: client":                false,
		"links only: api/types, client":     false,
		"links none of: client/...":         false,
		"is not affected":                   false,
	} {
		if err := checkClaim(claim, linked); (err == nil) != holds {
			t.Errorf("%q: %v", claim, err)
		}
	}
	if checkClaim("links none of: daemon", nil) == nil {
		t.Error("a claim about a version that the binary lacks has passed")
	}
}

func TestCompare(t *testing.T) {
	all := shipped(t)
	if err := compare(all, all); err != nil {
		t.Error(err)
	}
	for complaint, err := range map[string]error{"has no statement": compare(all, all[1:]), "was not found": compare(nil, all)} {
		if err == nil || !strings.Contains(err.Error(), complaint) || !strings.Contains(err.Error(), all[0].Vulnerability.Name) {
			t.Errorf("want %q, got %v", complaint, err)
		}
	}
}

func shipped(t *testing.T) []statement {
	t.Helper()
	statements, err := readStatements(shippedFile)
	if err != nil || len(statements) == 0 {
		t.Fatalf("%d statements, %v", len(statements), err)
	}
	return statements
}

// checkClaim holds the end of an impact statement against the packages that are linked of its module.
func checkClaim(impact string, linked []string) error {
	claim := regexp.MustCompile(`links (only|none of): (.+)$`).FindStringSubmatch(impact)
	if claim == nil {
		return errors.New(`the statement must end in "links only: PACKAGES" or "links none of: PACKAGES"`)
	}
	if len(linked) == 0 {
		return errors.New("the binary has no code of this version of the module")
	}
	for _, pkg := range linked {
		listed := slices.ContainsFunc(strings.Split(claim[2], ", "), func(pattern string) bool {
			root, tree := strings.CutSuffix(pattern, "/...")
			return pkg == root || tree && strings.HasPrefix(pkg, root+"/")
		})
		if listed != (claim[1] == "only") {
			return fmt.Errorf("the binary holds %s", pkg)
		}
	}
	return nil
}

// linkedPackages builds reaper as a release is built, and reads the binary's table of source files,
// which survives stripping and includes inlined code. Its entries are MODULE@VERSION/PACKAGE/FILE.
func linkedPackages(t *testing.T) map[module][]string {
	t.Helper()
	program := filepath.Join(t.TempDir(), "reaper")
	build := exec.CommandContext(t.Context(), "go", "build", "-trimpath", "-buildvcs=false", "-ldflags=-s -w", "-o", program, "reaper/cmd/reaper")
	build.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS=linux")
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	binary, err := elf.Open(program)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = binary.Close() }()
	lines, err := binary.Section(".gopclntab").Data()
	if err != nil {
		t.Fatal(err)
	}
	table, err := gosym.NewTable(nil, gosym.NewLineTable(lines, binary.Section(".text").Addr))
	if err != nil {
		t.Fatal(err)
	}
	linked := map[module][]string{}
	inModule := regexp.MustCompile(`^([^@]+@[^/]+)/(.+)$`)
	for file := range table.Files {
		if parts := inModule.FindStringSubmatch(file); parts != nil {
			linked[module(parts[1])] = append(linked[module(parts[1])], path.Dir(parts[2]))
		}
	}
	return linked
}
