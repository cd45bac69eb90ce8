// Command vuln compares the advisories that govulncheck found with the statements that reaper ships.
// Both files are OpenVEX. "make vuln" runs it.
//
//	go run ./test/vuln FOUND SHIPPED
package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
)

func main() {
	if len(os.Args) != 3 {
		fmt.Fprintln(os.Stderr, "usage: vuln FOUND SHIPPED")
		os.Exit(2)
	}
	if err := run(os.Args[1], os.Args[2]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(foundPath, shippedPath string) error {
	found, err := readStatements(foundPath)
	if err != nil {
		return err
	}
	shipped, err := readStatements(shippedPath)
	if err != nil {
		return err
	}
	if err := compare(found, shipped); err != nil {
		return err
	}
	fmt.Printf("%d advisories name a module of reaper's, and %s answers each.\n", len(found), shippedPath)
	return nil
}

// compare also objects to a statement that answers nothing, so that an empty database cannot pass.
func compare(found, shipped []statement) error {
	var errs []error
	for _, advisory := range found {
		if !slices.ContainsFunc(shipped, advisory.sameSubject) {
			errs = append(errs, fmt.Errorf("%s in %s has no statement: raise the requirement, or add one if reaper does not link the code",
				advisory.Vulnerability.Name, advisory.modules()))
		}
	}
	for _, answer := range shipped {
		if !slices.ContainsFunc(found, answer.sameSubject) {
			errs = append(errs, fmt.Errorf("%s in %s was not found: update the database, or delete the statement",
				answer.Vulnerability.Name, answer.modules()))
		}
	}
	return errors.Join(errs...)
}
