package cni

import (
	"encoding/binary"
	"fmt"
	"net/netip"
	"regexp"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"github.com/google/nftables/userdata"

	"reaper/internal/inventory"
)

// The tables of the plugins' nftables backend.
const (
	PortTable       = "cni_hostport"
	MasqueradeTable = "cni_plugins_masquerade"
)

// nativeChains are the chains in which that backend puts an attachment's rules.
var nativeChains = map[string][]string{
	PortTable:       {"hostports", "hostip_hostports", "masquerading"},
	MasqueradeTable: {"masq_checks"},
}

// nativeComment matches both plugins' comments. That of portmap is the bare ID.
var nativeComment = regexp.MustCompile(`^(?:[0-9a-f-]+, net: (.*), if: (.*), id: )?(` + uuid + `)$`)

func readNative(kernel Kernel, table Table) ([]rule, error) {
	var rules []rule
	for _, chain := range nativeChains[table.Name] {
		listed, err := kernel.Rules(table, chain)
		if err != nil {
			return nil, fmt.Errorf("read the nftables table %s: %w", table.Name, err)
		}
		for _, native := range listed {
			comment, _ := userdata.GetString(native.UserData, userdata.TypeComment)
			if match := nativeComment.FindStringSubmatch(comment); match != nil {
				r := rule{inventory.AllocID(match[3]), inventory.RuleSet{Network: match[1], Interface: match[2], NativeTable: table.Name}}
				r.readMatches(native)
				rules = append(rules, r)
			}
		}
	}
	return rules, nil
}

// readMatches finds the source address and the destination port that a rule asks for. Each is a
// load from a header, followed by a comparison.
func (r *rule) readMatches(native *nftables.Rule) {
	const ipv4Source, ipv6Source, destinationPort = 12, 8, 2 // Offsets in the headers.
	for i := 1; i < len(native.Exprs); i++ {
		load, loads := native.Exprs[i-1].(*expr.Payload)
		test, tests := native.Exprs[i].(*expr.Cmp)
		if !loads || !tests || test.Op != expr.CmpOpEq {
			continue
		}
		address, _ := netip.AddrFromSlice(test.Data)
		isSource := address.Is4() && load.Offset == ipv4Source || address.Is6() && load.Offset == ipv6Source
		switch {
		case load.Base == expr.PayloadBaseNetworkHeader && isSource && !address.IsLoopback():
			r.Addresses = append(r.Addresses, address.String())
		case load.Base == expr.PayloadBaseTransportHeader && load.Offset == destinationPort && len(test.Data) == 2:
			r.Ports = append(r.Ports, int(binary.BigEndian.Uint16(test.Data)))
		}
	}
}
