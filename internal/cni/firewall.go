package cni

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/google/nftables"
	"golang.org/x/sync/errgroup"

	"reaper/internal/inventory"
)

const firewallTimeout = 5 * time.Second

// firewall is one reading of the host's firewall. It is never changed.
type firewall struct {
	tables     []*table
	namedRules []namedRule
	// forwards are the port rules of every back end by port, in the order in which they match.
	forwards map[int][]forward
	// otherChains are the forward chains of nftables that iptables does not show.
	otherChains []*nftables.Chain
	firewalld   bool
	// strayFlows is read only for a comparison with the networks.
	strayFlows []Flow
}

// LastReading spares the daemon from reading a firewall that has not changed. The kernel counts the
// changes to nftables, so it is never out of date. Only such a change leaves a flow astray, but a flow
// can go without one, so stray flows are read again. The zero value is ready.
type LastReading struct {
	mu         sync.Mutex
	generation uint32
	firewall   *firewall
}

// Firewall reads the firewall and the host's links, and fills in the path of each network. It runs
// no plugin, and fails if any table that exists cannot be read.
func (c *Cache) Firewall(ctx context.Context, networks []inventory.Network) (inventory.Firewall, error) {
	fw, err := c.recallFirewall(ctx)
	if err != nil {
		return inventory.Firewall{}, err
	}
	files, err := c.files()
	if err != nil {
		return inventory.Firewall{}, err
	}
	found := inventory.Firewall{Rules: fw.ruleSets(), Unleased: c.unleased(fw, files, networks)}
	c.describe(found.Rules)
	found.AdminRules, err = c.comparePaths(fw, files, networks)
	return found, err
}

func (c *Cache) kernel() Kernel {
	if c.Kernel == nil {
		return netfilter{}
	}
	return c.Kernel
}

func (c *Cache) recallFirewall(ctx context.Context) (*firewall, error) {
	// The count comes first, so that a change during the reading outdates it.
	generation := c.kernel().Generation()
	listed, err := c.listTables()
	if err != nil {
		return nil, err
	}
	readTables := func() (*firewall, error) { return c.readTables(ctx, listed) }
	last := c.LastReading
	if last == nil || generation == 0 || slices.ContainsFunc(listed, func(t Table) bool { return t.Legacy }) {
		return c.withFlows(readTables)
	}
	last.mu.Lock()
	defer last.mu.Unlock()
	switch known := last.firewall; {
	case known == nil || last.generation != generation:
		last.firewall, err = c.withFlows(readTables)
		last.generation = generation
	case len(known.strayFlows) > 0:
		last.firewall, err = c.withFlows(func() (*firewall, error) { return new(*known), nil })
	}
	return last.firewall, err
}

func (c *Cache) listTables() ([]Table, error) {
	listed, err := c.kernel().Tables()
	if err != nil {
		return nil, fmt.Errorf("list the firewall's tables: %w", err)
	}
	return listed, nil
}

// readFirewall reads the rules afresh, and no flows.
func (c *Cache) readFirewall(ctx context.Context) (*firewall, error) {
	listed, err := c.listTables()
	if err != nil {
		return nil, err
	}
	return c.readTables(ctx, listed)
}

// withFlows reads the flows beside the rules, since each takes the kernel some milliseconds.
func (c *Cache) withFlows(readRules func() (*firewall, error)) (*firewall, error) {
	var tracking errgroup.Group
	var flows []Flow
	pools := c.pools()
	tracking.Go(func() (err error) {
		flows, err = c.readFlows(pools)
		return err
	})
	fw, err := readRules()
	if err := cmp.Or(err, tracking.Wait()); err != nil {
		return nil, err
	}
	fw.strayFlows = fw.stray(flows, pools)
	return fw, nil
}

func (c *Cache) readTables(ctx context.Context, listed []Table) (*firewall, error) {
	ctx, cancel := context.WithTimeout(ctx, firewallTimeout)
	defer cancel()
	var saves errgroup.Group
	saved := make([][]*table, len(families))
	for i, f := range families {
		saves.Go(func() (err error) {
			saved[i], err = readIPTables(ctx, f, listed)
			return err
		})
	}
	if err := saves.Wait(); err != nil {
		return nil, err
	}

	fw := &firewall{tables: slices.Concat(saved...)}
	for _, t := range listed {
		if len(nativeChains[t.Name]) > 0 {
			native, err := readNative(c.kernel(), t)
			if err != nil {
				return nil, err
			}
			fw.tables = append(fw.tables, native)
		}
	}
	if slices.ContainsFunc(listed, isOthers) {
		chains, err := c.kernel().ForwardChains()
		if err != nil {
			return nil, fmt.Errorf("list the chains of nftables: %w", err)
		}
		fw.otherChains = slices.DeleteFunc(chains, func(c *nftables.Chain) bool { return !isOthers(Table{Name: c.Table.Name, Family: c.Table.Family}) })
	}
	// These are firewalld's marks on its two back ends.
	fw.firewalld = slices.ContainsFunc(listed, func(t Table) bool { return t.Name == "firewalld" }) ||
		fw.anyTable(filterTable, ipv4, func(t *table) bool { return t.policies["INPUT_ZONES"] != "" })
	fw.namedRules, fw.forwards = namedRules(fw.tables), listForwards(fw.tables)
	return fw, nil
}

// isOthers reports whether the table is neither of iptables nor of the plugins.
func isOthers(t Table) bool {
	ofIPTables := (t.Family == ipv4.nftables || t.Family == ipv6.nftables) &&
		slices.Contains([]string{natTable, filterTable, "mangle", "raw", "security"}, t.Name)
	return !ofIPTables && len(nativeChains[t.Name]) == 0
}

// named lists the tables of that name which see the family's packets, in any back end.
func (fw *firewall) named(name string, f family) []*table {
	var tables []*table
	for _, t := range fw.tables {
		if t.Name == name && (t.Family == f.nftables || t.Family == nftables.TableFamilyINet) {
			tables = append(tables, t)
		}
	}
	return tables
}

func (fw *firewall) anyTable(name string, f family, has func(*table) bool) bool {
	return slices.ContainsFunc(fw.named(name, f), has)
}
