package cni

import (
	"errors"
	"io/fs"
	"os"
	"strings"

	"github.com/google/nftables"
	"golang.org/x/sys/unix"
)

// Table is one of the firewall's tables.
type Table struct {
	Name   string
	Family nftables.TableFamily
	// Legacy marks a table of iptables-legacy, which nftables does not see.
	Legacy bool
}

// Kernel is what the kernel tells about its firewall without the help of a program.
type Kernel interface {
	Tables() ([]Table, error)
	// Lacks reports that an nftables table surely has no such chain.
	Lacks(table Table, chain string) bool
	// Rules lists a chain of an nftables table. One that does not exist has none.
	Rules(table Table, chain string) ([]*nftables.Rule, error)
}

// netfilter is the running kernel.
type netfilter struct{}

func (netfilter) Tables() ([]Table, error) {
	native, err := new(nftables.Conn).ListTables()
	// These are the answers of a kernel that has no nftables.
	if err != nil && !errors.Is(err, unix.EPROTONOSUPPORT) && !errors.Is(err, unix.EINVAL) && !errors.Is(err, unix.EOPNOTSUPP) {
		return nil, err
	}
	var tables []Table
	for _, table := range native {
		tables = append(tables, Table{Name: table.Name, Family: table.Family})
	}
	for _, family := range iptablesFamilies {
		names, err := os.ReadFile(family.legacyTables)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		for name := range strings.FieldsSeq(string(names)) {
			tables = append(tables, Table{Name: name, Family: family.family, Legacy: true})
		}
	}
	return tables, nil
}

func (netfilter) Lacks(table Table, chain string) bool {
	_, err := new(nftables.Conn).ListChain(&nftables.Table{Name: table.Name, Family: table.Family}, chain)
	// The library passes on only the text of this error.
	return err != nil && strings.HasSuffix(err.Error(), unix.ENOENT.Error())
}

func (netfilter) Rules(table Table, chain string) ([]*nftables.Rule, error) {
	return new(nftables.Conn).GetRules(&nftables.Table{Name: table.Name, Family: table.Family}, &nftables.Chain{Name: chain})
}
