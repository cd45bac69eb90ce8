package cni_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"github.com/google/nftables/userdata"

	"reaper/internal/cni"
	"reaper/internal/cni/cnitest"
	"reaper/internal/inventory"
	"reaper/internal/inventory/sample"
)

var ipv6NAT = cni.Table{Name: "nat", Family: nftables.TableFamilyIPv6}

func TestRulesJoinsBothFamiliesByNetwork(t *testing.T) {
	f := cnitest.New(t)
	f.UseIPTables()
	f.Firewall.Listed = append(f.Firewall.Listed, ipv6NAT)
	f.Write("config/a.conflist", `{"name": "ours"}`)
	f.Write("rules", cnitest.SavedRules("nomad", sample.ID(1), "172.26.64.2/32")+cnitest.SavedRules("theirs", sample.ID(1), "10.0.0.2/32")+
		cnitest.SavedRules("podman", sample.ID(3)+"ab", "10.88.0.2/32"))
	f.Write("rules6", cnitest.SavedRules("nomad", sample.ID(1), "fd00::2/128")+cnitest.SavedRules("ours", sample.ID(2), "fd01::2/128"))
	f.Remove("bin/portmap")
	set := func(network string, agents bool, addresses ...string) inventory.RuleSet {
		return inventory.RuleSet{
			Network: network, Count: 4 * len(addresses), Addresses: addresses, Ports: []int{443, 8080},
			Chains: []string{"CNI-1f", "CNI-DN-1f"}, AgentsNetwork: agents, MissingPlugins: []string{"portmap"},
		}
	}
	got, err := f.Rules(t.Context())
	if diff := cmp.Diff(map[inventory.AllocID][]inventory.RuleSet{
		sample.ID(1): {set("nomad", true, "172.26.64.2", "fd00::2"), set("theirs", false, "10.0.0.2")},
		sample.ID(2): {set("ours", true, "fd01::2")},
	}, got); diff != "" || err != nil {
		t.Error(diff, err)
	}
}

func TestRulesKnowsWhetherPortsAreForwardedFromEveryAddress(t *testing.T) {
	const (
		unbound = "-A CNI-DN-1f -p tcp -m tcp --dport 8080 -j DNAT --to-destination 172.26.64.2:80\n"
		bound   = "-A CNI-DN-1f -d 192.0.2.1/32 -p tcp -m tcp --dport 443 -j DNAT --to-destination 172.26.64.2:443\n"
	)
	for name, test := range map[string]struct {
		ipv4, ipv6 string
		want       bool
	}{
		"both families are":    {unbound, unbound, true},
		"nothing is forwarded": {"", "", false},
		"the first is bound":   {bound + unbound, unbound, false},
		"the last is bound":    {unbound + bound, unbound, false},
		"IPv6 is bound":        {unbound, bound, false},
	} {
		f := cnitest.New(t)
		f.UseIPTables()
		f.Firewall.Listed = append(f.Firewall.Listed, ipv6NAT)
		f.Write("rules", cnitest.SavedRules("nomad", sample.ID(1), "172.26.64.2/32")+test.ipv4)
		f.Write("rules6", cnitest.SavedRules("nomad", sample.ID(1), "fd00::2/128")+test.ipv6)
		if got, err := f.Rules(t.Context()); err != nil || got[sample.ID(1)][0].AnyAddress != test.want {
			t.Errorf("%s: %+v, %v", name, got, err)
		}
	}
}

func TestOnlyPortmapsChainsShowAForwardFromEveryAddress(t *testing.T) {
	f := cnitest.New(t)
	f.UseIPTables()
	saved := cnitest.SavedRules("nomad", sample.ID(1), "172.26.64.2/32") + "-A CNI-DN-1f -j DNAT --to-destination 172.26.64.2\n"
	f.Write("rules", strings.ReplaceAll(saved, "CNI-DN-", "CNI-OTHER-"))
	if got, err := f.Rules(t.Context()); err != nil || got[sample.ID(1)][0].AnyAddress {
		t.Errorf("%+v, %v", got, err)
	}
}

func TestRulesReadsThePluginsNativeTables(t *testing.T) {
	native := func(comment string, base expr.PayloadBase, offset uint32, data ...byte) *nftables.Rule {
		return &nftables.Rule{
			UserData: userdata.AppendString(nil, userdata.TypeComment, comment),
			Exprs:    []expr.Any{&expr.Payload{Base: base, Offset: offset}, &expr.Cmp{Op: expr.CmpOpEq, Data: data}},
		}
	}
	id := string(sample.ID(1))
	f := cnitest.New(t)
	f.Firewall.Listed = []cni.Table{{Name: cni.PortTable}, {Name: cni.MasqueradeTable}}
	f.Firewall.Native = map[string][]*nftables.Rule{
		"hostports":    {native(id, expr.PayloadBaseTransportHeader, 2, 0x1f, 0x90), native("pod-"+id, expr.PayloadBaseTransportHeader, 2, 0, 80)},
		"masquerading": {native(id, expr.PayloadBaseNetworkHeader, 12, 127, 0, 0, 1), native(id, expr.PayloadBaseNetworkHeader, 16, 10, 0, 0, 9)},
		"masq_checks":  {native("0a-0b, net: nomad, if: eth0, id: "+id, expr.PayloadBaseNetworkHeader, 12, 10, 0, 0, 2)},
	}
	got, err := f.Rules(t.Context())
	if diff := cmp.Diff(map[inventory.AllocID][]inventory.RuleSet{sample.ID(1): {
		{Count: 3, Ports: []int{8080}, NativeTable: cni.PortTable},
		{Network: "nomad", Count: 1, Addresses: []string{"10.0.0.2"}, NativeTable: cni.MasqueradeTable, Interface: "eth0", AgentsNetwork: true},
	}}, got); diff != "" || err != nil {
		t.Error(diff, err)
	}
}

func TestRulesThatCannotBeReadAreNotNone(t *testing.T) {
	for name, test := range map[string]struct {
		arrange func(cnitest.Fixture)
		fails   bool
	}{
		"an empty table, and none for IPv6": {func(cnitest.Fixture) {}, false},
		"no nat table":                      {func(f cnitest.Fixture) { f.Remove("rules"); f.Firewall.Listed[0].Name = "mangle" }, false},
		"no iptables":                       {func(f cnitest.Fixture) { t.Setenv("PATH", f.Dir+"/bin") }, false},
		"no iptables-save":                  {func(f cnitest.Fixture) { t.Setenv("PATH", f.Dir+"/bin"); f.Write("bin/iptables", "") }, true},
		"iptables-save fails":               {func(f cnitest.Fixture) { f.Remove("rules") }, true},
		"ip6tables-save fails":              {func(f cnitest.Fixture) { f.Firewall.Listed = append(f.Firewall.Listed, ipv6NAT) }, true},
		"it cannot show the table":          {func(f cnitest.Fixture) { f.Write("rules", "# Table `nat' is incompatible, use 'nft' tool.\n") }, true},
		"the kernel lists no tables":        {func(f cnitest.Fixture) { f.Firewall.TablesErr = errors.New("refused") }, true},
		"the kernel lists no rules": {func(f cnitest.Fixture) {
			f.Firewall.Listed, f.Firewall.RulesErr = []cni.Table{{Name: cni.PortTable}}, errors.New("refused")
		}, true},
	} {
		t.Setenv("PATH", "/usr/bin:/bin")
		f := cnitest.New(t)
		f.UseIPTables()
		f.Write("rules", "")
		test.arrange(f)
		if rules, err := f.Rules(t.Context()); (err != nil) != test.fails || len(rules) > 0 {
			t.Errorf("%s: %v, %v", name, rules, err)
		}
	}
}

func TestRulesLeftReadsTheTableUnlessTheChainsAreGone(t *testing.T) {
	chains := []string{"CNI-1f", "CNI-DN-1f"}
	for name, test := range map[string]struct {
		chains, gone []string
		legacy       bool
		want         int
	}{
		"both are gone":   {chains, chains, false, 0},
		"one is gone":     {chains, chains[:1], false, 4},
		"none are known":  {nil, chains, false, 4},
		"iptables-legacy": {chains, chains, true, 4},
	} {
		f := cnitest.New(t)
		f.UseIPTables()
		f.Firewall.Gone, f.Firewall.Listed[0].Legacy = test.gone, test.legacy
		f.Write("rules", cnitest.SavedRules("nomad", sample.ID(1), "172.26.64.2/32")+cnitest.SavedRules("nomad", sample.ID(2), "172.26.64.2/32")+
			cnitest.SavedRules("other", sample.ID(1), "10.0.0.2/32"))
		if got, err := f.RulesLeft(t.Context(), sample.ID(1), inventory.RuleSet{Network: "nomad", Chains: test.chains}); got != test.want || err != nil {
			t.Errorf("%s: %d, %v", name, got, err)
		}
	}
}
